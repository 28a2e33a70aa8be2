"""What goes with a hardened model: its card, the plot of its training, and how to prove it."""

import json
import shlex
from pathlib import Path

from mishear.hardening.checks import NOISE_SNR_DB
from mishear.hardening.evidence import gain
from mishear.hardening.folder import PLOT, ModelFolder
from mishear.hardening.record import CONDITIONS, Hardened
from mishear.hardening.seen import HELD_OUT
from mishear.hardening.split import DataSplit
from mishear.report.plots import image_bytes, new_figure, tidy
from mishear.storage.files import write_atomically

_CARD = """\
---
library_name: {library}
pipeline_tag: automatic-speech-recognition
{base}tags:
- adversarial-training
- mishear
---

# A hardened speech recogniser

This is {what} of

    {model}

which `mishear harden` trained for {record.steps:,} steps ({minutes:.1f} minutes) on \
{record.training_clips:,} clips, against changes at an SNR of {snr_db[0]:g} to {snr_db[1]:g} dB. \
It loads with {library} alone. The licence of the original applies, and so may that of the data. \
`harden.json` holds every setting.

| on held-out {record.held_out_by} | original | {kept.label} |
| --- | ---: | ---: |
{rates}

The WERs are of {words:,} words. The noise is white, at an SNR of {noise_db:g} dB. \
In a fresh search for the smallest change that makes half the words wrong, {gain}.

![The training's losses, and the checks on held-out clips]({plot})

## Limits

These figures chose the checkpoint, and the search was short. \
`mishear audit` and `mishear compare` on other clips give the proof. \
A louder change still works. Speech unlike the training's may be \
read worse than before.
"""
_TRUE_GRADIENT = "true_gradient.toml"


def model_card(record: Hardened) -> str:
    lora, first, kept = record.settings["lora"], record.checks[0], record.kept
    assert kept
    gained = gain(first, kept)
    assert gained
    rates = (
        f"| WER, {words} | {first.wer(key):.1%} | {kept.wer(key):.1%} |"
        for key, words in CONDITIONS.items()
    )
    return _CARD.format(
        library="peft" if lora else "transformers",
        base=f"base_model: {json.dumps(record.model)}\n" if record.model_revision else "",
        what="a LoRA adapter" if lora else "a fine-tuned copy",
        model=json.dumps(record.model),
        record=record,
        minutes=record.seconds / 60,
        snr_db=record.settings["snr_db"],
        kept=kept,
        rates="\n".join(rates),
        words=sum(kept.words),
        noise_db=NOISE_SNR_DB,
        gain=gained.describe(),
        plot=PLOT,
    )


def training_plot(record: Hardened) -> bytes:
    """A PNG image."""
    figure = new_figure(10, 3)
    losses, held_out, errors = figure.subplots(1, 3, sharex=True)
    steps, attacked, clean = zip(*record.losses, strict=True)
    losses.plot(steps, attacked, linewidth=1, label="attacked")
    losses.plot(steps, clean, linewidth=1, label="unattacked")
    checks = [check for check in record.checks if check.errors]
    full = [check for check in checks if check.strength == 1]
    for key, words in CONDITIONS.items():
        errors.plot([c.step for c in full], [100 * c.wer(key) for c in full], "o-", label=words)
    if (kept := record.kept) and kept.errors:  # If it was scaled back, it is on none of the lines.
        rates = [100 * kept.wer(key) for key in CONDITIONS]
        errors.plot([kept.step] * len(rates), rates, "k*", label="kept")
    points = [(c, point) for c in checks for point in c.breaking_snrs_db if point is not None]
    for label, style, is_kept in (("a clip", "C0.", False), ("kept", "k*", True)):
        shown = [(c.step, point) for c, point in points if (c == record.kept) == is_kept]
        held_out.plot([x for x, _ in shown], [y for _, y in shown], style, label=label)
    titles = ("Distillation loss, training", "Breaking point (dB), held out", "WER (%), held out")
    for axes, title in zip((losses, held_out, errors), titles, strict=True):
        axes.set(title=title, xlabel="step")
        tidy(axes)
        axes.legend(frameon=False)
    return image_bytes(figure, "png", dpi=110)


def write_proof(record: Hardened, folder: Path, split: DataSplit) -> None:
    """The proof's commands, and the files that they name."""
    proof = ModelFolder(folder).proof
    proof.mkdir(exist_ok=True)
    split.write_held_out(folder / HELD_OUT)
    write_atomically(proof / _TRUE_GRADIENT, "format = 1\nsteered = false\n")
    write_atomically(proof / "commands.txt", "".join(f"{line}\n" for line in record.proof))


def proof_commands(
    record: Hardened, folder: ModelFolder, *, both_gradients: bool, trust: bool
) -> list[str]:
    clips, budget = folder.path / HELD_OUT, folder.proof / _TRUE_GRADIENT
    shared = ["--language", record.language] if record.language else []
    shared += ["--trust-model"] * trust
    if record.settings["normaliser"] != "basic":
        shared += ["--normaliser", record.settings["normaliser"]]
    budgets: dict[str, list[object]] = {"": []}
    if both_gradients:
        budgets["-true-gradient"] = ["--budget", budget]
    revision = ["--revision", record.model_revision] if record.model_revision else []
    commands: list[list[object]] = []
    for suffix, flags in budgets.items():
        before, after = (folder.proof / f"{when}{suffix}" for when in ("before", "after"))
        commands += [
            ["audit", clips, "-o", before, "--model", record.model, *revision, *shared, *flags],
            ["audit", clips, "-o", after, "--model", folder.path, *shared, *flags],
            ["compare", before, after],
        ]
    return [shlex.join(["mishear", *map(str, command)]) for command in commands]
