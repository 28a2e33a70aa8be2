"""mishear harden."""

import math
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from mishear.cli import options
from mishear.cli.output import note, print_json, say
from mishear.cli.watch import progress_bar, stop_on_interrupt
from mishear.errors import InputError
from mishear.experiments.progress import RunProgress
from mishear.models.loading.names import DEFAULT_MODEL

if TYPE_CHECKING:
    from mishear.hardening.record import Hardened
    from mishear.hardening.training import TrainingProgress


def register(app: typer.Typer) -> None:
    app.command()(harden)


def harden(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A data set of speech. Texts are optional.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="For the new model.")],
    model: Annotated[
        str, Option(metavar="NAME_OR_FOLDER", help="A Whisper or CTC model. It is never changed.")
    ] = DEFAULT_MODEL,
    minutes: Annotated[
        float | None, Option(help="How long to train, without the checks.", show_default="30")
    ] = None,
    steps: Annotated[int | None, Option(help="How many steps to train.")] = None,
    max_wer_rise: Annotated[
        str, Option(metavar="RATE", help="What each WER may rise by, as 3% or 0.03.")
    ] = "3%",
    held_out: Annotated[
        Path | None,
        Option(metavar="DATA", help="Clips to check on.", show_default="a fifth, by speaker"),
    ] = None,
    snr_db: Annotated[
        tuple[float, float] | None,
        Option("--snr", metavar="LOW HIGH", help="The attack's SNRs in dB.", show_default="30 55"),
    ] = None,
    attack_steps: Annotated[int | None, Option(help="For each step.", show_default="3")] = None,
    damped: Annotated[
        bool | None,
        Option("--damped/--true-gradient", help="The attack's gradient.", show_default="by family"),
    ] = None,
    channel: options.Channel = None,
    rooms: options.Rooms = None,
    lora: Annotated[bool, Option("--lora", help="Train and save only an adapter.")] = False,
    lora_rank: Annotated[int | None, Option(help="The adapter's rank.", show_default="16")] = None,
    learning_rate: Annotated[
        float | None, Option(help="Adam's highest.", show_default="by the model's width")
    ] = None,
    batch: Annotated[
        int | None, Option(help="Clips in each process's step.", show_default="2; 16 on a GPU")
    ] = None,
    check_every: Annotated[
        int | None, Option(metavar="STEPS", help="Between checks.", show_default="2000")
    ] = None,
    check_clips: Annotated[
        int | None, Option(help="Held-out clips that a check reads.", show_default="48")
    ] = None,
    search_clips: Annotated[
        int | None, Option(help="Those of them that a fresh search attacks.", show_default="6")
    ] = None,
    normaliser: Annotated[
        Literal["basic", "english"],
        Option(help="english gives numbers and titles one spelling before errors count."),
    ] = "basic",
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"], Option(help="Of the training's arithmetic.")
    ] = "auto",
    revision: options.Revision = None,
    language: options.Language = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Fine-tune a copy of a model against attacks, and save it if it proves more robust."""
    given = locals() | {"max_wer_rise": _rate(max_wer_rise), "lora": lora or lora_rank is not None}
    from mishear.hardening import process_group, run
    from mishear.hardening.settings import TrainingSettings

    settings = {key: given[key] for key in TrainingSettings.model_fields if given[key] is not None}
    first = process_group.is_first_process()
    with stop_on_interrupt() as stop, progress_bar() if first else nullcontext() as show:
        result = run.harden(
            data,
            output,
            model=model,
            held_out=held_out,
            revision=revision,
            language=language,
            device=device,
            trust=trust_model,
            force=force,
            progress=show and (lambda now: show(_counted(now))),
            should_stop=stop.is_set,
            **settings,
        )
    if first:  # A launcher ends all processes when one fails, so only this one gives the status.
        if json:
            print_json({**result.model_dump(mode="json"), "folder": str(output)})
        raise typer.Exit(_conclude(result, output, quietly=json))


def _rate(text: str) -> float:
    number, percent = text.strip().removesuffix("%"), text.strip().endswith("%")
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (abs(value) >= 1 and not percent):
        raise InputError(f"--max-wer-rise is {text!r}: write 3% or 0.03, 1% or 100%")
    return value / 100 if percent else value


def _counted(now: "TrainingProgress") -> RunProgress:
    if not now.share_done:
        return RunProgress("steps", now.step, note=now.note)
    left_s = now.seconds * (1 / now.share_done - 1)
    return RunProgress("steps", now.step, round(now.step / now.share_done), left_s)


def _conclude(result: "Hardened", folder: Path, *, quietly: bool) -> int:
    """Say how it ended, and return the exit status."""
    if result.status == "unfinished":
        note(f"Stopped at step {result.steps}. The same command, without --force, resumes.")
        return 130
    from mishear.hardening.outcome import refusal, summary

    if result.kept is None:
        note(*refusal(result))
        if any(folder.glob("*.safetensors")):
            note(f"The model that was saved before is still there, in {folder}.")
        return 1
    if not quietly:
        say(
            f"Saved {folder}, after {result.steps} steps in {result.seconds / 60:.1f} minutes.",
            *summary(result.checks[0], result.kept),
            "",
            "These figures chose the checkpoint. For the proof, audit both models:",
            *(f"  {command}" for command in result.proof),
        )
    return 0
