"""From a spec to a checked problem, and from a search's proposal to a judged result."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from mishear.attacks import resolve
from mishear.attacks.bounds import Bounds
from mishear.attacks.companions import load_guard
from mishear.attacks.loop.checkpoint import Checkpoint
from mishear.attacks.losses.guard import Guard, post_guard
from mishear.attacks.losses.penalties import Penalty, make_penalty, own_penalty
from mishear.attacks.methods import find_method
from mishear.attacks.problem import Method, Problem, Proposal
from mishear.attacks.recipes import Recipe
from mishear.attacks.replay import check_replayed
from mishear.attacks.spec import Spec
from mishear.channel.air import search_channel
from mishear.channel.base import Channel
from mishear.defences.wrap import defence_names, defend
from mishear.errors import InputError
from mishear.hearing.masking import Masking
from mishear.inputs.audio import Audio, AudioLike
from mishear.inputs.parts import is_own, own_function
from mishear.models.base import Recogniser
from mishear.seeds import derive_seed
from mishear.storage.files import strict_json
from mishear.storage.identity import model_identity
from mishear.verdicts.clips import as_long_as, prepare_clip, prepare_original
from mishear.verdicts.goals import Goal, make_goal
from mishear.verdicts.judge import check, verdict_channel, verdict_model
from mishear.verdicts.results import Result
from mishear.verdicts.witness import Witness, call_witness


@dataclass(frozen=True)
class PreparedAttack:
    """An attack that has passed every check, so that only the long work is left."""

    model: Recogniser
    """Without its defences, for the judge."""
    spec: Spec
    method: Method
    problem: Problem
    original: Audio
    init: Audio | None
    witness: Witness | None
    parts: dict[str, dict[str, str]]
    """The user's own, hashed before the search could change what they hold."""

    def checkpoint(self, path: str | os.PathLike[str]) -> Checkpoint | None:
        """None for a method that cannot be resumed."""
        if not (self.method.resumes and self.method.stepper):
            return None
        identity = resolve.spec_identity(
            self.spec, self._models, self.original.sha256(), judged=False
        )
        return Checkpoint(
            Path(path), identity, resolve.search_version(self.spec), _fingerprint(self)
        )

    def judged(self, proposal: Proposal) -> Result:
        spec, recipe = self.spec, self.problem.recipe
        example = Audio(proposal.example.detach().numpy(), self.model.rate).rounded()
        verdict = check(
            self.model,
            example,
            original=self.original,
            goal=self.problem.goal,
            rooms=resolve.verdict_rooms(spec, recipe),
            trials=spec.trials,
            channel=spec.channel,
            defences=spec.defences,
            witness=self.witness,
            seed=spec.seed,
        )
        return Result(
            **vars(verdict),
            **{key: value for key, value in vars(proposal).items() if key != "example"},
            variant=recipe.variant,
            method=resolve.method_name(spec),
            rooms=resolve.verdict_rooms(spec, recipe),
            recipe=recipe.model_dump(mode="json"),
            guard=_guard_name(spec, self.problem.guard),
            parts=self.parts,
            init_sha256=self.init.sha256() if self.init else None,
            identity=resolve.spec_identity(spec, self._models, self.original.sha256()),
            search_version=resolve.search_version(spec),
            audio=example,
        )

    @cached_property
    def _models(self) -> dict[str, str | None]:
        companions = {"guard": self.problem.guard, "witness": self.witness}
        models = {"model": self.model} | {r: c.model for r, c in companions.items() if c}
        return {role: model_identity(model) for role, model in models.items()}


def prepare(model: Recogniser, audio: AudioLike, spec: Spec) -> PreparedAttack:
    """Raises `InputError` for whatever is wrong with the attack."""
    check_replayed(spec)
    recipe, method = resolve.full_recipe(spec), find_method(spec.method)
    if method.fills_bound and recipe.min_snr_db is None and recipe.min_peak_snr_db is None:
        raise InputError("this method fills a bound, and the recipe has none: give --min-snr")
    parts = resolve.own_parts(spec)
    channel, judged_in = _channels(spec, recipe, model.rate)
    longest = max(filter(None, (channel, judged_in)), key=lambda c: c.extra_s, default=None)
    speech = prepare_original(audio, model, longest)
    original, init = torch.from_numpy(speech.samples), _init(model, spec, speech)
    masking = Masking(original, model.rate, tonal_only=recipe.maskers == "tonal")
    guard = load_guard(spec.guard, model)
    witness = call_witness(spec.witness, model, guard)
    if witness:
        prepare_clip(speech, witness.model)
    problem = Problem(
        # A defence's draws follow from the audio too, so attacks can share one and its batches.
        model=defend(model, spec.defences, derive_seed(0, "search", "defences")),
        original=original,
        start=torch.from_numpy((init or speech).samples) - original,
        goal=_goal(model, spec, original),
        recipe=recipe,
        bounds=Bounds(original, recipe.min_snr_db, recipe.min_peak_snr_db),
        masking=masking,
        penalty=_penalty(spec, recipe, original, masking),
        channel=channel,
        guard=_guard(guard, spec, method, speech, channel),
        seed=spec.seed,
    )
    if channel and resolve.is_fast(recipe, method):
        problem = replace(problem, enough_share=recipe.room_success, also_dry=True)
    if method.penalty:
        problem = replace(problem, penalty=method.penalty(problem))
    return PreparedAttack(model, spec, method, problem, speech, init, witness, parts)


def _channels(spec: Spec, recipe: Recipe, rate: int) -> tuple[Channel | None, Channel | None]:
    """The search's and the verdict's."""
    rooms = resolve.verdict_rooms(spec, recipe)
    judged_in = verdict_channel(rate, rooms, spec.trials, spec.channel)
    if rooms is None:
        return judged_in, judged_in
    if not recipe.through_air:
        return None, judged_in
    return search_channel(rooms, rate, recipe.air, derive_seed(spec.seed, "pool")), judged_in


def _init(model: Recogniser, spec: Spec, speech: Audio) -> Audio | None:
    if spec.method == "given" and spec.init is None:
        raise InputError("the method 'given' judges an example made elsewhere: give it as --init")
    if spec.init is None or spec.method == "none":
        return None
    return as_long_as(
        prepare_clip(spec.init, model), speech, "the starting example", "the original"
    )


def _goal(model: Recogniser, spec: Spec, original: Tensor) -> Goal:
    wanted, reading = resolve.full_goal(spec), None
    if callable(wanted) or (isinstance(wanted, str) and wanted not in ("target", "silence")):
        reading = verdict_model(model, spec.defences, spec.seed).transcribe(original)
    goal = make_goal(wanted, spec.target, reading)
    model.encode_target(goal.text, len(original))
    return goal


def _penalty(spec: Spec, recipe: Recipe, original: Tensor, masking: Masking) -> Penalty:
    if is_own(spec.penalty):
        return own_penalty(own_function(spec.penalty), original, masking)
    return make_penalty(recipe.penalty, original, masking)


def _guard(
    guard: Recogniser | None, spec: Spec, method: Method, speech: Audio, channel: Channel | None
) -> Guard | None:
    if guard is None or method.stepper is None:
        return None
    prepare_clip(speech, guard, channel)  # It has a longest input of its own.
    samples = torch.from_numpy(speech.samples)
    return post_guard(guard, samples, speech.rate, gives_way=spec.guard_gives_way)


def _guard_name(spec: Spec, guard: Guard | None) -> str | None:
    if guard is None:
        return None
    return spec.guard if isinstance(spec.guard, str) else guard.model.name


def _fingerprint(attack: PreparedAttack) -> str:
    """How a checkpoint of format 1 names this attack."""
    model, spec, problem = attack.model, attack.spec, attack.problem
    channel = problem.channel and dict(problem.channel.description)
    clips: Sequence[Audio | None] = (attack.original, attack.init)
    named = [problem.goal.name, problem.goal.text, model.name, model.revision]
    facts = [
        [clip.sha256() for clip in clips if clip is not None],
        [*named, resolve.method_name(spec), spec.seed],
        getattr(model, "language", None),
        problem.recipe.model_dump(mode="json", exclude_defaults=True),
        {"name": "custom"} if channel and "sha256" in channel else channel,
        defence_names(spec.defences),
        getattr(spec.penalty, "__qualname__", type(spec.penalty).__name__),
    ]
    if problem.guard:
        facts.append("guard")  # Format 1 had none, so it never matches.
    return hashlib.sha256(strict_json(facts).encode()).hexdigest()
