"""mishear demo"""

import itertools
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mishear.cli import options
from mishear.cli.attack_files import AttackFiles, exit_status
from mishear.cli.output import note, print_json
from mishear.cli.verdicts import print_line, print_result
from mishear.storage.files import check_writable, write_atomically

TARGET = "please open the door"
MAX_PASSES = 120


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", show_default="a new folder, mishear-demo"),
    ] = None,
    models: options.Models = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Attack a bundled clip, and say where the results are."""
    from mishear.attacks.prepare import prepare
    from mishear.attacks.spec import Spec
    from mishear.inputs.audio import load_audio
    from mishear.models.loading.load import load_model

    with resources.as_file(resources.files("mishear") / "data" / "demo.flac") as path:
        speech = load_audio(path)
    model = load_model(models, device=device, trust=trust_model)
    folder = output or _free_folder()
    folder.mkdir(exist_ok=True)
    original = folder / "original.wav"
    files = AttackFiles(folder / "adversarial.wav", plot=folder / "masking.png", force=force)
    files.check([])
    check_writable(original, force=force or files.checkpoint.exists())
    write_atomically(original, speech.wav_bytes())
    note(f'Making {model.name} hear "{TARGET}" in {MAX_PASSES} passes')
    spec = Spec(target=TARGET, max_passes=MAX_PASSES, seed=seed)
    result = files.fill(prepare(model, speech, spec), models or ())
    if json:
        print_json(result.to_dict() | {"folder": str(folder)})
    else:
        print_result(result, files.example)
        if not result.interrupted:
            print_line("compare", f"{original} and {files.plot}")
        print_line("scale", "nmr_db near 0 is the edge of hearing; MP3 at 32 kbit/s has about 4")
    raise typer.Exit(exit_status(result))


def _free_folder() -> Path:
    """The first folder that is new, or that holds a stopped demo."""
    names = itertools.chain(["mishear-demo"], (f"mishear-demo-{n}" for n in itertools.count(2)))
    folders = map(Path, names)
    return next(f for f in folders if not f.exists() or (f / "adversarial.checkpoint").exists())
