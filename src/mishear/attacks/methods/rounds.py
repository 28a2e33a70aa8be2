"""The fixed set of unlike descents that a search for the breaking point is made of.

One descent ends several dB from the next, and which kind suits a clip cannot be told beforehand.
So, as in Croce and Hein's AutoAttack, all take their turn and the best example counts.
"""

from dataclasses import dataclass
from typing import Literal

from mishear.attacks.problem import Damping


@dataclass(frozen=True)
class Round:
    start: Literal["clean", "best", "sum"]
    """The sum is that of the two leading examples: it keeps the cheaper words of each."""
    damping: Damping
    """The true gradient wins where the change is tiny, and a damped one where it is large."""
    words: Literal["weakest", "all", "early", "others"] = "weakest"
    """Which it pushes. "all" turns to the weakest halfway, when each has shown its cost. An early
    error can derail a decoder for the rest of the sentence. The others are those that the best
    example leaves right."""
    reach_db: float = 24.0
    """From the clean clip, it gives up if it finds nothing within this of the best example."""


OPENING = (
    Round("clean", "none"),
    Round("clean", "full", "all"),
    Round("clean", "none", "early", reach_db=8.0),
    Round("sum", "none"),
)
CYCLE = (
    Round("best", "none"),
    Round("clean", "half", "others"),
    Round("sum", "none"),
    Round("best", "half"),
    Round("clean", "none", "all"),
    Round("sum", "none"),
)
