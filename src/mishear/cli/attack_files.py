"""The files of one attack, settled before the work starts, and the run that fills them."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mishear.cli.output import note
from mishear.cli.traces import is_trace_of, tracing
from mishear.cli.watch import stop_on_interrupt, watching
from mishear.errors import InputError
from mishear.storage.files import (
    check_not_an_input,
    check_wav_name,
    check_writable,
    strict_json,
    write_atomically,
)

if TYPE_CHECKING:
    from mishear.attacks.loop.checkpoint import Checkpoint
    from mishear.attacks.prepare import PreparedAttack
    from mishear.attacks.spec import Spec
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

    def check(self, inputs: Sequence[Path]) -> None:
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

    def fill(self, attack: "PreparedAttack") -> "Result":
        """Run or resume the attack, and save its result even after Ctrl-C."""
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
        write_atomically(self.example, b"".join(attack.window.with_clip(result.audio).wav_chunks()))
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


def files_read(spec: "Spec", models: Sequence[str]) -> list[Path]:
    """Those of a settled spec's rooms, devices, noise, models and own parts."""
    from mishear.attacks.spec import OWN_ROLES
    from mishear.inputs.parts import is_reference
    from mishear.storage.identity import members

    names = [spec.rooms, *spec.recipe.paths.values(), *models, spec.guard, spec.witness]
    names += [*(getattr(spec, role) for role in OWN_ROLES), *spec.defences]
    modules = [sys.modules.get(name.partition(":")[0]) for name in names if is_reference(name)]
    names += [getattr(module, "__file__", None) for module in modules]
    paths = [Path(name).expanduser() for name in names if name]
    return [file for path in paths if path.exists() for file in members(path).values()]


def exit_status(result: "Result") -> int:
    return 130 if result.interrupted else int(not result.success)
