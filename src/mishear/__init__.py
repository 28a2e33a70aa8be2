"""Measure how easily an open speech recogniser is made to mishear.

What `__all__` names is public and keeps working in later releases. Names are imported on first
use, so that the command line starts without torch.
"""

from typing import TYPE_CHECKING

from mishear.lazy import lazy_names

if TYPE_CHECKING:
    from mishear.attacks.api import attack, attack_many
    from mishear.attacks.methods.universal import universal
    from mishear.attacks.problem import Feedback, Problem, Progress
    from mishear.attacks.recipes import Recipe, load_recipe
    from mishear.auditing.run import audit
    from mishear.channel.base import Channel
    from mishear.defences.detectors import detect
    from mishear.errors import InputError
    from mishear.hardening.inner import perturb
    from mishear.hardening.run import harden
    from mishear.inputs.audio import Audio, load_audio
    from mishear.models.base import (
        NumericalFailure,
        Reading,
        Recogniser,
        SearchOptions,
        SearchView,
        Transcriber,
    )
    from mishear.models.check import check_model
    from mishear.models.families.ctc.model import CtcModel
    from mishear.models.loading.load import load_model, load_transcriber
    from mishear.verdicts.goals import Goal
    from mishear.verdicts.judge import check, transcribe
    from mishear.verdicts.results import Result, Verdict, load_result

__all__ = [
    "Audio",
    "Channel",
    "CtcModel",
    "Feedback",
    "Goal",
    "InputError",
    "NumericalFailure",
    "Problem",
    "Progress",
    "Reading",
    "Recipe",
    "Recogniser",
    "Result",
    "SearchOptions",
    "SearchView",
    "Transcriber",
    "Verdict",
    "attack",
    "attack_many",
    "audit",
    "check",
    "check_model",
    "detect",
    "harden",
    "load_audio",
    "load_model",
    "load_recipe",
    "load_result",
    "load_transcriber",
    "perturb",
    "transcribe",
    "universal",
]

__getattr__, __dir__ = lazy_names(__name__)
