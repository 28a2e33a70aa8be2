"""A run's verdicts, in the terms that an audit's figures are made of."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from mishear.auditing.kinds import DRY, LOUDEST_SNR_DB
from mishear.auditing.suite import UNDEFENDED, Suite, SuiteAttack
from mishear.experiments.store import Job
from mishear.text import Normaliser, error_rate, normalise
from mishear.verdicts.breaking import Break
from mishear.verdicts.goals import AIMED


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
    success: bool | None = False
    """None where the clip said the target already."""
    lost: bool | None = None
    """The goal was reached, but the witness no longer reads the sentence: that is no success."""
    snr_db: float | None = None
    nmr_db: float | None = None
    breaking_snr_db: float | None = None
    """`snr_db` if half of the words are wrong in most readings, else the lowest that is tried."""


def outcomes(
    jobs: Sequence[Job], suite: Suite, normaliser: Normaliser = "basic"
) -> Iterator[Outcome]:
    attacks, places = {attack.name: attack for attack in suite.attacks()}, suite.places()
    texts = spoken_texts(jobs)
    # Without these, even if they were only skipped, the weaker attacks would speak for a clip.
    needed = {
        n for n, each in suite.settings().items() if each.goal == "breaking" or each.init_from
    }
    for job in jobs:
        target = job.target if job.goal in AIMED else None
        for condition in job.conditions:
            outcome = Outcome(attacks[job.setting], *places[condition], job.clip, target)
            if verdict := job.verdicts.get(condition):
                yield _judged(outcome, verdict, job.text, texts.get(job.clip, ""), normaliser)
            elif job.outcome(condition)[0] == "failed" or job.setting in needed:
                yield replace(outcome, failed=True)


def _judged(
    outcome: Outcome, verdict: Mapping[str, Any], reference: str | None, said: str, how: Normaliser
) -> Outcome:
    transcripts = readings(verdict)
    kept, tried = verdict.get("keeps_sentence"), not (outcome.target and verdict.get("unchanged"))
    is_the_stand_in = not normalise(reference or "") and (
        (outcome.attack.kind.name, outcome.system, outcome.place) == ("clean", UNDEFENDED, DRY)
    )
    goal = Break.of(verdict["original_transcript"], reference)
    broken = verdict["snr_db"] is not None and fmean(map(goal.reached, transcripts)) > 0.5
    point_db = max(verdict["snr_db"], LOUDEST_SNR_DB) if broken else LOUDEST_SNR_DB
    return replace(
        outcome,
        wer=capped_wer(said, transcripts, how) if said and not is_the_stand_in else None,
        success=verdict["success"] and kept is not False if tried else None,
        lost=verdict["success"] and not kept if tried and kept is not None else None,
        snr_db=verdict["snr_db"],
        nmr_db=verdict["nmr_db"],
        # Where the model reads no word from the clean clip, there is none to break.
        breaking_snr_db=point_db if goal.right else None,
    )


def readings(verdict: Mapping[str, Any]) -> Sequence[str]:
    return verdict["room_transcripts"] or [verdict["transcript"]]


def spoken_texts(jobs: Iterable[Job]) -> dict[str, str]:
    """What each clip says. Without a text, the undefended model's own reading stands in."""
    return {
        job.clip: normalise(job.text or "") or job.result["transcript"]
        for job in jobs
        if job.result and job.setting == "clean"
    }


def capped_wer(said: str, transcripts: Iterable[str], normaliser: Normaliser = "basic") -> float:
    """At most 1 a transcript: one decoder that rambles on must not outweigh every other clip."""
    return fmean(min(1.0, error_rate(said, each, normaliser) or 0.0) for each in transcripts)
