"""Plans, and the resumable runner. Reading a run folder does not import torch."""

from typing import TYPE_CHECKING

from mishear.lazy import lazy_names

if TYPE_CHECKING:
    from mishear.experiments.plan import Plan
    from mishear.experiments.runner import run_plan
    from mishear.experiments.store import read_run

__all__ = ["Plan", "read_run", "run_plan"]
__getattr__, __dir__ = lazy_names(__name__)
