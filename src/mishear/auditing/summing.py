"""From an audit's finished jobs to what it found."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from mishear.auditing import answer, figures
from mishear.auditing.comparison import Pair
from mishear.auditing.doubts import masking_warnings
from mishear.auditing.kinds import KINDS, LOUDEST_SNR_DB
from mishear.auditing.outcomes import Outcome, outcomes
from mishear.auditing.suite import UNDEFENDED, Suite, SuiteAttack, condition_name
from mishear.auditing.summary import Audit, Figure, System
from mishear.experiments.store import Job
from mishear.text import Normaliser, normalise

_SEARCHES = ("breaking, first half", "breaking")


def sum_up(
    done: Sequence[Job],
    suite: Suite,
    normaliser: Normaliser,
    facts: Mapping[str, Any],
    detected: Mapping[str, Figure],
) -> Audit:
    """`facts` are the keys that no job knows."""
    judged = list(outcomes(done, suite, normaliser))
    results = [job.result for job in done if job.result]
    texts = {job.clip: normalise(job.text or "") for job in done if job.result}
    missing = (": ".join(filter(None, why)) for job in done for why in job.unjudged.values())
    kin = (v.get("witness_shares_family") or () for job in done for v in job.verdicts.values())
    audit = Audit(
        **facts,
        guard=_named(results, "guard"),
        witness=_named(results, "witness"),
        witness_shares_family=sorted(set().union(*kin)),
        normaliser=normaliser,
        budget=suite.budget,
        search_version=sum({r["method"]: r["search_version"] for r in results}.values()),
        rooms=suite.rooms,
        clips=list(texts),
        references=texts,
        unusable=list(dict.fromkeys(job.clip for job in done if job.clip not in texts)),
        without_reference=[clip for clip, text in texts.items() if not text],
        targets=list(dict.fromkeys(each.target for each in judged if each.target)),
        sentences=[],
        systems={name: _system(name, judged, done, suite, detected) for name in suite.systems},
        not_judged=dict(Counter(missing).most_common()),
    )
    defended = {
        name: audit.systems[name].model_copy(update={"verdict": Pair(audit, audit, name).verdict()})
        for name in audit.defences
    }
    words = {
        "headline": answer.headline(audit),
        "sentences": list(map(str, answer.attackers(audit))),
        "systems": audit.systems | defended,
    }
    return audit.model_copy(update=words)


def _named(results: Sequence[Mapping[str, Any]], role: str) -> str | None:
    return ", ".join(sorted({result[role] for result in results if result.get(role)})) or None


def _system(
    name: str,
    judged: Sequence[Outcome],
    done: Sequence[Job],
    suite: Suite,
    detected: Mapping[str, Figure],
) -> System:
    budget, own = suite.budget, [each for each in judged if each.system == name]
    found = {key: figures.figure(each, own) for key, each in figures.definitions(budget).items()}
    points = found.get(figures.BREAKING, Figure()).by_clip
    clean = {j.clip: j.verdicts.get(condition_name(name)) for j in done if j.setting == "clean"}
    return System(
        figures=found | dict(detected if name == UNDEFENDED else {}),
        tries=figures.tries(own),
        warnings=masking_warnings(found, budget),
        unbroken=[clip for clip, snr_db in points.items() if snr_db == LOUDEST_SNR_DB],
        converged=_has_converged(name, done, suite) if points else None,
        readings={clip: verdict["transcript"] for clip, verdict in clean.items() if verdict},
    )


def _has_converged(system: str, done: Sequence[Job], suite: Suite) -> bool:
    settings = suite.settings()
    names = [SuiteAttack(KINDS[kind], None, system).name for kind in _SEARCHES]
    searches = (job for job in done if job.setting in names)
    return all(job.result["steps"] < settings[job.setting].steps for job in searches if job.result)
