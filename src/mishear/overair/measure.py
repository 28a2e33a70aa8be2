"""Measuring a room into the two files that `--rooms` takes: a response and a profile."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mishear.channel.acoustics import measure_response
from mishear.channel.rooms.profile import fit_profile
from mishear.channel.sampling import response_wav
from mishear.errors import InputError
from mishear.overair.card import Card
from mishear.overair.sweep import sweep_room
from mishear.overair.takes import DEFAULT_GAIN_DB, check_gain
from mishear.storage.files import check_writable, write_atomically

FORMAT = 1
_NOISE_SNR_RANGE_DB = (-20.0, 120.0)
"""A cable or a virtual card may have no noise at all."""


def measure_room(
    card: Card,
    folder: Path,
    *,
    gain_db: float = DEFAULT_GAIN_DB,
    force: bool = False,
    progress: Callable[[str], None] = lambda message: None,
) -> dict[str, Any]:
    """Write response.wav and profile.toml into `folder`, and return what they show."""
    check_gain(gain_db)
    response_path, profile_path = folder / "response.wav", folder / "profile.toml"
    folder.mkdir(parents=True, exist_ok=True)
    for path in (response_path, profile_path):
        check_writable(path, force=force)

    progress("Playing a sweep: keep the room quiet for 10 seconds.")
    swept = sweep_room(card, gain_db=gain_db)
    samples, rate = torch.from_numpy(swept.response.samples), swept.response.rate
    noise_snr_db = round(float(np.clip(swept.noise_snr_db, *_NOISE_SNR_RANGE_DB)), 1)
    try:
        profile = fit_profile([samples], rate, noise_snr_db)
    except InputError as error:
        raise InputError(
            f"{error}; speech arrives {noise_snr_db:g} dB above the noise: "
            "raise the volume, or quieten the room"
        ) from error
    # Past a fall of 60 dB there is only the recording's noise, which would act as an echo.
    decay = samples[: round(max(profile.band_t60_s) * rate)]
    write_atomically(response_path, response_wav(decay, rate))
    profile.save(profile_path)
    return {
        "format": FORMAT,
        "response": str(response_path),
        "profile": str(profile_path),
        "t60_s": profile.t60_s,
        "band_t60_s": profile.band_t60_s,
        "drr_db": measure_response(samples, rate).drr_db,
        "colouring_db": profile.colouring_db,
        "noise_floor_db": swept.noise_floor_db,
        "noise_snr_db": noise_snr_db,
        "latency_s": swept.latency_s,
        "setup": {**card.description, "gain_db": gain_db},
    }
