"""mishear simulate"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mishear.cli import options
from mishear.cli.output import print_json, say
from mishear.errors import InputError
from mishear.storage.files import (
    check_not_an_input,
    check_wav_name,
    check_writable,
    write_atomically,
)

_USUAL_RATE = 16_000


def register(app: typer.Typer) -> None:
    app.command()(simulate)


def simulate(
    audio: Annotated[Path, Argument(help="A recording or an example.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.wav", help="What arrives.")],
    rooms: options.Rooms = None,
    channel: options.Channel = None,
    devices: options.Devices = None,
    noise_snr: options.NoiseSnr = None,
    defences: options.Defences = None,
    trial: Annotated[int, Option(min=1, help="Which of the verdict's trials to write.")] = 1,
    span: options.Span = None,
    audio_channel: options.AudioChannel = None,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="NAME_OR_FOLDER", help="For its rate.", show_default="16 kHz"),
    ] = None,
    revision: options.Revision = None,
    trust_model: options.TrustModel = False,
    seed: options.Seed = 0,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Write what the model would get through rooms, a channel or defences, to listen to."""
    if not (rooms or channel or defences):
        raise InputError("there is nothing to simulate: give --rooms, --channel or --defence")
    check_wav_name(output)
    check_not_an_input(output, [audio, rooms, devices, *(models or ())])
    check_writable(output, force=force)

    from mishear.cli.recordings import GivenAudio
    from mishear.defences.wrap import defence_names
    from mishear.inputs.audio import within_full_scale
    from mishear.models.loading.load import load_transcriber
    from mishear.verdicts import judge

    given, rate = GivenAudio(audio, span, audio_channel), _USUAL_RATE
    if models:
        rate = load_transcriber(models, revision=revision, device="cpu", trust=trust_model).rate
    path = judge.verdict_channel(rate, rooms, 1, channel, devices, noise_snr)
    heard = judge.as_heard(given.clip(rate), rate, path, defences or (), seed, trial - 1)
    given.note(rate, channel)
    write_atomically(output, within_full_scale(heard, str(output)).wav_bytes())
    if json:
        settings = {"channel": path and dict(path.description), "trial": trial, "seed": seed}
        defended = defence_names(defences or ())
        print_json({"output": str(output), "rate": rate, "defences": defended, **settings})
    else:
        say(f"Wrote {output}: {heard.duration_s:.2f} s at {rate} Hz")
