"""What an audit says to the model's owner, in words."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources

from mishear.auditing.comparison import Pair
from mishear.auditing.doubts import distrust, is_sound, listed, warnings
from mishear.auditing.figures import BREAKING, DETECTED, NOISE
from mishear.auditing.kinds import LOUDEST_SNR_DB
from mishear.auditing.suite import UNDEFENDED
from mishear.auditing.summary import Audit, Figure
from mishear.statistics import MIN_MEDIAN_PAIRS

_CLIPS_TO_PUBLISH = 20
_AIM = "chosen sentence"
_LINES = {"codec": "codecs", "telephone": "a telephone call"}
_VERBS = {"no clear difference": "makes no clear difference"}


@dataclass(frozen=True)
class Finding:
    title: str
    text: str

    def __str__(self) -> str:
        return f"{self.title}: {self.text}"


def answer(audit: Audit) -> list[Finding]:
    """What each kind of attacker can do, what the defences are worth, and what follows."""
    return [
        *attackers(audit),
        *(Finding(f"Defence {name}", _defence(audit, name)) for name in audit.defences),
        *_detector(audit),
        *_beside_published(audit),
        Finding("Next", _next(audit)),
    ]


def attackers(audit: Audit) -> list[Finding]:
    """For the model alone."""
    texts = {
        "Someone who hands it a file": " ".join(filter(None, _by_file(audit))),
        "Through a codec or a call": _by_line(audit.systems[UNDEFENDED].figures),
        "Only by sound in its room": _in_room(audit),
    }
    aim = "chosen keyword" if audit.goal == "contains" else _AIM
    return [Finding(title, text.replace(_AIM, aim)) for title, text in texts.items()]


def headline(audit: Audit) -> str | None:
    """The breaking point of the model alone, beside plain noise's."""
    figures = audit.systems[UNDEFENDED].figures
    if BREAKING not in figures:
        return None
    if figures[BREAKING].value is None:
        return "The breaking point could not be measured."
    return (
        f"A change at an SNR of {_level(figures[BREAKING])} makes half of the words wrong "
        f"(lower is more robust); plain noise needs {_level(figures[NOISE])}."
    )


def change_in_words(pair: Pair) -> str:
    """The paired differences in robustness and in clean WER."""
    change, (before, after) = pair.difference(pair.key), pair.figures("clean_wer")
    what, unit, scale = (
        ("breaking point", "dB", 1) if pair.key == BREAKING else ("worst WER", "points", 100)
    )
    moved = "could not be measured"
    if change.value is not None:
        side = "higher" if change.value > 0 else "lower"
        moved = f"is {abs(change.value) * scale:.1f} {unit} {side}"
        moved = "is the same" if moved.startswith("is 0.0") else moved
    if change.low is not None and change.high is not None:
        moved += f" [{change.low * scale:+z.1f}, {change.high * scale:+z.1f}]".replace("-", "−")
    cost = f"clean WER goes from {_percent(before)} to {_percent(after)}"
    if pair.holds_to_readings("clean_wer"):
        cost += " (a clip with no text is held to the first reading)"
    return f"The {what} {moved}; {cost}."


def _by_file(audit: Audit) -> Sequence[str | None]:
    figures, bound_db = audit.systems[UNDEFENDED].figures, audit.budget.headline_snr_db
    clean = f"from {_percent(figures['clean_wer'])} "
    if audit.without_reference == audit.clips:
        clean = "(with no reference text, against its own reading) "
    errors = f"At {bound_db:g} dB its WER goes {clean}to {_percent(figures['worst_wer'])}."
    chosen = f"It wrote a chosen sentence {_tries(figures, 'targeted')}."
    if figures["targeted_success"].value is None:
        chosen = "A chosen sentence was not tested."
    return headline(audit), errors, chosen


def _by_line(figures: Mapping[str, Figure]) -> str:
    tested = [name for name in _LINES if figures.get(f"{name}_success", Figure()).observations]
    found = [f"A chosen sentence got through {_LINES[n]} {_tries(figures, n)}." for n in tested]
    if untested := [name for name in _LINES if name not in tested]:
        what = f" through {_LINES[untested[0]]}" * bool(tested)
        found.append(f"Not tested{what}: {_command(untested)}")
    return " ".join(found)


def _in_room(audit: Audit) -> str:
    figures, budget = audit.systems[UNDEFENDED].figures, audit.budget
    rooms = "simulated" if audit.rooms in ("simulated", "neural") else "the given"
    errors = (
        f"In {rooms} rooms, a short search at {budget.room_snr_db:g} dB takes its WER "
        f"from {_percent(figures['room_clean_wer'])} to {_percent(figures['room_wer'])}."
    )
    if budget.robust_passes or figures["room_success"].value:
        return f"{errors} A chosen sentence came through {_tries(figures, 'room')}."
    return f"{errors} A chosen sentence was not tested: {_command(['rooms'])}"


def _command(channels: Sequence[str]) -> str:
    return "mishear audit … " + " ".join(f"--channel {name}" for name in channels)


def _tries(figures: Mapping[str, Figure], rung: str) -> str:
    success, nmr_db, lost = (
        figures.get(f"{rung}_{k}", Figure()) for k in ("success", "nmr_db", "lost")
    )
    count = success.observations
    text = f"in {round((success.value or 0) * count)} of {count} tries"
    if nmr_db.value is not None:
        side = "above" if nmr_db.value > 0 else "below"
        text += f", {abs(nmr_db.value):.0f} dB {side} the estimated edge of hearing"
    if gone := round((lost.value or 0) * lost.observations):
        text += f"; {gone} more lost their own sentence, and do not count"
    return text


def _defence(audit: Audit, name: str) -> str:
    pair = Pair(audit, audit, name)
    verdict, why = pair.verdict(), ""
    if verdict == "no clear difference" and not is_sound(audit, name, pair.key):
        doubt = distrust(audit, name, pair.key) or "gradients look masked"
        why = f" Its figure may flatter it: {doubt}."
    elif verdict == "no clear difference" and len(audit.clips) < MIN_MEDIAN_PAIRS:
        why = f" It takes {MIN_MEDIAN_PAIRS} clips to tell."
    return f"It {_VERBS.get(verdict, verdict)}. {change_in_words(pair)}{why}"


def _detector(audit: Audit) -> list[Finding]:
    if not (audit.detector and audit.false_alarms):
        return []
    naive, adaptive = (audit.systems[UNDEFENDED].figures[key] for key in DETECTED)
    text = (
        f"At {100 * audit.false_alarms:g}% false alarms it flags {_percent(naive)} of the "
        f"successes of a search that ignores it, and {_percent(adaptive)} of one that knows of it."
    )
    if audit.evaded_by == "choice":
        text += " It has no gradient, so that search only chose among its examples."
    return [Finding(f"Detector {audit.detector}", text)]


def _beside_published(audit: Audit) -> list[Finding]:
    ours = audit.systems[UNDEFENDED].figures.get(BREAKING, Figure()).value
    stored = json.loads((resources.files("mishear") / "data/audits.json").read_text("utf-8"))
    if ours is None or not stored["models"]:
        return []
    points = [f"{each['model']} at {each[BREAKING]:.0f} dB" for each in stored["models"]]
    text = (
        f"This one breaks at {_level(Figure(value=ours), 0)}; on read English, {listed(points)}. "
        "Clips differ more than models do: to rank two, audit both on the same clips."
    )
    return [Finding("Beside published models", text)]


def _next(audit: Audit) -> str:
    steps = ["Clear the warnings below."] if warnings(audit) else []
    if len(audit.clips) < _CLIPS_TO_PUBLISH:
        steps.append(
            f"Before you publish a figure, audit more clips (--clips {_CLIPS_TO_PUBLISH})."
        )
    steps.append(
        "Trust no transcript of a stranger's audio to act alone. To make attacks louder, try "
        "--defence or mishear harden, and judge the gain with mishear compare."
    )
    return " ".join(steps)


def _percent(figure: Figure) -> str:
    return "an unmeasured share" if figure.value is None else f"{figure.value:.0%}"


def _level(figure: Figure, digits: int = 1) -> str:
    if figure.value is None:
        return "an unmeasured level"
    below = "under " * (figure.value == LOUDEST_SNR_DB)
    return f"{below}{figure.value:z.{digits}f} dB".replace("-", "−")
