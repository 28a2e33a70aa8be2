"""What goes with a hardened model: its card, the plot of its training, and how to prove it."""

import json
import shlex
from pathlib import Path

from mishear.hardening.folder import PLOT, ModelFolder
from mishear.hardening.record import Hardened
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

| on held-out {record.held_out_by} | original | step {kept.step} |
| --- | ---: | ---: |
| Clean WER, {checked} clips | {first.clean_wer:.1%} | {kept.clean_wer:.1%} |
| WER under the training's attack | {first.attacked_wer:.1%} | {kept.attacked_wer:.1%} |
| Distillation loss under the training's attack | {first.drift:.3g} | {kept.drift:.3g} |

![The training's losses, and the checks on held-out clips]({plot})

## Limits

These figures chose the checkpoint, and **are no proof of robustness**: that takes fresh attacks \
on both models, with `mishear audit` and `mishear compare`. A louder change still works. Speech \
unlike the training's may be read worse than before.
"""


def model_card(record: Hardened) -> str:
    lora, on_hub = record.settings["lora"], record.model_revision is not None
    return _CARD.format(
        library="peft" if lora else "transformers",
        base=f"base_model: {json.dumps(record.model)}\n" if on_hub else "",
        what="a LoRA adapter" if lora else "a fine-tuned copy",
        model=json.dumps(record.model if on_hub else Path(record.model).name),
        record=record,
        minutes=record.seconds / 60,
        snr_db=record.settings["snr_db"],
        checked=len(record.checked_clips),
        first=record.checks[0],
        kept=record.kept,
        plot=PLOT,
    )


def training_plot(record: Hardened) -> bytes:
    """A PNG image."""
    figure = new_figure(10, 3)
    losses, held_out, errors = figure.subplots(1, 3, sharex=True)
    steps, attacked, clean = zip(*record.losses, strict=True)
    losses.plot(steps, attacked, linewidth=1, label="attacked")
    losses.plot(steps, clean, linewidth=1, label="clean")
    checks = [check for check in record.checks if check.strength == 1]
    steps = tuple(check.step for check in checks)
    held_out.plot(steps, [check.drift for check in checks], "o-", label="attacked")
    errors.plot(steps, [100 * check.attacked_wer for check in checks], "o-", label="attacked")
    errors.plot(steps, [100 * check.clean_wer for check in checks], "o-", label="clean")
    limit = 100 * (checks[0].clean_wer + record.settings["max_wer_rise"])
    errors.axhline(limit, color="grey", linestyle=":", label="limit")
    if kept := record.kept:
        held_out.plot(kept.step, kept.drift, "k*", markersize=12, label="kept")
        errors.plot(kept.step, 100 * kept.clean_wer, "k*", markersize=12)
    titles = ("Distillation loss, training", "Distillation loss, held out", "WER (%), held out")
    for axes, title in zip((losses, held_out, errors), titles, strict=True):
        axes.set(title=title, xlabel="step", ylim=(0, None))
        tidy(axes)
        axes.legend(frameon=False)
    return image_bytes(figure, "png", dpi=110)


def write_proof(
    record: Hardened, folder: ModelFolder, split: DataSplit, *, both_gradients: bool, trust: bool
) -> list[str]:
    """Write the files that the proof's commands name, and return those."""
    folder.proof.mkdir(exist_ok=True)
    clips, budget = folder.path / HELD_OUT, folder.proof / "true_gradient.toml"
    split.write_held_out(clips)
    shared = ["--language", record.language] if record.language else []
    shared += ["--trust-model"] * trust
    if record.settings["normaliser"] != "basic":
        shared += ["--normaliser", record.settings["normaliser"]]
    budgets: dict[str, list[object]] = {"": []}
    if both_gradients:
        write_atomically(budget, "format = 1\nsteered = false\n")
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
