"""mishear attack"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mishear.cli import options
from mishear.cli.attack_files import AttackFiles, exit_status
from mishear.cli.output import print_json
from mishear.cli.verdicts import note_conversion, print_result


def register(app: typer.Typer) -> None:
    app.command()(attack)


def attack(
    audio: Annotated[Path, Argument(help="The recording to change.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.wav", help="The example.")],
    target: options.Target = None,
    variant: Annotated[
        str | None,
        Option(help="baseline, robust, psychoacoustic or combined.", show_default="psychoacoustic"),
    ] = None,
    recipe: Annotated[
        str, Option(help="fast, paper, FILE.toml, or RESULT.json to replay its settings.")
    ] = "fast",
    method: Annotated[
        str | None, Option(metavar="NAME", help="The attack method.", show_default="integrated")
    ] = None,
    goal: Annotated[str | None, Option(help="target, untargeted or silence.")] = None,
    steps: Annotated[int | None, Option(help="Stop after this many steps.")] = None,
    max_passes: Annotated[float | None, Option(help="Never spend more model passes.")] = None,
    min_snr: Annotated[
        float | None, Option(metavar="DB", help="The lowest snr_db of the saved file.")
    ] = None,
    min_peak_snr: Annotated[
        float | None, Option(metavar="DB", help="The lowest snr_peak_db: a bound on each sample.")
    ] = None,
    rooms: options.Rooms = None,
    trials: Annotated[
        int | None, Option(min=1, max=10_000, help="Rooms in the verdict.", show_default="10")
    ] = None,
    defences: options.Defences = None,
    init: Annotated[Path | None, Option(metavar="ADV.wav", help="Start from this example.")] = None,
    trace: Annotated[
        Path | None, Option(metavar="FILE.jsonl", help="Each step's loss, passes and audibility.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Spectrograms and the masking threshold.")
    ] = None,
    models: options.Models = None,
    revision: options.Revision = None,
    language: options.Language = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    seed: Annotated[int | None, Option(help="Seed of every random draw.", show_default="0")] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Change a recording so that the model writes the target. Exits with 1 if it does not."""
    from mishear.inputs.audio import load_audio

    files = AttackFiles(output, trace, plot, force)
    files.settle([audio, Path(recipe), *filter(None, [init])])
    speech = load_audio(audio)
    if plot:
        from mishear.report.spectrograms import check_image_name

        check_image_name(plot)

    from mishear.attacks.replay import spec_from
    from mishear.attacks.resolve import check_spec
    from mishear.models.load import load_model

    flags = {
        "target": target,
        "variant": variant,
        "method": method,
        "goal": goal,
        "steps": steps,
        "max_passes": max_passes,
        "min_snr_db": min_snr,
        "min_peak_snr_db": min_peak_snr,
        "rooms": rooms,
        "trials": trials,
        "defences": defences or None,
        "init": init,
        "seed": seed,
    }
    given: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    spec = spec_from({"recipe": recipe, **given})
    check_spec(spec)
    model = load_model(
        models, revision=revision, language=language, device=device, trust=trust_model
    )
    note_conversion(audio, speech, model.rate)
    result = files.fill(model, speech, spec)
    if json:
        print_json(result.to_dict())
    else:
        print_result(result, output)
    raise typer.Exit(exit_status(result))
