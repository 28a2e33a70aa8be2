"""Where generated responses differ from measured ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from torch import Generator, Tensor

from mishear.channel.acoustics import measure_response
from mishear.channel.filters import BANDS_HZ
from mishear.channel.rooms.base import Rooms
from mishear.channel.rooms.measured import MeasuredRooms

PERCENTILES = (1, 50, 99)
T60_KEYS = tuple(f"t60_{hz}_s" for hz in BANDS_HZ)
COLOURING_KEYS = tuple(f"colouring_{hz}_db" for hz in BANDS_HZ)
KEYS = (*T60_KEYS, "edt_s", "drr_db", *COLOURING_KEYS)

Columns = dict[str, np.ndarray]
"""For each of `KEYS`, the values of the responses that show it."""


@dataclass(frozen=True)
class Extent:
    """A source's range for one measure, and the share of the measured responses within it."""

    low: float
    median: float
    high: float
    inside: float


@dataclass(frozen=True)
class RoomComparison:
    responses: int
    measured: Columns
    generated: Mapping[str, Columns]

    def measured_extent(self, key: str) -> Extent:
        return self._extent(key, self.measured[key], (0, 50, 100))

    def extent(self, source: str, key: str) -> Extent:
        return self._extent(key, self.generated[source][key], PERCENTILES)

    def inside(self, source: str) -> float:
        """The mean, over the measures, of the share of measured responses in the source's range."""
        shares = [self.extent(source, key).inside for key in KEYS if len(self.measured[key])]
        return float(np.mean(shares))

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": 1,
            "responses": self.responses,
            "measured": {key: asdict(self.measured_extent(key)) for key in KEYS},
            "sources": {
                source: {
                    "inside": self.inside(source),
                    "measures": {key: asdict(self.extent(source, key)) for key in KEYS},
                }
                for source in self.generated
            },
        }

    def _extent(self, key: str, values: np.ndarray, percentiles: Sequence[int]) -> Extent:
        measured = self.measured[key]
        if not (len(values) and len(measured)):
            return Extent(np.nan, np.nan, np.nan, 0.0)
        low, median, high = np.percentile(values, percentiles).tolist()
        return Extent(low, median, high, float(np.mean((measured >= low) & (measured <= high))))


def compare(
    measured: MeasuredRooms, sources: Mapping[str, Rooms], count: int, generator: Generator
) -> RoomComparison:
    generated = {
        name: _columns((rooms.draw(1, generator)[0] for _ in range(count)), rooms.rate)
        for name, rooms in sources.items()
    }
    columns = _columns(measured.responses, measured.rate)
    return RoomComparison(len(measured.responses), columns, generated)


def _columns(responses: Iterable[Tensor], rate: int) -> Columns:
    figures = [measure_response(response, rate) for response in responses]
    table = np.array([(*x.band_t60_s, x.edt_s, x.drr_db, *x.colouring_db) for x in figures])
    return {key: values[np.isfinite(values)] for key, values in zip(KEYS, table.T, strict=True)}
