"""mishear check, and mishear transcribe"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mishear.cli import options
from mishear.cli.output import print_json, printable
from mishear.cli.verdicts import print_line
from mishear.errors import InputError
from mishear.models.decoding.settings import parse_decode


def register(app: typer.Typer) -> None:
    app.command()(check)
    app.command()(transcribe)


def check(
    audio: Annotated[Path, Argument(help="The example; any tool may have made it.")],
    target: options.Target = None,
    original: Annotated[
        Path | None, Option(metavar="AUDIO", help="The recording it began as, for audibility.")
    ] = None,
    goal: Annotated[str, Option(help=options.GOALS)] = "target",
    rooms: options.Rooms = None,
    channel: options.Channel = None,
    trials: options.Trials = 10,
    devices: options.Devices = None,
    noise_snr: options.NoiseSnr = None,
    survives: Annotated[
        bool, Option("--survives", help="Also try a delay, codecs, a telephone and rooms.")
    ] = False,
    defences: options.Defences = None,
    detector: options.Detector = None,
    false_alarms: options.FalseAlarms = None,
    detector_threshold: options.DetectorThreshold = None,
    witness: options.Witness = None,
    span: options.Span = None,
    audio_channel: options.AudioChannel = None,
    models: options.Models = None,
    revision: options.Revision = None,
    language: options.Language = None,
    decode: options.Decode = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Judge a file. Exits with 1 if the model does not write the target."""
    from mishear.cli.recordings import GivenAudio

    given = [GivenAudio(path, span, audio_channel) for path in filter(None, (audio, original))]

    from mishear.models.loading.load import load_transcriber
    from mishear.verdicts import judge
    from mishear.verdicts.goals import make_goal
    from mishear.verdicts.spans import check_span
    from mishear.verdicts.summary import verdict_lines
    from mishear.verdicts.witness import call_witness

    make_goal(goal, target, None if original is None else "")  # Refuse before loading the model.
    loading: dict[str, Any] = {"language": language, "device": device, "trust": trust_model}
    model = load_transcriber(models, revision=revision, decode=parse_decode(decode), **loading)
    judged: Any = partial(check_span, span_s=span) if span else judge.check
    verdict = judged(
        model,
        given[0].read(model.rate),
        target=target,
        original=given[1].read(model.rate) if original else None,
        goal=goal,
        rooms=rooms,
        channel=channel,
        trials=trials,
        devices=devices,
        noise_snr_db=noise_snr,
        survives=survives,
        defences=defences or (),
        witness=call_witness(witness, model, **loading),
        detector=detector,
        false_alarms=false_alarms,
        detector_threshold=detector_threshold,
        seed=seed,
    )
    for each in given:
        each.note(model.rate, channel)
    if json:
        print_json(verdict.to_dict())
    else:
        for line in verdict_lines(verdict):
            print_line(*line)
    raise typer.Exit(int(not verdict.success))


def transcribe(
    audio: Annotated[list[Path], Argument(help="One or more recordings.")],
    audio_channel: options.AudioChannel = None,
    models: options.Models = None,
    revision: options.Revision = None,
    language: options.Language = None,
    decode: options.Decode = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Print what the model reads from recordings of any length."""
    from mishear.cli.recordings import note_conversion, sample_of

    samples = [sample_of(path, audio_channel) for path in audio]

    from mishear.models import traits
    from mishear.models.loading.load import load_transcriber
    from mishear.verdicts.windows import transcribe_recording

    loading: dict[str, Any] = {"language": language, "device": device, "trust": trust_model}
    model = load_transcriber(models, revision=revision, decode=parse_decode(decode), **loading)
    readings = []
    for path, sample in zip(audio, samples, strict=True):
        try:
            transcript = transcribe_recording(model, path, audio_channel)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        note_conversion(path, sample, model.rate)
        readings.append({"audio": str(path), "transcript": transcript})
        if not json:
            cells = [transcript] if len(audio) == 1 else [path, transcript]
            print(*map(printable, cells), sep="\t", flush=True)
    if json:
        named = {"model": traits.name(model), "model_revision": traits.revision(model)}
        print_json({**named, "decoding": traits.decoding(model), "results": readings})
