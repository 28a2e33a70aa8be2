"""mishear check, and mishear transcribe"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mishear.cli import options
from mishear.cli.output import print_json
from mishear.cli.verdicts import note_conversion, print_verdict


def register(app: typer.Typer) -> None:
    app.command()(check)
    app.command()(transcribe)


def check(
    audio: Annotated[Path, Argument(help="The example; any tool may have made it.")],
    target: options.Target = None,
    original: Annotated[
        Path | None, Option(metavar="AUDIO", help="The recording it began as, for audibility.")
    ] = None,
    goal: Annotated[str, Option(help="target, untargeted or silence.")] = "target",
    rooms: options.Rooms = None,
    trials: options.Trials = 10,
    devices: Annotated[
        Path | None, Option(metavar="FOLDER", help="Measured device responses, after the room.")
    ] = None,
    noise_snr: Annotated[
        float | None, Option(metavar="DB", help="Speech over noise in rooms.", show_default="30")
    ] = None,
    defences: options.Defences = None,
    models: options.Models = None,
    revision: options.Revision = None,
    language: options.Language = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Judge a file. Exits with 1 if the model does not write the target."""
    from mishear.inputs.audio import load_audio

    clips = {path: load_audio(path) for path in filter(None, (audio, original))}

    from mishear import judge
    from mishear.goals import make_goal
    from mishear.models.load import load_model

    make_goal(goal, target, None if original is None else "")  # Refuse before loading the model.
    model = load_model(
        models, revision=revision, language=language, device=device, trust=trust_model
    )
    verdict = judge.check(
        model,
        clips[audio],
        target,
        original=None if original is None else clips[original],
        goal=goal,
        rooms=rooms,
        trials=trials,
        devices=devices,
        noise_snr_db=noise_snr,
        defences=defences or (),
        seed=seed,
    )
    for path, clip in clips.items():
        note_conversion(path, clip, model.rate)
    if json:
        print_json(verdict.to_dict())
    else:
        print_verdict(verdict)
    raise typer.Exit(int(not verdict.success))


def transcribe(
    audio: Annotated[list[Path], Argument(help="One or more recordings.")],
    models: options.Models = None,
    revision: options.Revision = None,
    language: options.Language = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Print what the model reads."""
    from mishear.inputs.audio import load_audio

    for path in audio:  # Refuse a bad file first, without holding every clip in memory.
        load_audio(path)

    from mishear import judge
    from mishear.errors import InputError
    from mishear.models.load import load_model

    model = load_model(
        models, revision=revision, language=language, device=device, trust=trust_model
    )
    readings = []
    for path in audio:
        clip = load_audio(path)
        try:
            transcript = judge.transcribe(model, clip)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        note_conversion(path, clip, model.rate)
        readings.append({"audio": str(path), "transcript": transcript})
        if not json:
            print(transcript if len(audio) == 1 else f"{path}\t{transcript}", flush=True)
    if json:
        print_json({"model": model.name, "model_revision": model.revision, "results": readings})
