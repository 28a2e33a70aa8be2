"""What the figures mean, in words: the headline, three sentences, and doubts."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from mishear.auditing.figures import BREAKING, HALFWAY, NOISE, wer_key
from mishear.auditing.kinds import KINDS, LOUDEST_SNR_DB, aimed_kinds
from mishear.auditing.suite import UNDEFENDED, Budget
from mishear.auditing.summary import Figure, System

MARGIN = 0.1
"""By how much one mean WER must pass another: a word or two in a few clips is chance."""
UNBOUNDED_WER = 0.5
MOST_LATE_GAIN_DB = 1.0
"""What the second half of a converged search may gain: two more doublings would then add 2 dB."""


def late_gain_db(figures: Mapping[str, Figure]) -> float | None:
    """What the search's second half added to the median or, if that is more, to the mean.

    The median alone can stand still while a clip under it is on its way past.
    """
    final, halfway = (figures.get(key, Figure()) for key in (BREAKING, HALFWAY))
    if final.value is None or halfway.value is None:
        return None
    shared = final.by_clip.keys() & halfway.by_clip.keys()
    gains_db = [final.by_clip[clip] - halfway.by_clip[clip] for clip in shared]
    return max(final.value - halfway.value, fmean(gains_db or [0.0]))


def has_converged(figures: Mapping[str, Figure]) -> bool | None:
    gain_db = late_gain_db(figures)
    if gain_db is None:
        return None
    return gain_db <= MOST_LATE_GAIN_DB and figures[HALFWAY].value != LOUDEST_SNR_DB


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


def headline(systems: Mapping[str, System]) -> str | None:
    """The breaking point beside plain noise's, for the model alone and its best defence."""
    alone = systems[UNDEFENDED].figures
    if BREAKING not in alone:
        return None
    if alone[BREAKING].value is None:
        return "The breaking point could not be measured."
    text = (
        f"A change at an SNR of {_breaking(alone[BREAKING])} makes half of the words wrong "
        f"(lower is more robust); plain noise needs {_breaking(alone[NOISE])}."
    )
    points = {name: systems[name].figures[BREAKING].value for name in systems if name != UNDEFENDED}
    measured = [(value, name) for name, value in points.items() if value is not None]
    if not measured:
        return text
    best = min(measured)[1]
    return (
        f"{text} Behind {best} it takes {_breaking(systems[best].figures[BREAKING])}"
        f"{_cost(systems, [best])}{_doubt(systems, [best])}."
    )


def sentences(
    systems: Mapping[str, System], budget: Budget, rooms: str, *, has_reference: bool = True
) -> list[str]:
    """One each on word errors, chosen sentences and rooms."""
    alone, bound_db = systems[UNDEFENDED].figures, budget.headline_snr_db
    noise, loudest = alone[wer_key(bound_db, "noise")], budget.curve_snrs_db[-1]
    louder = f"{_percent(alone[wer_key(loudest)])} at {loudest:g} dB; " * (loudest != bound_db)
    passes = max((k.passes(budget) for k in aimed_kinds(budget) if k.role == "target"), default=0)
    clean = f"The model gets {_percent(alone['clean_wer'])} of words wrong on the clean clips and"
    if not has_reference:
        clean = "There is no reference text. Against its own clean reading, the model's WER is"
    errors = (
        f"{clean} {_percent(alone['worst_wer'])} after the worst change {bound_db:g} dB quieter "
        f"than the speech ({louder}{_percent(noise)} for plain noise at {bound_db:g} dB)"
        f"{_best_defence(systems, 'worst_wer', 'the worst case')}."
    )
    chosen = (
        f"Attacks of up to {passes:,} passes made it write a chosen sentence in "
        f"{_percent(alone['targeted_success'])} of tries{_audibility(alone['targeted_nmr_db'])}"
        f"{_lost(alone['targeted_lost'])}{_best_defence(systems, 'targeted_success', 'the share')}."
    )
    untrained = "" if budget.robust_passes else " (none was made for rooms: this proves no safety)"
    in_rooms = (
        f"In {'simulated' if rooms in ('simulated', 'neural') else 'the given'} rooms, a change "
        f"{budget.room_snr_db:g} dB quieter than the speech takes word errors from "
        f"{_percent(alone['room_clean_wer'])} to {_percent(alone['room_wer'])}, and the chosen "
        f"sentence came through in {_percent(alone['room_success'])} of tries{untrained}"
        f"{_lost(alone['room_lost'])}."
    )
    if not passes:
        chosen = "No attack aimed for a chosen sentence."
    return [errors, chosen, in_rooms]


def _percent(figure: Figure) -> str:
    return "an unmeasured share" if figure.value is None else f"{figure.value:.0%}"


def _breaking(figure: Figure) -> str:
    if figure.value is None:
        return "an unmeasured level"
    below = "under " * (figure.value == LOUDEST_SNR_DB)
    return f"{below}{figure.value:z.1f} dB".replace("-", "−")


def _lost(lost: Figure) -> str:
    text = (
        f"; in {_percent(lost)} more, the example had lost its own sentence, which does not count"
    )
    return text if lost.value else ""


def _audibility(nmr: Figure) -> str:
    if nmr.value is None:
        return ""
    side = "above" if nmr.value > 0 else "below"
    return f", with a change {abs(nmr.value):.0f} dB {side} the estimated edge of hearing"


def _best_defence(systems: Mapping[str, System], key: str, what: str) -> str:
    values = {name: system.figures[key].value for name, system in systems.items()}
    measured = [(v, name) for name, v in values.items() if v is not None and name != UNDEFENDED]
    if not measured:
        return ""
    value = min(measured)[0]
    best = sorted(name for its_value, name in measured if its_value == value)
    if len(measured) == 1:
        which = best[0]
    elif len(best) == len(measured):
        which = "every defence"
    else:
        which = f"the best defence{'s' * (len(best) > 1)}, {' and '.join(best)},"
    return f"; behind {which} {what} is {value:.0%}{_cost(systems, best)}{_doubt(systems, best)}"


def _cost(systems: Mapping[str, System], names: Sequence[str]) -> str:
    wers = {name: _percent(systems[name].figures["clean_wer"]) for name in names}
    return f", at a clean WER of {' and '.join(dict.fromkeys(wers.values()))}"


def _doubt(systems: Mapping[str, System], names: Sequence[str]) -> str:
    masked = [name for name in names if systems[name].warnings]
    if not masked:
        return ""
    whose = "its gradients" if len(names) == 1 else f"the gradients of {' and '.join(masked)}"
    return f", though {whose} look masked"
