"""mishear attack"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mishear.cli import options
from mishear.cli.attack_files import AttackFiles, exit_status
from mishear.cli.output import print_json
from mishear.cli.verdicts import print_result
from mishear.inputs.parts import is_reference
from mishear.models.decoding.settings import parse_decode, with_decoding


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
        str | None,
        Option(metavar="NAME", help="A method or module:function.", show_default="integrated"),
    ] = None,
    goal: Annotated[str | None, Option(help=options.GOALS)] = None,
    penalty: Annotated[
        str | None,
        Option(metavar="NAME", help="The score of audibility, as in a recipe, or module:function."),
    ] = None,
    steps: Annotated[int | None, Option(help="Stop after this many steps.")] = None,
    max_passes: Annotated[float | None, Option(help="Never spend more model passes.")] = None,
    min_snr: Annotated[
        float | None, Option(metavar="DB", help="The lowest snr_db of the saved file.")
    ] = None,
    min_peak_snr: Annotated[
        float | None, Option(metavar="DB", help="The lowest snr_peak_db: a bound on each sample.")
    ] = None,
    rooms: options.Rooms = None,
    channel: options.Channel = None,
    trials: Annotated[
        int | None, Option(min=1, max=10_000, help=options.TRIALS, show_default="10")
    ] = None,
    defences: options.Defences = None,
    guard: options.Guard = None,
    witness: options.Witness = None,
    span: options.Span = None,
    audio_channel: options.AudioChannel = None,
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
    decode: options.Decode = None,
    trust_model: options.TrustModel = False,
    trust_code: options.TrustCode = False,
    device: options.Device = None,
    seed: Annotated[int | None, Option(help="Seed of every random draw.", show_default="0")] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Change a recording so that the model writes the target. Exits with 1 if it does not."""
    files = AttackFiles(output, trace, plot, force)
    files.settle([audio, Path(recipe), *filter(None, [init])])
    decoding = parse_decode(decode)

    from mishear.cli.recordings import GivenAudio
    from mishear.verdicts.results import read_result

    replayed = read_result(Path(recipe)) if recipe.lower().endswith(".json") else {}
    span, language = span or replayed.get("span_s"), language or replayed.get("language")
    recording = GivenAudio(audio, span, audio_channel)

    from mishear.attacks.replay import spec_from
    from mishear.attacks.resolve import check_spec
    from mishear.cli.companions import ROLES, Escort
    from mishear.models.loading.load import load_model

    flags = {
        "recipe": recipe,
        "target": target,
        "variant": variant,
        "method": method,
        "goal": goal,
        "penalty": penalty,
        "steps": steps,
        "max_passes": max_passes,
        "min_snr_db": min_snr,
        "min_peak_snr_db": min_peak_snr,
        "rooms": rooms,
        "channel": channel,
        "trials": trials,
        "defences": defences or None,
        "guard": guard,
        "witness": witness,
        "init": init,
        "seed": seed,
    }
    given: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    spec = spec_from(given, trust=trust_code)
    check_spec(spec)
    model = load_model(
        models, revision=revision, language=language, device=device, trust=trust_model
    )
    if replayed.get("model") == model.name:  # Another model keeps its own decoder.
        decoding = replayed.get("decoding", {}) | decoding
    model = with_decoding(model, decoding)
    excerpt = recording.excerpt(model.rate)
    if init and span:
        spec = spec.changed({"init": GivenAudio(init, span).excerpt(model.rate).clip})
    # --trust-model speaks of the models that the user names, not of those in a replayed file.
    trusted = [role for role in ROLES if trust_model and (role in given or trust_code)]
    escort = Escort(
        language, device, trusted, has_defaults=not any(map(is_reference, models or ()))
    )
    prepared = escort.prepare(model, excerpt.clip, spec, files.checkpoint)
    recording.note(model.rate, spec.channel)
    result = files.fill(prepared, excerpt)
    if json:
        print_json(result.to_dict())
    else:
        print_result(result, output)
    raise typer.Exit(exit_status(result))
