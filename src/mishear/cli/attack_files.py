"""The files of one attack, settled before the work starts, and the run that fills them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mishear.cli.output import note
from mishear.cli.traces import is_trace_of, tracing
from mishear.cli.watch import stop_on_interrupt, watching
from mishear.errors import InputError
from mishear.storage.files import check_not_an_input, check_wav_name, check_writable

if TYPE_CHECKING:
    from mishear.attacks.loop.checkpoint import Checkpoint
    from mishear.attacks.prepare import PreparedAttack
    from mishear.verdicts.results import Result
    from mishear.verdicts.spans import Excerpt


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

    def fill(self, attack: "PreparedAttack", excerpt: "Excerpt") -> "Result":
        """Run or resume the attack on `excerpt`, and save its result even after Ctrl-C."""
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
                found = run_alone(attack, Callbacks(checkpoint, progress, stop.is_set))
            result = excerpt.in_whole(found)
            result.save(self.example, force=True)
        if result.interrupted and self.checkpoint.exists():
            note("Stopped. The best so far is saved; the same command resumes.")
            return result
        if self.plot:
            from mishear.report.spectrograms import plot_example

            plot_example(attack.original, found.audio, self.plot)
        self.checkpoint.unlink(missing_ok=True)
        return result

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


def exit_status(result: "Result") -> int:
    return 130 if result.interrupted else int(not result.success)
