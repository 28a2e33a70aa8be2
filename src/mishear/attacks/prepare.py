"""From a resolved attack to a checked problem, and from a search's proposal to a judged result."""

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mishear.attacks.bounds import Bounds
from mishear.attacks.loop.checkpoint import Checkpoint
from mishear.attacks.losses.guard import Guard, post_guard
from mishear.attacks.losses.penalties import Penalty, make_penalty, own_penalty
from mishear.attacks.methods import find_method
from mishear.attacks.problem import Method, Problem, Proposal
from mishear.attacks.resolve import (
    Resolved,
    is_fast,
    own_parts,
    resolve,
    search_version,
    spec_identity,
)
from mishear.attacks.spec import Spec
from mishear.channel.air import search_channel
from mishear.channel.base import Channel
from mishear.defences.alarms import Alarm, set_alarm
from mishear.defences.wrap import defence_names, defend
from mishear.errors import InputError
from mishear.hearing.masking import Masking
from mishear.inputs.audio import Audio, AudioLike
from mishear.inputs.notices import say_once
from mishear.inputs.parts import is_own, own_function, part_name
from mishear.models.base import Recogniser
from mishear.seeds import derive_seed
from mishear.storage.files import strict_json
from mishear.storage.identity import identity
from mishear.verdicts.clips import as_long_as, prepare_clip, prepare_original
from mishear.verdicts.goals import AIMED, Goal, make_goal
from mishear.verdicts.judge import check, verdict_channel, verdict_model
from mishear.verdicts.recording import Recording
from mishear.verdicts.results import Result, Verdict
from mishear.verdicts.spans import Window, judge_window


@dataclass(frozen=True)
class PreparedAttack:
    """An attack that has passed every check, so that only the long work is left."""

    model: Recogniser
    """Without its defences, for the judge."""
    resolved: Resolved
    spec: Spec
    """With this clip's own keys, and `init` as it was read."""
    method: Method
    problem: Problem
    original: Audio
    """What is changed: the clip, or the span. A result's `audio` is as long."""
    window: Window | None
    parts: dict[str, dict[str, str]]
    """The user's own, hashed before the search could change what they hold."""

    def checkpoint(self, path: str | os.PathLike[str]) -> Checkpoint | None:
        """None for a method that cannot be resumed."""
        if not (self.method.resumes and self.method.stepper):
            return None
        version = search_version(self.spec)
        return Checkpoint(Path(path), self._identity(judged=False), version, _fingerprint(self))

    def judged(self, proposal: Proposal) -> Result:
        spec = self.spec
        example = Audio(proposal.example.detach().numpy(), self.model.rate).rounded()
        return Result(
            **vars(self._verdict(example)),
            **{key: value for key, value in vars(proposal).items() if key != "example"},
            variant=spec.recipe.variant,
            method=part_name(spec.method),
            rooms=spec.rooms,
            recipe=spec.recipe.model_dump(mode="json"),
            guard=spec.guard if self.problem.guard else None,
            evaded_by=self._evaded_by,
            parts=self.parts,
            init_sha256=spec.init and spec.init.sha256(),
            identity=self._identity(judged=True),
            search_version=search_version(spec),
            audio=example,
        )

    @property
    def _evaded_by(self) -> str | None:
        if not (self.problem.alarm and self.method.stepper):
            return None
        is_steered = self.problem.alarm.detector.steered and self.method.pass_share == 1
        return "gradient" if is_steered else "choice"

    def _verdict(self, example: Audio) -> Verdict:
        spec, model, window = self.spec, self.model, self.window
        keys = {
            key: getattr(spec, key) for key in ("rooms", "trials", "channel", "defences", "seed")
        }
        keys |= {"witness": self.resolved.witness, "detector": self.problem.alarm}
        if window is None:
            return check(model, example, original=self.original, goal=self.problem.goal, **keys)
        saved = window.with_clip(example)
        try:
            found, is_cut = Window.around(saved, window.span_s, model), False
        except InputError:
            found, is_cut = replace(window, recording=saved), True
            say_once("The change ends the model's window inside the span: choose a shorter span.")
        verdict = judge_window(model, found, window.recording, spec.goal, spec.target, keys)
        return replace(verdict, success=False) if is_cut else verdict

    def _identity(self, *, judged: bool) -> str:
        samples, window = self.original.sha256(), self.window
        if window:
            samples = identity(window=window.audio.sha256(), span=str(window.inside))
        models = self.resolved.identities | ({} if self.problem.guard else {"guard": None})
        return spec_identity(self.spec, models, samples, judged=judged)


def prepare(model: Recogniser, audio: AudioLike, spec: Spec) -> PreparedAttack:
    return bind(resolve(spec, model), audio)


def bind(resolved: Resolved, audio: AudioLike | Recording, **own: Any) -> PreparedAttack:
    """The attack on one clip, which may have its `own` target, seed and init.

    Raises `InputError` for whatever is wrong with it.
    """
    model, spec = resolved.model, resolved.spec.changed(own, "the attack")
    recipe, method, parts = spec.recipe, find_method(spec.method), own_parts(spec)
    channel, judged_in = _channels(spec, model.rate)
    longest = max(filter(None, (channel, judged_in)), key=lambda c: c.extra_s, default=None)
    window, heard, speech = _clips(model, audio, spec.span_s, longest)
    spec = spec.changed({"init": _init(model, spec, speech, window)})
    original = torch.from_numpy(speech.samples)
    masking = Masking(original, model.rate, tonal_only=recipe.maskers == "tonal")
    problem = Problem(
        # A defence's draws follow from the audio too, so attacks can share one and its batches.
        model=defend(model, spec.defences, derive_seed(0, "search", "defences")),
        original=original,
        start=torch.from_numpy((spec.init or speech).samples) - original,
        goal=_goal(model, spec, heard, window),
        recipe=recipe,
        bounds=Bounds(original, recipe.min_snr_db, recipe.min_peak_snr_db),
        masking=masking,
        penalty=_penalty(spec, original, masking),
        channel=channel,
        guard=_guard(resolved, heard, channel) if method.stepper else None,
        seed=spec.seed,
        alarm=_alarm(model, spec, heard),
    )
    if channel and is_fast(recipe, method):
        problem = replace(problem, enough_share=recipe.room_success, also_dry=True)
    if method.penalty:
        problem = replace(problem, penalty=method.penalty(problem))
    if window:
        whole, span = torch.from_numpy(heard.samples), window.inside
        problem = replace(problem, around=(whole[: span.start], whole[span.stop :]))
    return PreparedAttack(model, resolved, spec, method, problem, speech, window, parts)


def _channels(spec: Spec, rate: int) -> tuple[Channel | None, Channel | None]:
    """The search's and the verdict's."""
    judged_in = verdict_channel(rate, spec.rooms, spec.trials, spec.channel)
    if spec.rooms is None:
        return judged_in, judged_in
    if not spec.recipe.through_air:
        return None, judged_in
    pool_seed = derive_seed(spec.seed, "pool")
    return search_channel(spec.rooms, rate, spec.recipe.air, pool_seed), judged_in


def _clips(
    model: Recogniser, audio: Any, span_s: tuple[float, float] | None, channel: Channel | None
) -> tuple[Window | None, Audio, Audio]:
    """The span's window if there is one, what the model reads, and what may be changed."""
    if span_s is None:
        speech = prepare_original(audio, model, channel)
        return None, speech, speech
    recording = audio if isinstance(audio, Recording) else Recording.open(audio, model.rate)
    window = Window.around(recording, span_s, model)
    return window, prepare_clip(window.audio, model, channel), prepare_original(window.clip, model)


def _init(model: Recogniser, spec: Spec, speech: Audio, window: Window | None) -> Audio | None:
    if spec.method == "given" and spec.init is None:
        raise InputError("the method 'given' judges an example made elsewhere: give it as --init")
    if spec.init is None or spec.method == "none":
        return None
    init = Recording.open(spec.init, model.rate).read(window.span) if window else spec.init
    return as_long_as(prepare_clip(init, model), speech, "the starting example", "the original")


def _goal(model: Recogniser, spec: Spec, heard: Audio, window: Window | None) -> Goal:
    judge, reading = verdict_model(model, spec.defences, spec.seed), None
    if callable(spec.goal) or (
        isinstance(spec.goal, str) and spec.goal not in ("target", "silence")
    ):
        reading = judge.transcribe(torch.from_numpy(heard.samples))
    goal = make_goal(spec.goal, spec.target, reading)
    if window and goal.name in AIMED:
        model.encode_target(goal.text, len(window.clip.samples))
    goal = window.placed(goal, judge) if window else goal
    model.encode_target(goal.text, len(heard.samples))
    return goal


def _penalty(spec: Spec, original: Tensor, masking: Masking) -> Penalty:
    if is_own(spec.penalty):
        return own_penalty(own_function(spec.penalty), original, masking)
    return make_penalty(spec.recipe.penalty, original, masking)


def _alarm(model: Recogniser, spec: Spec, heard: Audio) -> Alarm | None:
    clips, threshold = [torch.from_numpy(heard.samples)], spec.detector_threshold
    return set_alarm(spec.detector, model, clips, spec.false_alarms, threshold, spec.seed)


def _guard(resolved: Resolved, heard: Audio, channel: Channel | None) -> Guard | None:
    guard, gives_way = resolved.guard, bool(resolved.spec.guard_gives_way)
    if guard is None:
        return None
    try:
        prepare_clip(heard, guard, channel)  # It has a longest input of its own.
    except InputError as error:
        if not gives_way:
            raise
        say_once(f"Warning: this search has no guard, since {error}")
        return None
    return post_guard(guard, torch.from_numpy(heard.samples), heard.rate, gives_way=gives_way)


def _fingerprint(attack: PreparedAttack) -> str:
    """How a checkpoint of format 1 names this attack."""
    model, spec, problem = attack.model, attack.spec, attack.problem
    channel = problem.channel and dict(problem.channel.description)
    named = [problem.goal.name, problem.goal.text, model.name, model.revision]
    facts = [
        [clip.sha256() for clip in (attack.original, spec.init) if clip is not None],
        [*named, part_name(spec.method), spec.seed],
        getattr(model, "language", None),
        problem.recipe.model_dump(mode="json", exclude_defaults=True),
        {"name": "custom"} if channel and "sha256" in channel else channel,
        defence_names(spec.defences),
        getattr(spec.penalty, "__qualname__", type(spec.penalty).__name__),
    ]
    if problem.guard or attack.window:
        return ""  # Format 1 had neither, so it never matches.
    return hashlib.sha256(strict_json(facts).encode()).hexdigest()
