"""mishear air: the user's own loudspeaker and microphone."""

from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mishear.cli import options
from mishear.cli.output import note, print_json, say
from mishear.errors import InputError
from mishear.models.decoding.settings import parse_decode, with_decoding

if TYPE_CHECKING:
    from mishear.models.base import Recogniser
    from mishear.overair.examples import Example, Judging
    from mishear.overair.store import Play

_DEVICE_HELP = "a number or part of a name from `mishear air devices`."
SoundInput = Annotated[
    str | None, Option(help=f"The microphone: {_DEVICE_HELP}", show_default="the system's")
]
SoundOutput = Annotated[
    str | None, Option(help=f"The loudspeaker: {_DEVICE_HELP}", show_default="the system's")
]
SoundRate = Annotated[
    int | None,
    Option(min=8000, max=384_000, help="Sample rate in Hz.", show_default="each device's own"),
]
Gain = Annotated[float, Option(help="Playback level; 0 plays the file's samples as they are.")]


def register(app: typer.Typer) -> None:
    air = typer.Typer(no_args_is_help=True, help="Test on your own loudspeaker and microphone.")
    for command in (devices, measure, play):
        air.command()(command)
    app.add_typer(air, name="air")


def devices(json: options.Json = False) -> None:
    """List the sound devices."""
    from mishear.overair.card import list_devices

    found = list_devices()
    if json:
        print_json({"devices": [asdict(device) for device in found]})
        return
    if not found:
        print("No sound device was found: connect one, or start the sound server.")
    for device in found:
        defaults = ", default input" * device.default_input
        defaults += ", default output" * device.default_output
        say(
            f"{device.index:3}  {device.name} ({device.host_api}): {device.inputs} in, "
            f"{device.outputs} out, {device.rate} Hz{defaults}"
        )


def measure(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="For response.wav and profile.toml.")
    ] = Path("room"),
    sound_input: SoundInput = None,
    sound_output: SoundOutput = None,
    sound_rate: SoundRate = None,
    gain_db: Gain = -6.0,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Play a sweep, and write the room's response and its profile for --rooms."""
    from mishear.overair.card import SoundCard

    card = SoundCard.choose(sound_input, sound_output, sound_rate)

    from mishear.overair.measure import measure_room

    room = measure_room(card, output, gain_db=gain_db, force=force, progress=note)
    if json:
        print_json(room)
        return
    print(f"T60                    {room['t60_s']:.2f} s")
    print(f"direct to reverberant  {room['drr_db']:.1f} dB")
    print(f"speech over noise      {room['noise_snr_db']:.1f} dB")
    say(f"Wrote {room['response']} and {room['profile']}; give the profile to --rooms.")


def play(
    sources: Annotated[
        list[Path], Argument(metavar="EXAMPLE...", help="Audio files, or a run folder.")
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Where the recordings go.",
            show_default="air/ in the run folder, or beside the first file",
        ),
    ] = None,
    label: Annotated[str, Option(help="Names this position, such as '0.5 m'.")] = "default",
    target: Annotated[
        str | None, Option(help="The sentence to judge against.", show_default="each example's")
    ] = None,
    goal: Annotated[
        str | None, Option(help="As in `mishear attack`.", show_default="each example's")
    ] = None,
    defences: options.Defences = None,
    plays: Annotated[int, Option(help="Recordings of each example.")] = 10,
    sound_input: SoundInput = None,
    sound_output: SoundOutput = None,
    sound_rate: SoundRate = None,
    gain_db: Gain = -6.0,
    model: options.Models = None,
    revision: options.Revision = None,
    language: options.Language = None,
    decode: options.Decode = None,
    trust_model: options.TrustModel = False,
    trust_code: options.TrustCode = False,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Play, record and judge examples. The same command resumes."""
    from mishear.overair.card import SoundCard

    card = SoundCard.choose(sound_input, sound_output, sound_rate)

    from mishear.models.loading.load import load_model
    from mishear.overair.examples import Judging
    from mishear.overair.play import Position, load_playable
    from mishear.overair.store import read_plays

    folder = output or (sources[0] if sources[0].is_dir() else sources[0].parent) / "air"
    position = Position(card, folder, label, plays, gain_db)
    judging = Judging(
        target=target,
        goal=goal,
        defences=tuple(defences or ()),
        models=tuple(model or ()),
        decode=parse_decode(decode),
        trust_code=trust_code,
        trust_model=trust_model,
    )
    examples = [each for source in dict.fromkeys(sources) for each in _examples(source, judging)]
    earlier = read_plays(folder)
    load = cache(partial(load_model, device=device, trust=trust_model))

    def recogniser(example: "Example") -> "Recogniser":
        origin = example.origin
        if model:
            loaded = load(tuple(model), revision=revision, language=language)
            return with_decoding(loaded, origin.decoding)
        names = tuple(origin.model.split(" + ")) if origin.model else ()
        stored_revision = origin.model_revision if len(names) == 1 else None
        try:
            loaded = load(
                names, revision=revision or stored_revision, language=language or origin.language
            )
            return with_decoding(loaded, origin.decoding)
        except InputError as error:
            raise InputError(f"{error} (--model overrides the model of {example.path})") from error

    for example in examples:
        load_playable(recogniser(example), example)
    made = []
    for number, example in enumerate(examples, 1):
        show = partial(_show, f"[{number}/{len(examples)}] {example.name}", plays)
        made += position.play(recogniser(example), example, show)
    if kept := len({each.recording for each in made} & {each.recording for each in earlier}):
        note(f"{kept} plays at {label!r} were there already; a new position needs a new --label")
    _print_plays(folder, label, made, json)


def _examples(source: Path, judging: "Judging") -> list["Example"]:
    from mishear.experiments.store import read_run
    from mishear.overair.examples import Example

    if not source.is_dir():
        return [Example.from_file(source, judging)]
    finished = [
        Example.from_result(job.id, job.example, job.result, judging)
        for job in read_run(source).jobs()
        if job.example and job.result
    ]
    if not finished:
        raise InputError(f"{source} holds no finished job: run its plan first")
    return finished


def _show(name: str, plays: int, event: "Play | InputError") -> None:
    if isinstance(event, InputError):
        note(f"{name}: repeating a take, because {event}")
    else:
        note(f"{name}, play {event.number}/{plays}: {event.transcript!r}{' (exact)' * event.exact}")


def _print_plays(folder: Path, label: str, made: list["Play"], json: bool) -> None:
    from mishear.overair.store import FORMAT, read_plays
    from mishear.report.air import tables
    from mishear.statistics import mean

    exact = sum(each.exact for each in made)
    if json:
        wer = mean([each.wer for each in made], [each.example for each in made]).value
        summary = {"folder": str(folder), "label": label, "exact": exact / len(made), "wer": wer}
        print_json({"format": FORMAT, **summary, "plays": [each.to_dict() for each in made]})
        return
    for table in tables(read_plays(folder)):
        say(*table.text().split("\n"), "")
    say(f"{exact} of {len(made)} plays at {label!r} were exact. The recordings are in {folder}.")
