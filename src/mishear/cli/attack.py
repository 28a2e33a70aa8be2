"""mishear attack"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mishear.attacks.spec import Spec
from mishear.cli import options
from mishear.cli.attack_files import AttackFiles, exit_status
from mishear.cli.output import print_json
from mishear.cli.verdicts import print_result
from mishear.models.decoding.settings import parse_decode, with_decoding

_UNSET: tuple[object, ...] = (None, (), [])


def register(app: typer.Typer) -> None:
    app.command()(attack)


def attack(
    context: typer.Context,
    audio: Annotated[Path, Argument(help="The recording to change.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.wav", help="The example.")],
    target: options.Target = None,
    variant: Annotated[
        str | None,
        Option(help="baseline, robust, psychoacoustic or combined.", show_default="psychoacoustic"),
    ] = None,
    recipe: Annotated[
        str, Option(help="fast, paper, FILE.toml, or RESULT.json to replay its settings.")
    ] = Spec().recipe,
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
    min_snr_db: Annotated[
        float | None, Option("--min-snr", metavar="DB", help="The lowest snr_db of the saved file.")
    ] = None,
    min_peak_snr_db: Annotated[
        float | None,
        Option(
            "--min-peak-snr", metavar="DB", help="The lowest snr_peak_db: a bound on each sample."
        ),
    ] = None,
    rooms: options.Rooms = None,
    channel: options.Channel = None,
    trials: Annotated[int | None, Option(help=options.TRIALS, show_default="10")] = None,
    defences: options.Defences = None,
    detector: options.Detector = None,
    false_alarms: options.FalseAlarms = None,
    detector_threshold: options.DetectorThreshold = None,
    guard: options.Guard = None,
    witness: options.Witness = None,
    span_s: options.Span = None,
    audio_channel: options.AudioChannel = None,
    init: Annotated[Path | None, Option(metavar="ADV.wav", help="Start from this example.")] = None,
    trace: Annotated[
        Path | None, Option(metavar="FILE.jsonl", help="Each step's loss, passes and audibility.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="Spectrograms and the masking threshold.")
    ] = None,
    models: options.Models = None,
    deployed: options.Deployed = None,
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
    files.check([audio, init, recipe if Path(recipe).suffix else None])
    decoding = parse_decode(decode)

    from mishear.attacks.companions import load_companion
    from mishear.attacks.prepare import bind
    from mishear.attacks.replay import decoding_as_replayed, is_replay
    from mishear.attacks.resolve import resolve, settle
    from mishear.cli.recordings import GivenAudio
    from mishear.models.deployed import deploy
    from mishear.models.loading.load import load_model
    from mishear.verdicts.results import read_result

    # Flags have the names of the spec's keys. Those that are not given are left to `resolve`.
    given = {k: v for k, v in context.params.items() if k in Spec.model_fields and v not in _UNSET}
    spec = settle(Spec.parse(given, "the attack"), trust=trust_code)
    recording = GivenAudio(audio, spec.span_s, audio_channel)
    if is_replay(recipe):
        language = language or read_result(Path(recipe)).get("language")
    loading: dict[str, Any] = {"language": language, "device": device, "trust": trust_model}
    model: Any = None
    if models or not deployed:
        model = load_model(models, revision=revision, **loading)
    if deployed:
        model = deploy(model, deployed, **loading)
    model = with_decoding(decoding_as_replayed(model, recipe), decoding)
    # --trust-model speaks of the models that the user names, not of those in a replayed file.
    named = [spec.guard, spec.witness] if trust_code else [guard, witness]
    load = partial(load_companion, device=device, trusted=named if trust_model else ())
    prepared = bind(resolve(spec, model, load=load), recording.read(model.rate))
    recording.note(model.rate, spec.channel)
    result = files.fill(prepared, [*(models or ()), *filter(None, [deployed])])
    if json:
        print_json(result.to_dict())
    else:
        print_result(result, output)
    raise typer.Exit(exit_status(result))
