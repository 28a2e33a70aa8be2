"""Why an audit's figures may flatter the model: its warnings, and what a gate must not trust."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from mishear.auditing.budgets import Budget
from mishear.auditing.figures import BREAKING, CLEAN_KEYS, HALFWAY, NOISE, wer_key
from mishear.auditing.kinds import KINDS, LOUDEST_SNR_DB
from mishear.auditing.suite import UNDEFENDED, condition_name
from mishear.auditing.summary import Audit, Figure

MARGIN = 0.1
"""By how much one mean WER must pass another: a word or two in a few clips is chance."""
UNBOUNDED_WER = 0.5
_UNCONVERGED = "the breaking point has not converged, since its search ran out of breaking_steps"


def masking_warnings(figures: Mapping[str, Figure], budget: Budget) -> list[str]:
    """After the checks of Athalye, Carlini and Wagner, "Obfuscated Gradients"."""
    wers = {key: each.value for key, each in figures.items() if each.value is not None}
    warnings = [
        f"{text} (WER {wers[weaker]:.0%} against {wers[stronger]:.0%})."
        for weaker, stronger, text in _orderings(budget)
        if weaker in wers and stronger in wers and wers[weaker] > wers[stronger] + MARGIN
    ]
    if wers.get("unbounded_wer", 1.0) < UNBOUNDED_WER:
        warnings.append(f"PGD fails even when it is unbounded (WER {wers['unbounded_wer']:.0%}).")
    return warnings


def _orderings(budget: Budget) -> Iterator[tuple[str, str, str]]:
    """The key of an attack that should be the weaker, that of the stronger, and the complaint."""
    rivals = {kind.name: kind.rival for kind in KINDS.values() if kind.rival}
    rivals["naive"] = "PGD that ignores the defence"
    for snr_db in budget.curve_snrs_db:
        for rival, name in rivals.items():
            text = f"At {snr_db:g} dB, {name} beats PGD"
            yield wer_key(snr_db, rival), wer_key(snr_db, "adaptive"), text
    for tight, loose in itertools.pairwise(budget.curve_snrs_db):
        text = (
            f"PGD does better at {tight:g} dB than with the larger change that {loose:g} dB allows"
        )
        if tight != budget.headline_snr_db or budget.curve_share == 1:  # Else it has more steps.
            yield wer_key(tight, "adaptive"), wer_key(loose, "adaptive"), text


def warnings(audit: Audit, systems: Sequence[str] = (), *, reasons: bool = True) -> list[str]:
    """Each warning once, with the systems that it holds for. `reasons` may name a user's files."""
    merged = defaultdict(list)
    for name in systems or audit.systems:
        for doubt in _of_system(audit, name):
            merged[doubt].append(condition_name(name))
    return [*_of_the_run(audit, reasons)] + [
        f"with {listed(names)}, {doubt}" if audit.defences else doubt
        for doubt, names in merged.items()
    ]


def _of_the_run(audit: Audit, reasons: bool) -> Iterator[str]:
    if audit.not_judged:
        why = "; ".join(f"{count} × {why}" for why, count in list(audit.not_judged.items())[:3])
        broke = " An attack that failed is no sign of robustness." if audit.failed else ""
        total = sum(audit.not_judged.values())
        yield f"{total} verdicts are missing from the figures{f': {why}' * reasons}.{broke}"


def _of_system(audit: Audit, name: str) -> Iterator[str]:
    system, clips = audit.systems[name], len(audit.clips)
    if system.warnings:
        more = f" There are {len(system.warnings)} such signs." * (len(system.warnings) > 1)
        yield f"gradients look masked, so the figures may flatter. {system.warnings[0]}{more}"
    if system.converged is False:
        yield f"{_UNCONVERGED}. The model is less robust than it looks."
    if unbroken := len(system.unbroken):
        yield f"{unbroken} of {clips} clips never broke, and count at {LOUDEST_SNR_DB:g} dB."
    if _is_garbled(audit, name):
        yield "most clips have no word right before any attack."
    points = system.figures.get(BREAKING)
    if points and (left_out := clips - len(points.by_clip)):
        yield (
            f"{left_out} of {clips} clips have no breaking point, since the model reads no word "
            "from them or an attack failed."
        )


def distrust(audit: Audit, name: str, key: str) -> str | None:
    """Why a figure may pass no gate, if there is a reason."""
    figures = audit.systems[name].figures
    # Audibility is that of the successes, so it is whole if every clip was tried.
    tried = figures.get(success_key(key), figures.get(key, Figure()))
    drawn = len(audit.clips) + len(audit.unusable)
    if tried.value is None or key not in figures:
        return "it could not be measured"
    if len(tried.by_clip) < drawn:
        return f"it rests on only {len(tried.by_clip)} of {drawn} clips"
    if key in (BREAKING, HALFWAY) and audit.systems[name].converged is False:
        return _UNCONVERGED
    if key not in CLEAN_KEYS and _is_garbled(audit, name):
        return "most clips have no word right before any attack"
    return None


def success_key(key: str) -> str:
    """The share of successes that a figure of audibility is taken over; any other key itself."""
    is_audibility = key.endswith(("_nmr_db", "_snr_db")) and key not in (BREAKING, HALFWAY, NOISE)
    return f"{key.rsplit('_', 2)[0]}_success" if is_audibility else key


def _is_garbled(audit: Audit, name: str) -> bool:
    """A system that reads nothing right has nothing to lose, and would pass for robust."""
    wers = audit.systems[name].figures.get("clean_wer", Figure()).by_clip.values()
    return 2 * sum(wer >= 1 for wer in wers) > len(wers)


def is_sound(audit: Audit, name: str = UNDEFENDED, key: str = BREAKING) -> bool:
    return not (distrust(audit, name, key) or audit.systems[name].warnings)


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
