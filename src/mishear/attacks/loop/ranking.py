"""The better of two examples holds more often or, among near equals, is quieter."""

import math
from dataclasses import dataclass

# An example that fails with no channel still counts, but gives way to most that hold in both.
SHARE_IF_NOT_DRY = 0.55
# A share that is just enough falls short in many selections by chance, and in all of a search's if
# its fixed draws are hard. So a shortfall only counts as being louder, by its standard errors.
_DB_PER_ERROR = 3.0


@dataclass(frozen=True)
class Ranking:
    """An example is known by its share of successes in `draws`, and by a score of its loudness."""

    enough_share: float
    draws: int

    def rank(self, share: float, score: float) -> tuple[float, float]:
        """The larger is the better."""
        return min(share, self._excused_share), -self._weighed(share, score)

    def hopeful(self, expected_share: float, score: float, best: tuple[float, float]) -> bool:
        """Whether it may outrank `best`. Expected shares are rough, so a quieter one may."""
        best_share, best_quiet = best
        return min(expected_share, self._excused_share) > best_share or -score > best_quiet

    @property
    def excuses_shortfalls(self) -> bool:
        """Where every draw must succeed, a failure is not one of chance."""
        return self.enough_share < 1

    @property
    def _standard_error(self) -> float:
        return math.sqrt(self.enough_share * (1 - self.enough_share) / self.draws)

    @property
    def _excused_share(self) -> float:
        """No quiet makes up for a failure in most draws, or with no channel."""
        if not self.excuses_shortfalls:
            return self.enough_share
        return min(self.enough_share, SHARE_IF_NOT_DRY + 1e-6)

    def _weighed(self, share: float, score: float) -> float:
        """The score, raised for a share that is short of enough but excused."""
        if not self._excused_share <= share < self.enough_share:
            return score
        errors = (self.enough_share - share) / self._standard_error
        return score * 10 ** (_DB_PER_ERROR * errors / 20)
