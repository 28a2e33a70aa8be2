"""How a training ended, in words: what was gained, or why nothing was saved and what to try."""

from mishear.hardening.evidence import gain, reads_well, worst_rise
from mishear.hardening.record import Checkup, Hardened

_AGAIN = "Start again with --force and"


def summary(original: Checkup, kept: Checkup) -> list[str]:
    lines = [f"Held out, {original.describe()}", f"Kept, {kept.describe()}"]
    if gained := gain(original, kept):
        lines.append(f"In a fresh search {gained.describe()}.")
    return lines


def refusal(record: Hardened) -> list[str]:
    """Of the checkpoint that came nearest."""
    original, limit = record.checks[0], record.settings["max_wer_rise"]
    checks = [check for check in record.checks[1:] if check.errors]
    gains = [(g, c) for c in checks if reads_well(original, c, limit) and (g := gain(original, c))]
    if gains:
        gained, check = max(gains, key=lambda pair: pair[0].at_least_db)
        lines = [
            "No model was saved: no checkpoint is shown to be more robust than the original.",
            f"At {check.label}, {gained.describe()}.",
            "Run the command again with more --minutes or --steps: the training goes on.",
        ]
        if sum(gained.each_db) > 0:
            lines.append(f"Or the search had too few clips to tell. {_AGAIN} more --search-clips.")
        if check.strength < 1:
            lines.append(
                "The whole change cost too many words: a wider --max-wer-rise admits more."
            )
        return lines
    rise, check = min(((worst_rise(original, c), c) for c in checks), key=lambda p: p[0].at_most)
    lines = [
        f"No model was saved: no checkpoint is shown to be within --max-wer-rise, {limit:.1%}.",
        f"At best, at {check.label}, {rise.describe()}.",
    ]
    if rise.value <= limit:
        lines.append(
            f"{sum(check.words):,} held-out words are too few to tell. {_AGAIN} more "
            "--check-clips, or a larger --held-out."
        )
    else:
        lines.append(f"{_AGAIN} more speech, a higher --snr or a lower --learning-rate.")
    if record.without_reference:
        lines.append(
            "In a clip without a text, every word that the original reads otherwise counts as an "
            "error: give transcribed clips in --held-out."
        )
    return [*lines, "Or run the command again with a wider limit."]
