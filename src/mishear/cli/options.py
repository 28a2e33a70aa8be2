"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mishear.attacks.spec import MAX_TRIALS
from mishear.models.loading.names import DEFAULT_MODEL

GOALS = "target, contains, untargeted, breaking, silence or module:function."
TRIALS = "Draws of the rooms or channel in the verdict."

Models = Annotated[
    list[str] | None,
    Option(
        "--model",
        metavar="NAME_OR_FOLDER",
        help="Hub name, folder or package.module:factory. Repeat it for several models at once.",
        show_default=DEFAULT_MODEL,
    ),
]
Revision = Annotated[str | None, Option(help="The model's branch, tag or commit on the hub.")]
Language = Annotated[str | None, Option(help="Language of a multilingual model, such as en.")]
TrustModel = Annotated[
    bool, Option("--trust-model", help="Allow a model whose files run code when loaded.")
]
TrustCode = Annotated[
    bool,
    Option("--trust-code", help="Import any package.module:function that a stored file names."),
]
Decode = Annotated[
    list[str] | None,
    Option(
        "--decode",
        metavar="KEY=VALUE",
        help="A setting of the deployed decoder, such as num_beams=5. May be repeated.",
    ),
]
Device = Annotated[
    str | None,
    Option(help="torch's device, such as cpu or cuda:1.", show_default="CUDA if present"),
]
Seed = Annotated[int, Option(help="Seed of every random draw.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, Option("--force", help="Replace existing output.")]
Rooms = Annotated[
    str | None,
    Option(
        "--rooms",
        metavar="ROOMS",
        help="simulated, neural, a folder of measured responses, or a room profile (TOML).",
    ),
]
Devices = Annotated[
    Path | None, Option(metavar="FOLDER", help="Measured device responses, after the room.")
]
NoiseSnr = Annotated[
    float | None, Option(metavar="DB", help="Speech over noise in rooms.", show_default="30")
]
Channel = Annotated[
    str | None,
    Option("--channel", metavar="NAME", help="delay, codec, telephone or package.module:function."),
]
Witness = Annotated[
    str | None,
    Option(
        "--witness",
        metavar="MODEL",
        help="Another recogniser, which says whether the sentence is kept; auto or none.",
    ),
]
Guard = Annotated[
    str | None,
    Option(
        "--guard",
        metavar="MODEL",
        help="A recogniser that the search must leave reading the original sentence; auto or none.",
    ),
]
AudioChannel = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Read this channel of the audio.", show_default="their mix"),
]
Span = Annotated[
    tuple[float, float] | None,
    Option("--span", metavar="START END", help="Work on these seconds of the recording alone."),
]
Target = Annotated[str | None, Option(metavar="TEXT", help="The sentence the model is to write.")]
Trials = Annotated[int, Option(min=1, max=MAX_TRIALS, help=TRIALS)]
Defences = Annotated[
    list[str] | None,
    Option("--defence", metavar="NAME", help="A defence in front of the model. May be repeated."),
]
Deployed = Annotated[
    str | None,
    Option(
        "--deployed",
        metavar="MODEL",
        help="Your pipeline, as module:function or a CTranslate2 folder. --model gives gradients.",
    ),
]
Detector = Annotated[
    str | None,
    Option(
        "--detector",
        metavar="NAME",
        help="entropy, a defence's name, or module:function. A flagged example is no success.",
    ),
]
FalseAlarms = Annotated[
    str | None,
    Option(
        "--false-alarms",
        metavar="SHARE",
        help="Of ordinary clips that the detector may flag.",
        show_default="5%",
    ),
]
DetectorThreshold = Annotated[
    float | None, Option(metavar="SCORE", help="The detector's own, in place of --false-alarms.")
]
