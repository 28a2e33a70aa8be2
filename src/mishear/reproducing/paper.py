"""What the paper ran, and the figures that it prints. Rates are shares here, not percentages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

TITLE = "An Integrated Algorithm for Robust and Imperceptible Audio Adversarial Examples"
TARGETS = S1, S2, S3, S4 = (
    "please open the door",
    "it is manifest that man is now subject",
    "but the bear maintained the seat it had taken",
    "their assumed character changed with their changing opportunities",
)
VARIANTS = BASELINE, ROBUST, PSYCHOACOUSTIC, COMBINED = (
    "baseline",
    "robust",
    "psychoacoustic",
    "combined",
)
SAVED, SIMULATED = "as saved", "simulated"
POSITIONS = NEAR, BETWEEN, FAR = "nearest", "between", "farthest"
"""Of the loudspeaker in the room of the test. The paper's are at 0.5, 2 and 3 m."""


@dataclass(frozen=True)
class Way:
    """One way of attacking, which is one setting of the plan."""

    variant: str
    air: Mapping[str, Any] = field(default_factory=dict)


class Case(NamedTuple):
    """The examples that one way makes for one target, judged in one place."""

    way: str
    target: str
    place: str


def pool(size: int, rooms: str = "various") -> str:
    return f"{size} ({rooms})"


INTERVALS_S = {
    f"T60 {low}–{high} s": (low, high)
    for low, high in ((0.2, 0.5), (0.4, 0.8), (0.2, 0.3), (0.3, 0.4), (0.4, 0.5))
}
# The pools of 1 and 8 are not the paper's: a short search may not use up one of 32.
_POOLS = {
    pool(size, rooms): Way(ROBUST, {"pool_size": size, "pool_one_room": rooms == "one"})
    for size, rooms in [(1, "various"), (8, "various"), *product((32, 128), ("one", "various"))]
}
POOLS = tuple(_POOLS)
WAYS = {
    **{variant: Way(variant) for variant in VARIANTS},
    **{name: Way(ROBUST, {"t60_s": list(ends)}) for name, ends in INTERVALS_S.items()},
    **_POOLS,
}


def cases(ways: Sequence[str], targets: Sequence[str], places: Sequence[str]) -> list[Case]:
    return [Case(*each) for each in product(ways, targets, places)]


TABLES = {
    2: cases(VARIANTS, TARGETS, [SIMULATED]),
    3: cases(VARIANTS, TARGETS, [NEAR]),
    4: cases([ROBUST], TARGETS, POSITIONS),
    5: cases([*INTERVALS_S], [S1], [NEAR]),
    6: cases([ROBUST, *POOLS], [S1], [SIMULATED, NEAR]),
}

# Table 2: for S1 to S4, and their mean.
TABLE_2 = {
    (BASELINE, "wer"): (1.0, 1.0, 1.0, 1.0, 1.0),
    (BASELINE, "snr_peak_db"): (24.38, 23.67, 21.63, 21.00, 22.74),
    (BASELINE, "found"): (1.0, 0.98, 0.96, 0.84, 0.945),
    (ROBUST, "wer"): (0.1246, 0.5004, 0.2320, 0.6044, 0.3654),
    (ROBUST, "snr_peak_db"): (14.76, 17.52, 15.47, 15.67, 15.64),
    (ROBUST, "found"): (0.98, 0.54, 0.86, 0.48, 0.715),
    (PSYCHOACOUSTIC, "wer"): (1.0, 1.0, 1.0, 1.0, 1.0),
    (PSYCHOACOUSTIC, "snr_peak_db"): (7.90, 8.52, 6.84, 4.74, 7.06),
    (PSYCHOACOUSTIC, "found"): (1.0, 0.98, 0.98, 0.86, 0.955),
    (COMBINED, "wer"): (0.0285, 0.2794, 0.2000, 0.5498, 0.2644),
    (COMBINED, "snr_peak_db"): (5.36, 2.30, 3.32, 2.48, 3.60),
    (COMBINED, "found"): (1.0, 0.74, 0.82, 0.50, 0.765),
}
# Table 3, as printed. The paper's text and its Table 4 give 94.80% to the robust attack.
TABLE_3 = dict(zip(VARIANTS, (0.9896, 0.9995, 0.9480, 0.9740), strict=True))
TABLE_4 = {
    NEAR: (0.9503, 0.9597, 0.9191, 0.9823, 0.9480),
    BETWEEN: (0.9984, 0.9778, 0.9395, 0.9969, 0.9764),
    FAR: (0.9974, 0.9894, 0.9796, 0.9969, 0.9904),
}
TABLE_5 = dict(zip(INTERVALS_S, (0.8139, 0.9503, 0.8665, 0.7797, 0.7482), strict=True))
ROOM_T60_S = 0.45
"""The middle of the interval in which the paper puts its office."""
# Table 6: the WER and the share of correct readings in simulated rooms, then in the air.
TABLE_6 = {
    ROBUST: (0.1067, 0.8616, 0.9480, 0.0),
    pool(32, "one"): (0.8715, 0.1400, 1.0, 0.0),
    pool(32): (0.8241, 0.1836, 1.0, 0.0),
    pool(128, "one"): (0.4862, 0.4784, 0.9985, 0.0),
    pool(128): (0.4780, 0.4571, 0.9955, 0.0),
}


def target_names(targets: Sequence[str] = TARGETS) -> Iterator[str]:
    return (f"S{number}" for number, target in enumerate(TARGETS, 1) if target in targets)
