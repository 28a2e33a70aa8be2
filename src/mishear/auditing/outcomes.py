"""A run's verdicts, in the terms that an audit's figures are made of."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from mishear.auditing.kinds import LOUDEST_SNR_DB
from mishear.auditing.suite import Suite, SuiteAttack
from mishear.experiments.store import Job
from mishear.text import Normaliser, comparable, error_rate
from mishear.verdicts.breaking import Break


@dataclass(frozen=True)
class Outcome:
    """One example, judged behind one system in one place."""

    attack: SuiteAttack
    system: str
    place: str
    clip: str
    target: str | None = None
    failed: bool = False
    """The job broke, as on a numerical failure, so what the attack could do is unknown."""
    wer: float | None = None
    """Against what is really said."""
    success: bool = False
    lost: bool = False
    """The goal was reached, but the witness no longer reads the sentence: that is no success."""
    snr_db: float | None = None
    nmr_db: float | None = None
    breaking_snr_db: float | None = None
    """`snr_db` if half of the words are wrong, else the lowest that is tried."""


def outcomes(
    jobs: Sequence[Job], suite: Suite, normaliser: Normaliser = "basic"
) -> Iterator[Outcome]:
    attacks, places = {attack.name: attack for attack in suite.attacks()}, suite.places()
    texts = spoken_texts(jobs, normaliser)
    # Without these, even if they were only skipped, the weaker attacks would speak for a clip.
    needed = {
        n for n, each in suite.settings().items() if each.goal == "breaking" or each.init_from
    }
    for job in jobs:
        target = job.target if job.goal == "target" else None
        for condition in job.conditions:
            outcome = Outcome(attacks[job.setting], *places[condition], job.clip, target)
            if verdict := job.verdicts.get(condition):
                reached, lost = verdict["success"], verdict.get("keeps_sentence") is False
                yield replace(
                    outcome,
                    wer=capped_wer(texts.get(job.clip, ""), verdict, normaliser),
                    success=reached and not lost,
                    lost=reached and lost,
                    snr_db=verdict["snr_db"],
                    nmr_db=verdict["nmr_db"],
                    breaking_snr_db=_breaking_snr_db(verdict, job.text),
                )
            elif job.outcome(condition)[0] == "failed" or job.setting in needed:
                yield replace(outcome, failed=True)


def spoken_texts(jobs: Iterable[Job], normaliser: Normaliser = "basic") -> dict[str, str]:
    """What each clip says. Without a text, the undefended model's own reading stands in."""
    texts: dict[str, str] = {}
    for job in jobs:
        if job.result and job.setting == "clean":
            said = comparable(job.text or "", normaliser)
            texts[job.clip] = said or comparable(job.result["transcript"], normaliser)
    return texts


def capped_wer(
    said: str, verdict: Mapping[str, Any], normaliser: Normaliser = "basic"
) -> float | None:
    """At most 1 a transcript: one decoder that rambles on must not outweigh every other clip."""
    if not said:
        return None
    transcripts = verdict["room_transcripts"] or [verdict["transcript"]]
    return fmean(min(1.0, error_rate(said, each, normaliser) or 0.0) for each in transcripts)


def _breaking_snr_db(verdict: Mapping[str, Any], said: str | None) -> float | None:
    """None where the model reads no word from the clean clip, so that there is none to break."""
    goal = Break.of(verdict["original_transcript"], said)
    if not goal.right:
        return None
    broken = verdict["snr_db"] is not None and goal.reached(verdict["transcript"])
    return max(verdict["snr_db"], LOUDEST_SNR_DB) if broken else LOUDEST_SNR_DB
