"""What is played: an example's file, and what its result says it should be read as."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from mishear.errors import InputError
from mishear.inputs.notices import shown
from mishear.inputs.parts import is_reference
from mishear.inputs.settings import Settings
from mishear.storage.files import check_format, read_json
from mishear.storage.trust import require_trust
from mishear.verdicts.goals import AIMED, Goal, make_goal
from mishear.verdicts.results import RESULT_FORMAT


class Origin(Settings):
    """The keys of a stored result that a play needs."""

    model_config = ConfigDict(extra="ignore")

    goal: str = "target"
    target: str | None = None
    original_transcript: str | None = None
    input_sha256: str | None = None
    variant: str | None = None
    defences: tuple[str, ...] = ()
    model: str | None = None
    model_revision: str | None = None
    language: str | None = None
    decoding: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    span_s: tuple[float, float] | None = None
    parts: dict[str, dict[str, Any]] = {}  # noqa: RUF012


@dataclass(frozen=True)
class Judging:
    """What the user puts in the place of a result's own keys."""

    target: str | None = None
    goal: str | None = None
    defences: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    decode: Mapping[str, Any] = field(default_factory=dict)
    trust_code: bool = False
    trust_model: bool = False


@dataclass(frozen=True)
class Example:
    name: str
    path: Path
    goal: Goal
    origin: Origin
    """With the user's defences and decoder's settings in the place of the stored ones."""

    @classmethod
    def from_file(cls, path: Path, judging: Judging) -> "Example":
        """An audio file, with the result that lies beside it."""
        if not path.is_file():
            raise InputError(f"there is no audio file or run folder {path}")
        beside = path.with_suffix(".json")
        result = read_json(beside) if beside.is_file() else {}
        if "format" in result:  # Otherwise the file is another tool's.
            check_format(result["format"], RESULT_FORMAT, beside)
        elif judging.target is None and judging.goal is None:
            raise InputError(f"{path} has no result {beside.name} beside it: give --target")
        else:
            result = {}
        return cls.from_result(shown(path.stem), path, result, judging)

    @classmethod
    def from_result(
        cls, name: str, path: Path, result: Mapping[str, Any], judging: Judging
    ) -> "Example":
        source = f"the result of {path}"
        origin = Origin.parse(result, source)
        stored_goal = str(origin.parts.get("goal", {}).get("name", origin.goal))
        asked_goal = judging.goal or (None if judging.target is None else "target")
        used = {
            "goal": None if asked_goal else stored_goal,
            "defences": None if judging.defences else origin.defences,
            "model": None if judging.models or judging.trust_model else origin.model,
        }
        require_trust(used, source, trust=judging.trust_code)
        kind, target = asked_goal or stored_goal, judging.target
        if target is None and (kind in AIMED or is_reference(kind)):
            target = origin.target
        # Another model keeps its own decoder.
        same_model = " + ".join(judging.models) in ("", origin.model)
        changes = {
            "defences": judging.defences or origin.defences,
            "decoding": {**(origin.decoding if same_model else {}), **judging.decode},
        }
        goal = make_goal(kind, target, origin.original_transcript)
        return cls(name, path, goal, origin.model_copy(update=changes))
