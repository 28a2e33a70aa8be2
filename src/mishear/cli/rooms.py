"""mishear rooms: sample, compare, fit and train."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mishear.cli.options import Force, Json, Rooms, Seed
from mishear.cli.output import note, print_json, say
from mishear.errors import InputError
from mishear.storage.files import check_not_an_input, check_writable, write_atomically

if TYPE_CHECKING:
    from mishear.channel.rooms.geometry import RoomRange

_RATE = 16_000
_SAMPLE_NAMES = "room-[0-9][0-9][0-9][0-9][0-9].wav"
_TEST_ROOMS = 200

Measured = Annotated[
    Path, Argument(metavar="FOLDER", help="Measured responses: a folder, a list or a SOFA file.")
]
T60 = Annotated[
    tuple[float, float] | None,
    Option("--t60", metavar="LOW HIGH", help="Range of T60, in seconds."),
]


def register(app: typer.Typer) -> None:
    rooms = typer.Typer(help="Work with rooms.", no_args_is_help=True, rich_markup_mode=None)
    for command in (sample, compare, fit, train):
        rooms.command()(command)
    app.add_typer(rooms, name="rooms")


def sample(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Folder to write.")],
    count: Annotated[int, Option("--count", "-n", min=1, max=99_999, help="How many.")] = 10,
    rooms: Rooms = "simulated",
    t60: T60 = None,
    recipe: Annotated[
        str | None, Option(help="Draw from this recipe's ranges.", show_default="the judge's")
    ] = None,
    rate: Annotated[int, Option(min=8000, max=96_000, help="Sample rate, in Hz.")] = _RATE,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write impulse responses, and a manifest.csv that describes them."""
    from mishear.channel.rooms.generated import GeneratedRooms
    from mishear.channel.rooms.geometry import RoomRange
    from mishear.channel.rooms.measured import MeasuredRooms
    from mishear.channel.rooms.sources import open_rooms
    from mishear.channel.sampling import response_wav, sample_responses
    from mishear.experiments.tables import csv_text
    from mishear.seeds import stream

    rooms = rooms or "simulated"
    source = open_rooms(rooms, rate, _ranges(RoomRange(), recipe, t60))
    if (t60 or recipe) and not isinstance(source, GeneratedRooms):
        raise InputError(f"--t60 and --recipe steer generators; {rooms} has its own T60")
    if isinstance(source, MeasuredRooms):
        _check_apart(output, Path(rooms))
    _prepare_folder(output, force, rooms)
    rows = []
    for number, (response, row) in enumerate(sample_responses(source, count, stream(seed)), 1):
        name = f"room-{number:05d}.wav"
        write_atomically(output / name, response_wav(response, rate))
        rows.append({"audio": name, **row})
    manifest = output / "manifest.csv"
    write_atomically(manifest, csv_text(rows))
    if as_json:
        print_json({"responses": count, "manifest": str(manifest), "rooms": source.describe()})
    else:
        say(f"Responses: {count} in {output}", f"Manifest:  {manifest}")


def compare(
    measured: Measured,
    rooms: Annotated[
        list[str] | None,
        Option(metavar="ROOMS", help="May be repeated.", show_default="simulated, neural"),
    ] = None,
    recipe: Annotated[str, Option(help="The recipe whose search ranges are shown.")] = "fast",
    count: Annotated[
        int, Option("--count", "-n", min=2, max=10_000, help="Responses from each source.")
    ] = 300,
    plot: Annotated[
        Path | None, Option("--plot", "-o", metavar="FILE.png", help="Draw the comparison too.")
    ] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Set generated rooms, the judge's and the search's, against measured ones."""
    from mishear.channel.compare import compare as compare_rooms
    from mishear.channel.rooms.generated import GeneratedRooms
    from mishear.channel.rooms.geometry import RoomRange
    from mishear.channel.rooms.measured import load_measured
    from mishear.channel.rooms.sources import open_rooms
    from mishear.report.plots import image_bytes
    from mishear.report.rooms import comparison_figure, comparison_table
    from mishear.seeds import stream

    if plot:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"the plot's name must end in .png, .svg or .pdf, unlike {plot}")
        check_writable(plot, force=force)
    responses, searched = load_measured(measured, _RATE), _ranges(RoomRange(), recipe, None)
    sources = {}
    for name in rooms or ("simulated", "neural"):
        sources[name] = open_rooms(name, _RATE)
        if isinstance(sources[name], GeneratedRooms):
            sources[f"{name} (search)"] = open_rooms(name, _RATE, searched)
    note(f"Measuring {count} responses from each of: {', '.join(sources)}")
    comparison = compare_rooms(responses, sources, count, stream(seed))
    if plot:
        image = image_bytes(comparison_figure(comparison), plot.suffix[1:].lower(), dpi=130)
        write_atomically(plot, image)
    if as_json:
        print_json(comparison.to_dict())
    else:
        table = comparison_table(comparison)
        say(*table.text().split("\n"), "", table.caption)


def fit(
    measured: Measured,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.toml", help="Save the profile; else it is printed."),
    ] = None,
    noise_snr: Annotated[
        float | None, Option(metavar="DB", help="How far the room's noise is under the speech.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make a room profile, for --rooms, from responses measured in one room."""
    from mishear.channel.rooms.measured import load_measured
    from mishear.channel.rooms.profile import MAX_T60_SPREAD, fit_profile

    if output:
        _check_output(output, ".toml", force)
    profile = fit_profile(load_measured(measured, _RATE).responses, _RATE, noise_snr)
    if profile.t60_spread == MAX_T60_SPREAD:
        note("T60 differs widely among these responses: a profile describes a single room.")
    if output:
        profile.save(output)
        note(f"Saved {output}")
    if as_json:
        print_json({**profile.model_dump(), "t60_s": profile.t60_s})
    else:
        print(profile.toml(), end="")


def train(
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.safetensors", help="Weights to write.")
    ],
    count: Annotated[
        int, Option("--count", "-n", min=10, max=1_000_000, help="Rooms to learn from.")
    ] = 4000,
    steps: Annotated[int, Option(min=1, help="Steps of the optimiser.")] = 4000,
    t60: T60 = None,
    recipe: Annotated[str | None, Option(help="Learn this recipe's ranges too.")] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train a room network on pyroomacoustics, for --rooms FILE.safetensors."""
    from mishear.channel.rooms.training import TRAINING_RANGE, accuracy, covering, train_network
    from mishear.cli.run_output import progress_bar
    from mishear.experiments.progress import RunProgress
    from mishear.seeds import stream

    _check_output(output, ".safetensors", force)
    ranges = covering(_ranges(TRAINING_RANGE, recipe, t60))
    with progress_bar() as show:
        draws = stream(seed, "train")
        network = train_network(ranges, count, steps, draws, lambda *now: show(RunProgress(*now)))
    write_atomically(output, network.to_bytes(ranges))
    found = accuracy(network, ranges, min(_TEST_ROOMS, count), stream(seed, "test"))
    if as_json:
        print_json({"weights": str(output), **asdict(found)})
    else:
        say(f"Weights: {output}")
        print(
            f"Median error in {found.rooms} unseen rooms: T60 {found.t60_error:.1%}, "
            f"direct-to-reverberant ratio {found.drr_error_db:.1f} dB"
        )


def _ranges(
    default: "RoomRange", recipe: str | None, t60: tuple[float, float] | None
) -> "RoomRange":
    from mishear.attacks.recipes import load_recipe

    ranges = load_recipe(recipe, "combined").air if recipe else default
    return ranges.changed({"t60_s": t60}, "--t60") if t60 else ranges


def _check_output(path: Path, suffix: str, force: bool) -> None:
    if path.suffix.lower() != suffix:
        raise InputError(f"--rooms knows this file by its ending: name it {path.stem}{suffix}")
    check_writable(path, force=force)


def _check_apart(folder: Path, source: Path) -> None:
    holder = (source if source.is_dir() else source.parent).resolve()
    if holder == folder.resolve() or (source.is_dir() and holder in folder.resolve().parents):
        raise InputError(f"{folder} is among the input: write the sample to another folder")


def _prepare_folder(folder: Path, force: bool, source: str) -> None:
    """Make the folder. An earlier sample goes whole, as --rooms would read what was left of it."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = list(folder.glob(_SAMPLE_NAMES))
    for path in (folder / "manifest.csv", *earlier):
        check_not_an_input(path, [source])
        check_writable(path, force=force)
    for path in earlier:
        path.unlink()
