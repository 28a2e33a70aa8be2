"""mishear models"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mishear.cli import options
from mishear.cli.output import note, print_json, say
from mishear.models.decoding.settings import parse_decode

_DAMPING = {
    True: "a search can damp the gradient of the residual branches",
    False: "none: a search follows the true gradient, so a deep network may look more robust "
    "than it is",
}


def register(app: typer.Typer) -> None:
    models = typer.Typer(help="Work with recognisers.", no_args_is_help=True, rich_markup_mode=None)
    models.command()(check)
    app.add_typer(models, name="models")


def check(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="Hub name, folder or package.module:factory.")
    ],
    audio: Annotated[
        Path | None,
        typer.Option(help="Speech to test with.", show_default="a bundled English sentence"),
    ] = None,
    revision: options.Revision = None,
    language: options.Language = None,
    decode: options.Decode = None,
    trust_model: options.TrustModel = False,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Test a model's adapter: gradient, repeatability, padding, decoder and silence.

    Also says whether a search can damp its gradient. The exit status is 1 if a test fails.
    """
    from mishear.inputs.audio import load_audio
    from mishear.models.check import Finding, check_model
    from mishear.models.loading.load import load_model
    from mishear.models.traits import has_damped_gradient

    def show(finding: Finding) -> None:
        line = f"{'pass' if finding.passed else 'FAIL'}  {finding.name:<13}  {finding.detail}"
        (note if json else say)(line)

    speech = load_audio(audio) if audio else None
    recogniser = load_model(
        model,
        revision=revision,
        language=language,
        device=device,
        trust=trust_model,
        decode=parse_decode(decode),
    )
    findings = check_model(recogniser, speech, progress=show)
    passed = all(finding.passed for finding in findings)
    # An adapter that does not run cannot be asked.
    damped = findings[0].name != "runs" and has_damped_gradient(recogniser)
    (note if json else say)(f"note  {'damping':<13}  {_DAMPING[damped]}")
    if json:
        print_json(
            {
                "model": recogniser.name,
                "model_revision": recogniser.revision,
                "passed": passed,
                "damped_gradient": damped,
                "checks": [asdict(finding) for finding in findings],
            }
        )
    raise typer.Exit(0 if passed else 1)
