"""The files of one attack, settled before the work starts, and the run that fills them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mishear.cli.output import note
from mishear.cli.watch import stop_on_interrupt, watching
from mishear.errors import InputError
from mishear.files import check_writable

if TYPE_CHECKING:
    from mishear.attacks.checkpoint import Checkpoint
    from mishear.attacks.spec import Spec
    from mishear.inputs.audio import Audio
    from mishear.models.base import Recogniser
    from mishear.results import Result


@dataclass(frozen=True)
class AttackFiles:
    example: Path
    trace: Path | None = None
    plot: Path | None = None
    force: bool = False

    @property
    def checkpoint(self) -> Path:
        return self.example.with_suffix(".checkpoint")

    def settle(self, inputs: Sequence[Path]) -> None:
        """Refuse what can be refused before the model is loaded."""
        if self.example.suffix.lower() != ".wav":
            raise InputError(f"examples are saved as WAV: the name {self.example} must end in .wav")
        paths = [self.example, self.example.with_suffix(".json"), self.checkpoint]
        paths += filter(None, (self.trace, self.plot))
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError("the example, its JSON, the trace and the plot need different names")
        for path in paths:
            if path.exists() and any(
                source.exists() and path.samefile(source) for source in inputs
            ):
                raise InputError(f"{path} is an input of this attack: choose another name")
            check_writable(path, force=self.force or self.checkpoint.exists())

    def fill(self, model: "Recogniser", speech: "Audio", spec: "Spec") -> "Result":
        """Run or resume the attack, and save its result even after Ctrl-C."""
        from mishear.attacks.api import run_alone
        from mishear.attacks.prepare import prepare
        from mishear.attacks.search import Oversight

        attack = prepare(model, speech, spec)
        checkpoint = attack.checkpoint(self.checkpoint)
        resuming = self._resumes(checkpoint)
        with stop_on_interrupt() as stop:
            with watching(self.trace, resuming=resuming) as progress:
                result = run_alone(attack, Oversight(checkpoint, progress, stop.is_set))
            result.save(self.example, force=True)
        if self.plot:
            from mishear.report.spectrograms import plot_example

            plot_example(attack.original, result.audio, self.plot)
        if not result.interrupted:
            self.checkpoint.unlink(missing_ok=True)
        elif self.checkpoint.exists():
            note("Stopped. The best so far is saved; the same command resumes.")
        return result

    def _resumes(self, checkpoint: "Checkpoint | None") -> bool:
        try:
            if checkpoint and checkpoint.matches():
                note(f"Resuming from {self.checkpoint}")
                return True
        except InputError:
            if not self.force:
                raise
        if self.checkpoint.exists() and not self.force:
            raise InputError(
                f"{self.checkpoint} is of another attack (audio, target, model, recipe or seed): "
                "choose another name, or replace it with --force"
            )
        self.checkpoint.unlink(missing_ok=True)
        return False


def exit_status(result: "Result") -> int:
    return 130 if result.interrupted else int(not result.success)
