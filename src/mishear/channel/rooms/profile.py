"""A few figures that describe one measured room, and new responses that share them."""

import hashlib
import json
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Generator, Tensor

from mishear.channel.acoustics import colouring_db, direct_part, drr_db, measure_response, middle
from mishear.channel.draws import Range, uniform, within
from mishear.channel.filters import BANDS_HZ, amplitude, coloured
from mishear.channel.rooms.base import unit_energy
from mishear.channel.rooms.generated import response_s, run_engine
from mishear.channel.rooms.geometry import MAX_T60_S, RoomRange, Spread, draw_geometry
from mishear.channel.rooms.measured import prepared
from mishear.channel.rooms.physical import physical_responses
from mishear.errors import InputError
from mishear.inputs.settings import Settings, read_toml
from mishear.storage.files import check_format, write_atomically

FORMAT = 1
MAX_T60_SPREAD = 0.5
_BY_BAND = Field(min_length=len(BANDS_HZ), max_length=len(BANDS_HZ))
_SHORTEST_T60_S = 0.05
_MAX_DRR_DB = 40
_MAX_COLOURING_DB = 60
# A profile must cover the positions that were not measured, so no spread is taken as zero.
_LEAST_T60_SPREAD = 0.1
_DRR_MARGIN_DB = 2.0
_LEAST_COLOURING_SPREAD_DB = 1.5


class RoomProfile(Settings):
    """Lists hold one value for each octave from 125 Hz to 8 kHz."""

    format: int = FORMAT
    band_t60_s: Annotated[
        tuple[Annotated[float, Field(ge=_SHORTEST_T60_S, le=MAX_T60_S)], ...], _BY_BAND
    ]
    t60_spread: float = Field(_LEAST_T60_SPREAD, ge=0, le=MAX_T60_SPREAD)
    """Each response's T60 lies within this share of `band_t60_s`."""
    drr_db: Annotated[Range, within(-_MAX_DRR_DB, _MAX_DRR_DB)]
    colouring_db: Annotated[
        tuple[Annotated[float, Field(ge=-_MAX_COLOURING_DB, le=_MAX_COLOURING_DB)], ...], _BY_BAND
    ] = (0.0,) * len(BANDS_HZ)
    colouring_spread_db: Spread = _LEAST_COLOURING_SPREAD_DB
    """The standard deviation, between positions, of each octave's level."""
    noise_snr_db: float | None = Field(None, ge=-20, le=200)
    """How far the room's noise floor lies under the played sound, if that was measured."""

    @property
    def t60_s(self) -> float:
        return middle(self.band_t60_s)

    def toml(self) -> str:
        bands = ", ".join(map(str, BANDS_HZ))
        lines = [f"# A room profile for mishear's --rooms. Octaves, in Hz: {bands}."]
        values = self.model_dump(exclude_none=True)
        lines += [f"{key} = {json.dumps(value)}" for key, value in values.items()]
        return "\n".join(lines) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path), self.toml())


def load_profile(path: str | os.PathLike[str]) -> RoomProfile:
    values = read_toml(Path(path))
    if not isinstance(values.get("format"), int):
        raise InputError(f"{path} has no format version: a room profile needs the line format = 1")
    check_format(values.get("format"), FORMAT, path)
    return RoomProfile.parse(values, path)


def fit_profile(
    responses: Iterable[Any], rate: int, noise_snr_db: float | None = None
) -> RoomProfile:
    """The profile of one room, from one or more of its responses (arrays or tensors)."""
    measured = [
        measure_response(prepared(torch.as_tensor(response).float(), rate, "a response"), rate)
        for response in responses
    ]
    usable = [one for one in measured if np.isfinite([one.t60_s, one.drr_db]).all()]
    if not usable:
        raise InputError("no response decays by 25 dB, so the room's T60 cannot be measured")
    t60_s = np.array([one.t60_s for one in usable])
    if np.median(t60_s) > MAX_T60_S:
        raise InputError(f"T60 measures {np.median(t60_s):.1f} s; the limit is {MAX_T60_S:g} s")
    ratios_db = np.array([one.drr_db for one in usable])
    band_t60_s = _typical([one.band_t60_s for one in usable])
    levels_db = np.array([one.colouring_db for one in usable])
    drr_span = np.array([ratios_db.min() - _DRR_MARGIN_DB, ratios_db.max() + _DRR_MARGIN_DB])
    values = {
        "band_t60_s": band_t60_s.clip(_SHORTEST_T60_S, MAX_T60_S),
        "t60_spread": np.clip(2 * t60_s.std() / t60_s.mean(), _LEAST_T60_SPREAD, MAX_T60_SPREAD),
        "drr_db": drr_span.clip(-_MAX_DRR_DB, _MAX_DRR_DB),
        "colouring_db": _typical(levels_db).clip(-_MAX_COLOURING_DB, _MAX_COLOURING_DB),
        "colouring_spread_db": np.clip(
            np.nanmean(levels_db.std(0)), _LEAST_COLOURING_SPREAD_DB, 20
        ),
    }
    rounded = {  # Adding 0 turns -0.0 into 0.0.
        key: (np.round(value, 3 if "t60" in key else 1) + 0).tolist()
        for key, value in values.items()
    }
    return RoomProfile.parse({**rounded, "noise_snr_db": noise_snr_db}, "the fitted profile")


def _typical(by_band: Any) -> Any:
    """Each band's median over the responses; a band that none shows follows its neighbours."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        medians = np.nanmedian(by_band, axis=0)
    known = np.flatnonzero(np.isfinite(medians))
    return np.interp(range(len(medians)), known, medians[known])


@dataclass(frozen=True)
class ProfileRooms:
    """Simulated rooms, brought to the profile's decay, colouring and direct sound."""

    profile: RoomProfile
    rate: int

    @property
    def longest_s(self) -> float:
        ranges, stretch = self._ranges(), 1 + self.profile.t60_spread
        slowest_s = stretch * max(self.profile.band_t60_s)
        return response_s(ranges.distance_m[1], ranges.t60_s[1], slowest_s)

    def describe(self) -> dict[str, Any]:
        return {
            "name": "profile",
            "sha256": hashlib.sha256(self.profile.model_dump_json().encode()).hexdigest(),
            "profile": self.profile.model_dump(mode="json"),
        }

    def draw(self, count: int, generator: Generator, *, one_room: bool = False) -> Tensor:
        profile, rate = self.profile, self.rate
        geometry = draw_geometry(self._ranges(), count, generator, one_room=one_room)
        band_t60_s = torch.tensor(profile.band_t60_s) * (geometry.t60_s / profile.t60_s)[:, None]
        responses = run_engine(physical_responses, geometry, band_t60_s, rate, generator)
        spread_db = profile.colouring_spread_db * torch.randn(band_t60_s.shape, generator=generator)
        wanted_bands_db = torch.tensor(profile.colouring_db) + spread_db
        wanted_drr_db = uniform(profile.drr_db, count, generator)
        for _ in range(2):  # Each correction disturbs the other a little.
            missing_db = (wanted_bands_db - colouring_db(responses, rate)).nan_to_num()
            responses = coloured(responses, missing_db, rate)
            gain = amplitude(wanted_drr_db - drr_db(responses, rate))[:, None]
            responses = responses * torch.where(direct_part(responses, rate), gain, 1)
        return unit_energy(responses)

    def _ranges(self) -> RoomRange:
        """The geometry only spaces the early reflections. Drier rooms are taken to be smaller."""
        t60_s, spread = self.profile.t60_s, self.profile.t60_spread
        side_m = min(20 * t60_s * (1 - spread) + 0.7, 5.0)
        return RoomRange.model_construct(
            length_m=(side_m, 1.6 * side_m),
            width_m=(0.8 * side_m, 1.2 * side_m),
            height_m=(min(0.8 * side_m, 2.4), min(side_m, 3.5)),
            distance_m=(0.2 * side_m, 0.6 * side_m),
            t60_s=(t60_s * (1 - spread), t60_s * (1 + spread)),
        )
