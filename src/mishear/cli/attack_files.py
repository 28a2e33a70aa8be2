"""The files of one attack, settled before the work starts, and the run that fills them."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mishear.attacks.spec import BUILT_IN_ROOMS, OWN_ROLES, Spec
from mishear.cli.output import note
from mishear.cli.traces import is_trace_of, tracing
from mishear.cli.watch import stop_on_interrupt, watching
from mishear.errors import InputError
from mishear.inputs.parts import is_reference
from mishear.storage.files import (
    check_not_an_input,
    check_wav_name,
    check_writable,
    sole_writer,
    strict_json,
    write_atomically,
)

if TYPE_CHECKING:
    from mishear.attacks.loop.checkpoint import Checkpoint
    from mishear.attacks.prepare import PreparedAttack
    from mishear.verdicts.results import Result


@dataclass(frozen=True)
class AttackFiles:
    example: Path
    trace: Path | None = None
    plot: Path | None = None
    force: bool = False

    @property
    def checkpoint(self) -> Path:
        return self.example.with_suffix(".checkpoint")

    def check(self, inputs: Sequence[Path | str | None]) -> None:
        """Refuse what can be refused before the model is loaded."""
        check_wav_name(self.example)
        paths = [self.example, self.example.with_suffix(".json"), self.checkpoint]
        paths += filter(None, (self.trace, self.plot))
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError("the example, its JSON, the trace and the plot need different names")
        for path in paths:
            check_not_an_input(path, inputs)
            # A stopped attack leaves all but its plot behind; `fill` sees whose they are.
            left_behind = self.checkpoint.exists() and path != self.plot
            check_writable(path, force=self.force or left_behind)
        if self.plot:
            from mishear.report.spectrograms import check_image_name

            check_image_name(self.plot)

    def fill(self, attack: "PreparedAttack", models: Sequence[str]) -> "Result":
        """Run or resume the attack, and save its result even after Ctrl-C."""
        with sole_writer(self.example):
            # Another command may have written them since the first check, too.
            self.check(_files_read(attack.spec, models))
            return self._filled(attack)

    def _filled(self, attack: "PreparedAttack") -> "Result":
        from mishear.attacks.api import run_alone
        from mishear.attacks.loop.search import Callbacks

        checkpoint = attack.checkpoint(self.checkpoint)
        identity = checkpoint.identity if checkpoint else None
        resuming = self._resumes(checkpoint)
        appending = resuming and self._continues_trace(identity)
        if resuming:
            note(f"Resuming from {self.checkpoint}")
        with stop_on_interrupt() as stop:
            with tracing(self.trace, identity, append=appending) as log, watching(log) as progress:
                result = run_alone(attack, Callbacks(checkpoint, progress, stop.is_set))
            self._save(result, attack)
        if result.interrupted and self.checkpoint.exists():
            note("Stopped. The best so far is saved; the same command resumes.")
            return result
        if self.plot:
            from mishear.report.spectrograms import plot_example

            plot_example(attack.original, result.audio, self.plot)
        self.checkpoint.unlink(missing_ok=True)
        return result

    def _save(self, result: "Result", attack: "PreparedAttack") -> None:
        if attack.window is None:
            result.save(self.example, force=True)
            return
        write_atomically(self.example, attack.window.with_clip(result.audio).wav_chunks())
        write_atomically(self.example.with_suffix(".json"), strict_json(result.to_dict()) + "\n")

    def _resumes(self, checkpoint: "Checkpoint | None") -> bool:
        try:
            if checkpoint and checkpoint.matches():
                return True
        except InputError:
            if not self.force:
                raise
        if self.checkpoint.exists() and not self.force:
            raise InputError(
                f"{self.checkpoint} is of another attack (audio, target, model, recipe, channel, "
                "guard or seed): choose another name, or replace it with --force"
            )
        self.checkpoint.unlink(missing_ok=True)
        return False

    def _continues_trace(self, identity: str | None) -> bool:
        if self.trace is None or is_trace_of(self.trace, identity):
            return True
        check_writable(self.trace, force=self.force)
        return False


def _files_read(spec: Spec, models: Sequence[str]) -> list[str | None]:
    """The rooms, devices, noise and models of a settled spec, and the modules of its own parts."""
    models = [*models, spec.guard, spec.witness]
    parts = [*models, *spec.defences, *(getattr(spec, role) for role in OWN_ROLES)]
    modules = [sys.modules.get(name.partition(":")[0]) for name in parts if is_reference(name)]
    rooms = None if spec.rooms in BUILT_IN_ROOMS else spec.rooms
    sources = (getattr(module, "__file__", None) for module in modules)
    return [rooms, *spec.recipe.paths.values(), *models, *sources]


def exit_status(result: "Result") -> int:
    return 130 if result.interrupted else int(not result.success)
