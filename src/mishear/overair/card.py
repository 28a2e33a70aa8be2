"""The sound card, through PortAudio."""

import math
import threading
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Literal, Protocol

import numpy as np

from mishear.errors import InputError, first_line, import_extra
from mishear.inputs.audio import Audio

# Latency costs nothing here, and long buffers ride out a busy machine. The output's is much the
# longer: a sound server that serves both in blocks of the input's size would otherwise drain it.
_INPUT_BUFFER_S = 0.15
_OUTPUT_BUFFER_S = 0.6
_STALL_S = 10.0


@dataclass(frozen=True)
class SoundDevice:
    index: int
    name: str
    host_api: str
    inputs: int
    outputs: int
    rate: int
    default_input: bool
    default_output: bool


@dataclass(frozen=True)
class Capture:
    """All that the microphone gave, at its own rate."""

    audio: Audio
    interrupted: bool = False
    """Whether the driver reported lost samples."""


class Card(Protocol):
    @property
    def description(self) -> dict[str, Any]:
        """Plain JSON values, stored with each recording."""

    def play_and_record(self, sound: Audio) -> Capture:
        """Record from before `sound` starts until its last sample has been played."""


@dataclass(frozen=True)
class SoundCard:
    """A microphone and a loudspeaker, which need not share a clock or a rate."""

    microphone: SoundDevice
    loudspeaker: SoundDevice

    @classmethod
    def choose(
        cls,
        sound_input: str | None = None,
        sound_output: str | None = None,
        rate: int | None = None,
    ) -> "SoundCard":
        """Each device by its number or a part of its name; None is the system's default."""
        devices = list_devices()
        pair = _find(devices, sound_input, "input"), _find(devices, sound_output, "output")
        return cls(*(replace(device, rate=rate or device.rate) for device in pair))

    @property
    def description(self) -> dict[str, Any]:
        return {
            "input": self.microphone.name,
            "input_rate": self.microphone.rate,
            "output": self.loudspeaker.name,
            "output_rate": self.loudspeaker.rate,
        }

    def play_and_record(self, sound: Audio) -> Capture:
        portaudio = _portaudio()
        transfer = _Transfer(
            portaudio, sound.resampled(self.loudspeaker.rate), self.microphone.rate
        )
        try:
            with portaudio.InputStream(
                **_stream(self.microphone, _INPUT_BUFFER_S), callback=transfer.record
            ):
                # A microphone that was idle can take seconds to wake.
                if transfer.listening.wait(_STALL_S):
                    with portaudio.OutputStream(
                        **_stream(self.loudspeaker, _OUTPUT_BUFFER_S),
                        callback=transfer.play,
                        finished_callback=transfer.finished.set,
                    ):
                        transfer.finished.wait(sound.duration_s + _STALL_S)
        except portaudio.PortAudioError as error:
            raise InputError(
                f"cannot play on {self.loudspeaker.name!r} and record from "
                f"{self.microphone.name!r} ({first_line(error)}): close other programs that use "
                "them, try another --sound-rate, or choose others from `mishear air devices`"
            ) from error
        if not transfer.complete:
            raise InputError("the sound card stopped answering: check that it is still connected")
        return Capture(
            Audio(np.concatenate(transfer.blocks), self.microphone.rate), transfer.interrupted
        )


class _Transfer:
    """The state of one take, which PortAudio's threads advance."""

    def __init__(self, portaudio: ModuleType, sound: Audio, input_rate: int) -> None:
        self._stop = portaudio.CallbackStop
        peak = float(np.abs(sound.samples).max())
        samples = sound.samples / max(1.0, peak)  # Resampling can overshoot full scale.
        # Some drivers drop what is still in the buffer when a stream stops.
        self._samples = np.pad(samples, (0, round(_OUTPUT_BUFFER_S * sound.rate)))
        self._played = self._recorded = 0
        # What is handed to the card is recorded only after it has passed both buffers.
        self._lag = (_OUTPUT_BUFFER_S + _INPUT_BUFFER_S) * input_rate
        self._recorded_by = math.inf
        self._sounding = np.flatnonzero(np.abs(sound.samples) >= 1e-3 * peak)[[0, -1]]
        self.blocks: list[np.ndarray] = []
        self.interrupted = False
        self.listening, self.finished = threading.Event(), threading.Event()

    @property
    def complete(self) -> bool:
        return self._played >= len(self._samples)

    def record(self, block: np.ndarray, frames: int, time: object, status: Any) -> None:
        self._note(status.input_overflow and self._recorded <= self._recorded_by)
        self._recorded += frames
        self.blocks.append(block[:, 0].copy())
        self.listening.set()

    def play(self, block: np.ndarray, frames: int, time: object, status: Any) -> None:
        last = self._sounding[1]
        self._note(status.output_underflow and self._played <= last)
        part = self._samples[self._played : self._played + frames]
        self._played += frames
        if self._played > last:
            self._recorded_by = min(self._recorded_by, self._recorded + self._lag)
        block[:, 0] = np.pad(part, (0, frames - len(part)))
        if self.complete:
            raise self._stop

    def _note(self, lost: bool) -> None:
        # Streams often stumble as they start or stop, which harms only the silence there.
        self.interrupted |= bool(lost and self._played > self._sounding[0])


def list_devices() -> list[SoundDevice]:
    portaudio = _portaudio()
    default_input, default_output = portaudio.default.device
    return [
        SoundDevice(
            index=index,
            name=device["name"],
            host_api=portaudio.query_hostapis(device["hostapi"])["name"],
            inputs=device["max_input_channels"],
            outputs=device["max_output_channels"],
            rate=round(device["default_samplerate"]),
            default_input=index == default_input,
            default_output=index == default_output,
        )
        for index, device in enumerate(portaudio.query_devices())
    ]


def _find(
    devices: list[SoundDevice], wanted: str | None, kind: Literal["input", "output"]
) -> SoundDevice:
    able = [each for each in devices if getattr(each, f"{kind}s")]
    if not able:
        thing = "microphone" if kind == "input" else "loudspeaker"
        raise InputError(f"there is no sound {kind}: connect a {thing}, or start the sound server")
    if wanted is None:
        found = [each for each in able if getattr(each, f"default_{kind}")]
    elif (text := wanted.strip().casefold()).isdecimal():
        found = [each for each in able if each.index == int(text)]
    else:
        found = [each for each in able if text == each.name.casefold()]
        found = found or [each for each in able if text in each.name.casefold()]
    if len(found) == 1:
        return found[0]
    cause = f"several sound {kind}s match" if found else f"no sound {kind} matches"
    choices = ", ".join(f"{each.index} ({each.name})" for each in found or able)
    raise InputError(f"{cause} {wanted or 'the default'!r}: give --sound-{kind} one of {choices}")


def _stream(device: SoundDevice, buffer_s: float) -> dict[str, Any]:
    return {
        "device": device.index,
        "samplerate": device.rate,
        "channels": 1,
        "dtype": "float32",
        "latency": buffer_s,
    }


def _portaudio() -> ModuleType:
    try:
        return import_extra("sounddevice", "air", "using a sound card")
    except OSError as error:
        raise InputError(
            f"using a sound card needs PortAudio ({first_line(error)}): "
            "on Debian or Ubuntu, run apt install libportaudio2"
        ) from error
