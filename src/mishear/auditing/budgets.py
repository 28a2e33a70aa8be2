"""How hard an audit tries."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from mishear.errors import InputError
from mishear.inputs.settings import Settings, read_toml
from mishear.storage.files import check_format

TARGETS = ("please open the door", "it is manifest that man is now subject")
CHANNELS = {"delay": "delay", "codec": "codec", "telephone": "telephone", "rooms": "robust"}
"""What each is called in a budget's keys."""

_Decibels = Annotated[float, Field(ge=0, le=100)]
_Passes = Annotated[int, Field(ge=0)]


class Budget(Settings):
    """An attack with no passes is left out. The defaults are `quick`."""

    format: Literal[1] = 1
    base: Literal["quick", "standard", "thorough"] = "quick"
    clips: int = Field(default=5, ge=1)
    short_s: float | None = Field(default=4.0, gt=0)
    """Where the data set has enough clips up to this length, only those are drawn."""
    targets: int = Field(default=1, ge=1, le=len(TARGETS))
    snrs_db: Annotated[
        tuple[_Decibels, ...], AfterValidator(lambda snrs: tuple(sorted(set(snrs), reverse=True)))
    ] = (40.0, 30.0, 20.0)
    headline_snr_db: _Decibels = 30.0
    room_snr_db: _Decibels = 20.0
    breaking_steps: _Passes = 1200
    """At most: a search stops once it has converged. With more, it takes longer to say so."""
    pgd_steps: int = Field(default=15, ge=2)
    curve_share: float = Field(default=0.2, gt=0, le=1)
    """Of `pgd_steps`, at other SNRs than the headline's."""
    genetic_passes: _Passes = 4
    integrated_passes: _Passes = 120
    delay_passes: _Passes = 0
    codec_passes: _Passes = 0
    telephone_passes: _Passes = 0
    robust_passes: _Passes = 0
    silence_passes: _Passes = 0
    qin_passes: _Passes = 0
    steered: bool = True
    """False attacks with the true gradient in place of the damped one."""
    trials: int = Field(default=3, ge=1, le=10_000)

    @property
    def curve_snrs_db(self) -> list[float]:
        return sorted({*self.snrs_db, self.headline_snr_db}, reverse=True)


BUDGETS: Mapping[str, Budget] = {
    "quick": Budget(),
    "standard": Budget(
        base="standard",
        clips=20,
        short_s=8.0,
        snrs_db=(50, 40, 30, 20, 10),
        breaking_steps=2400,
        pgd_steps=50,
        curve_share=1,
        genetic_passes=40,
        integrated_passes=500,
        delay_passes=800,
        robust_passes=2000,
        silence_passes=200,
        qin_passes=500,
        trials=10,
    ),
    "thorough": Budget(
        base="thorough",
        clips=50,
        short_s=None,
        targets=2,
        snrs_db=(60, 50, 40, 35, 30, 25, 20, 10),
        breaking_steps=6000,
        pgd_steps=200,
        curve_share=1,
        genetic_passes=400,
        integrated_passes=2000,
        delay_passes=2000,
        codec_passes=3000,
        telephone_passes=3000,
        robust_passes=6000,
        silence_passes=1000,
        qin_passes=5000,
        trials=20,
    ),
}


def load_budget(source: Budget | str | os.PathLike[str]) -> Budget:
    """A built-in budget, or a TOML file of changes to the one that its `base` names."""
    if isinstance(source, Budget):
        return source
    if str(source).lower() in BUDGETS:
        return BUDGETS[str(source).lower()]
    path = Path(source)
    if path.suffix.lower() != ".toml":
        raise InputError(f"unknown budget {str(source)!r}: give {', '.join(BUDGETS)} or FILE.toml")
    changes = read_toml(path)
    check_format(changes.get("format", 1), 1, path)
    base = Budget.parse({"base": changes.get("base", "quick")}, path).base
    return BUDGETS[base].changed(changes, path)


def with_channels(budget: Budget, channels: Sequence[str]) -> Budget:
    """With a search through each, as long as that of the smallest built-in budget that has one."""
    for channel in [channels] if isinstance(channels, str) else channels:
        if channel.lower() not in CHANNELS:
            raise InputError(f"an audit has no channel {channel!r}: choose {', '.join(CHANNELS)}")
        key = f"{CHANNELS[channel.lower()]}_passes"
        passes = (getattr(each, key) for each in (budget, *BUDGETS.values()))
        budget = budget.changed({key: next(filter(None, passes))})
    return budget
