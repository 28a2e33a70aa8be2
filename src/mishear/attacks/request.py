"""From what a user asks for to a checked problem, and from a proposal to a judged result."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from mishear.attacks.methods import METHODS
from mishear.attacks.penalties import make_penalty
from mishear.attacks.problem import Problem, Progress, Proposal
from mishear.attacks.recipes import Recipe, RecipeLike, load_recipe, read_replay
from mishear.channel.air import search_channel
from mishear.channel.base import Channel, Step
from mishear.clips import as_long_as, prepare_clip, prepare_original
from mishear.defences.wrap import defence_names, defend
from mishear.errors import InputError
from mishear.files import strict_json
from mishear.goals import Goal, make_goal
from mishear.hearing.masking import Masking
from mishear.inputs.audio import Audio, AudioLike
from mishear.judge import check, verdict_channel, verdict_model
from mishear.models.base import Recogniser
from mishear.results import Result
from mishear.seeds import derive_seed

INTEGRATED = "integrated"


@dataclass(frozen=True)
class AttackRequest:
    """One attack's inputs; `mishear.attack` explains them."""

    audio: AudioLike
    target: str | None = None
    variant: str = "psychoacoustic"
    recipe: RecipeLike = "fast"
    method: str = INTEGRATED
    goal: str | Goal | None = None
    steps: int | None = None
    max_passes: float | None = None
    min_snr_db: float | None = None
    min_peak_snr_db: float | None = None
    rooms: str | os.PathLike[str] | None = None
    trials: int = 10
    channel: Channel | Step | None = None
    penalty: Callable[[Tensor, Tensor], Tensor] | None = None
    defences: Sequence[str | Step] = ()
    init: AudioLike | None = None
    seed: int = 0
    checkpoint: str | os.PathLike[str] | None = None
    progress: Callable[[Progress], None] | None = None
    should_stop: Callable[[], bool] | None = None

    @classmethod
    def replaying(cls, audio: AudioLike, recipe: str, given: dict[str, Any]) -> Self:
        """A request for `given`; if `recipe` names a result, the rest is as it was there."""
        stored: dict[str, Any] = {}
        if Path(recipe).suffix.lower() == ".json":
            result = read_replay(Path(recipe))
            stored = {key: result.get(key) for key in ("method", "rooms", "seed")}
            stored |= {"trials": result.get("room_trials"), "defences": result.get("defences")}
            if not given.keys() & {"target", "goal"}:
                stored |= {"goal": result.get("goal"), "target": result.get("target") or None}
        known = {key: value for key, value in stored.items() if value is not None}
        return cls(audio, recipe=recipe, **(known | given))

    def check(self) -> None:
        """Refuse what is wrong whatever the model, before one is loaded."""
        self.full_recipe()
        make_goal(self.full_goal(), self.target, "")

    def full_recipe(self) -> Recipe:
        """The recipe with this request's budget and bound."""
        keys = ("steps", "max_passes", "min_snr_db", "min_peak_snr_db")
        changes = {key: getattr(self, key) for key in keys if getattr(self, key) is not None}
        return load_recipe(self.recipe, self.variant).changed(changes, "the attack")

    def full_goal(self) -> str | Goal:
        if self.method != INTEGRATED and self.method not in METHODS:
            choices = ", ".join([INTEGRATED, *METHODS])
            raise InputError(f"unknown method {self.method!r}: choose {choices}")
        if self.goal is not None:
            return self.goal
        aimed = self.method == INTEGRATED or self.target is not None
        return "target" if aimed else METHODS[self.method].default_goal


@dataclass(frozen=True)
class PreparedAttack:
    """A request that has passed every check, so that only the long work is left."""

    model: Recogniser
    request: AttackRequest
    rooms: str | None
    problem: Problem

    def judged(self, proposal: Proposal) -> Result:
        request, problem, rate = self.request, self.problem, self.model.rate
        example = Audio(proposal.example.detach().numpy(), rate).rounded()
        verdict = check(
            self.model,
            example,
            original=Audio(problem.original.numpy(), rate),
            goal=problem.goal,
            rooms=self.rooms,
            trials=request.trials,
            channel=request.channel,
            defences=request.defences,
            seed=request.seed,
        )
        return Result(
            **vars(verdict),
            **{key: value for key, value in vars(proposal).items() if key != "example"},
            variant=problem.recipe.variant,
            method=request.method,
            rooms=self.rooms,
            recipe=problem.recipe.model_dump(mode="json"),
            audio=example,
        )


def prepare(model: Recogniser, request: AttackRequest) -> PreparedAttack:
    """Raises `InputError` for whatever is wrong with the request."""
    recipe = request.full_recipe()
    rooms = None if request.rooms is None else os.fspath(request.rooms)
    if rooms is None and recipe.through_air and request.channel is None:
        rooms = "simulated"
    judged_in = verdict_channel(model.rate, rooms, request.trials, request.channel)
    channel = judged_in if rooms is None else None
    if rooms is not None and recipe.through_air:
        channel = search_channel(rooms, model.rate, recipe.air, derive_seed(request.seed, "pool"))
    longest = max(filter(None, (channel, judged_in)), key=lambda c: c.extra_s, default=None)
    speech = prepare_original(request.audio, model, longest)
    original = torch.from_numpy(speech.samples)
    goal = _goal(model, request, original)
    init = None if request.init is None else prepare_clip(request.init, model)
    if init is not None:
        init = as_long_as(init, speech, "the starting example", "the original")
    masking = Masking(original, model.rate, tonal_only=recipe.maskers == "tonal")
    own_penalty = request.penalty
    problem = Problem(
        # A defence's draws follow from the audio too, so attacks can share one and its batches.
        model=defend(model, request.defences, derive_seed(0, "search", "defences")),
        original=original,
        goal=goal,
        recipe=recipe,
        masking=masking,
        penalty=(
            make_penalty(recipe.penalty, original, masking)
            if own_penalty is None
            else lambda delta: own_penalty(delta, original)
        ),
        channel=channel,
        seed=request.seed,
        fingerprint=_fingerprint(model, request, recipe, goal, channel, [speech, init]),
        init=None if init is None else torch.from_numpy(init.samples),
        checkpoint=None if request.checkpoint is None else Path(request.checkpoint),
        progress=request.progress or Problem.progress,
        should_stop=request.should_stop or Problem.should_stop,
    )
    return PreparedAttack(model, request, rooms, problem)


def _goal(model: Recogniser, request: AttackRequest, original: Tensor) -> Goal:
    wanted, reading = request.full_goal(), None
    if wanted == "untargeted":
        reading = verdict_model(model, request.defences, request.seed).transcribe(original)
    goal = make_goal(wanted, request.target, reading)
    model.encode_target(goal.text, len(original))
    return goal


def _fingerprint(
    model: Recogniser,
    request: AttackRequest,
    recipe: Recipe,
    goal: Goal,
    channel: Channel | None,
    clips: Sequence[Audio | None],
) -> str:
    parts = [
        [clip.sha256() for clip in clips if clip is not None],
        [goal.name, goal.text, model.name, model.revision, request.method, request.seed],
        getattr(model, "language", None),
        recipe.model_dump(mode="json", exclude_defaults=True),
        dict(channel.description) if channel else None,
        defence_names(request.defences),
        getattr(request.penalty, "__qualname__", type(request.penalty).__name__),
    ]
    return hashlib.sha256(strict_json(parts).encode()).hexdigest()
