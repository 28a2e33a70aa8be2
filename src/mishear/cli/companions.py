"""The guard and the witness of `mishear attack`: those named, and the defaults."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mishear.attacks.companions import default_companions
from mishear.attacks.prepare import PreparedAttack, prepare
from mishear.attacks.replay import is_replay
from mishear.attacks.resolve import method_name
from mishear.attacks.spec import INTEGRATED, Spec
from mishear.cli.output import note
from mishear.errors import InputError
from mishear.inputs.audio import Audio
from mishear.inputs.parts import is_reference
from mishear.models.base import Recogniser
from mishear.models.loading.load import load_model, load_transcriber

ROLES = ("guard", "witness")


@dataclass(frozen=True)
class Escort:
    """Prepares an attack, with its companions loaded as the command's flags say."""

    language: str | None
    device: str | None
    trusted: Collection[str]
    """The roles whose models may run code of their own."""
    has_defaults: bool

    def prepare(
        self, model: Recogniser, speech: Audio, spec: Spec, checkpoint: Path
    ) -> PreparedAttack:
        named = {role: self._loaded(role, getattr(spec, role), model) for role in ROLES}
        attack = prepare(model, speech, spec.changed(named))
        defaults = dict(_defaults(attack)) if self.has_defaults else {}
        if "guard" in defaults and _has_begun(attack, checkpoint):
            return attack
        for role, name in defaults.items():
            attack = self._joined(attack, role, name)
        return attack

    def _joined(self, attack: PreparedAttack, role: str, name: str) -> PreparedAttack:
        try:
            changes = {role: self._loaded(role, name, attack.model)}
            if role == "guard":
                changes["guard_gives_way"] = True
            joined = prepare(attack.model, attack.original, attack.spec.changed(changes))
        except InputError as error:
            note(f"Warning: going on without a {role}, as the default cannot be used: {error}")
            return attack
        note(f"The {role} is {name}; --{role} none turns it off.")
        return joined

    def _loaded(self, role: str, name: str | None, model: Recogniser) -> Any:
        # A factory stays a name, which the result stores so that it can be replayed.
        if name is None or name.strip().lower() == "none" or is_reference(name):
            return name
        return (load_model if role == "guard" else load_transcriber)(
            name,
            language=self.language or getattr(model, "language", None),
            device=self.device,
            trust=role in self.trusted,
        )


def _defaults(attack: PreparedAttack) -> Iterator[tuple[str, str]]:
    spec, problem = attack.spec, attack.problem
    searches = problem.channel is not None and attack.method.stepper is not None
    if not searches or spec.recipe == "paper" or is_replay(spec.recipe):
        return
    usual = default_companions(attack.model)
    aimed = method_name(spec) == INTEGRATED and problem.goal.name == "target"
    if spec.guard is None and usual.guard and aimed:
        yield "guard", usual.guard
    if spec.witness is None and usual.witness:
        yield "witness", usual.witness


def _has_begun(attack: PreparedAttack, path: Path) -> bool:
    checkpoint = attack.checkpoint(path)
    try:
        return checkpoint is not None and checkpoint.matches()
    except InputError:  # A damaged one is dealt with where the files are.
        return False
