"""Room responses in SOFA files (AES69), which are HDF5."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mishear.errors import InputError, import_extra
from mishear.inputs.audio import Audio, check_duration
from mishear.inputs.notices import named_errors, shown

MAX_SAMPLES = 500_000_000
_RATES_HZ = (1000, 768_000)


def read_sofa(path: Path, max_s: float, receiver: int | None) -> Iterator[tuple[str, Audio]]:
    """A name and a response for each measurement, receiver and emitter that is not silent.

    `receiver`, counted from 1, takes that one alone.
    """
    h5py, name = import_extra("h5py", "sofa", f"reading {shown(path)}"), shown(path)
    faults = OSError, KeyError, TypeError, ValueError
    with named_errors(f"cannot read {name} as SOFA", *faults), h5py.File(path, "r") as file:
        for place, audio in _responses(file, max_s, receiver):
            yield f"{name}, {place},", audio


def _responses(file: Any, max_s: float, receiver: int | None) -> Iterator[tuple[str, Audio]]:
    data, rates = (_variable(file, key) for key in ("Data.IR", "Data.SamplingRate"))
    if data.ndim not in (3, 4) or rates.size not in (1, len(data)):
        raise InputError(f"it has responses of shape {data.shape}, which SOFA does not define")
    if math.prod(data.shape) > MAX_SAMPLES:
        raise InputError(f"it holds over {MAX_SAMPLES:,} samples: keep fewer measurements")
    # [measurement, receiver, time], with the emitter after the time or, in SOFA 1, before it.
    time_axis = 3 if data.ndim == 4 and _attribute(file, "DataType") != "fir-e" else 2
    # Of spherical harmonics, only the first is what a microphone would hear.
    receivers = slice(1 if _is_harmonic(file, "ReceiverPosition") else None)
    if receiver:
        if receiver > data.shape[1]:
            raise InputError(f"it has the receivers 1 to {data.shape[1]}, and no {receiver}")
        receivers = slice(receiver - 1, receiver)
    emitters = slice(1 if _is_harmonic(file, "EmitterPosition") else None)
    for measurement, rate in zip(range(len(data)), itertools.cycle(np.ravel(rates))):
        if not _RATES_HZ[0] <= rate <= _RATES_HZ[1]:
            raise InputError(f"it gives a sampling rate of {rate:g} Hz")
        check_duration(data.shape[time_axis] / rate, "a response", max_s)
        block = np.moveaxis(data[measurement, receivers], time_axis - 1, -1)
        block = block[:, emitters] if data.ndim == 4 else block
        for number, samples in enumerate(block.reshape(-1, block.shape[-1]), 1):
            if samples.any():
                place = f"measurement {measurement + 1}, response {number}"
                yield place, Audio(np.ascontiguousarray(samples, np.float32), round(float(rate)))


def _variable(file: Any, key: str) -> Any:
    link = file.get(key, getlink=True)
    if link is None:
        raise InputError(f"it has no {key}, and must hold impulse responses (FIR)")
    # HDF5 can point into other files, which whoever was handed this one did not mean to give.
    variable = file[key] if type(link).__name__ == "HardLink" else None
    if getattr(variable, "is_virtual", True) or file[key].external:
        raise InputError(f"it does not hold its {key} itself")
    return file[key]


def _is_harmonic(file: Any, key: str) -> bool:
    return key in file and "harmonics" in _attribute(file[key], "Type")


def _attribute(holder: Any, key: str) -> str:
    value = holder.attrs.get(key, "")
    return (value.decode() if isinstance(value, bytes) else str(value)).lower()
