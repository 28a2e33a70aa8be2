"""Attacking one clip, or many."""

import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from mishear.attacks.loop.search import Assignment, Callbacks
from mishear.attacks.loop.step import search_together
from mishear.attacks.prepare import PreparedAttack, bind
from mishear.attacks.problem import Progress, Proposal
from mishear.attacks.resolve import resolve
from mishear.attacks.spec import Spec
from mishear.errors import InputError
from mishear.inputs.audio import AudioLike
from mishear.models.base import Recogniser, Transcriber
from mishear.verdicts.results import Result


def attack(
    model: Transcriber | None,
    audio: AudioLike,
    target: str | None = None,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[Progress], None] | None = None,
    should_stop: Callable[[], bool] | None = None,
    trust_code: bool = False,
    **settings: Any,
) -> Result:
    """Change `audio` so that `model` writes `target`, and judge the result.

    `audio` is a path, an `Audio` or a pair (samples, rate). The other keywords are the keys of a
    spec, which docs/python.md lists: `variant`, `method`, `max_passes`, `channel` and so on.
    The search's state is saved to `checkpoint` as it goes, and resumed from there if it is of the
    same attack. Once `should_stop()` is true, the best example so far is judged and returned.
    `trust_code` imports any module:function that a result given as `recipe` names.
    """
    spec = Spec.parse({"target": target, **settings}, "the attack")
    with _gradients_allowed():
        prepared = bind(resolve(spec, model, trust=trust_code), audio)
        saved = None if checkpoint is None else prepared.checkpoint(checkpoint)
        return _in_whole(prepared, run_alone(prepared, Callbacks(saved, progress, should_stop)))


def _with_spec_keywords(signature: inspect.Signature) -> inspect.Signature:
    """So that help() and editors list the settings, although only `Spec` declares them."""
    *named, _ = signature.parameters.values()
    keywords = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=default)
        for key, default in Spec()
        if key not in signature.parameters
    ]
    return signature.replace(parameters=[*named, *keywords])


attack.__signature__ = _with_spec_keywords(inspect.signature(attack))  # type: ignore[attr-defined]


def attack_many(
    model: Recogniser,
    clips: Sequence[AudioLike],
    targets: str | Sequence[str] | None = None,
    *,
    batch_size: int = 32,
    progress: Callable[[int, Progress], None] | None = None,
    **options: Any,
) -> list[Result]:
    """Attack clips of any lengths, `batch_size` at a time; each result holds for its clip alone.

    `targets` is one sentence for all, or one for each. `progress` is given the clip's index too.
    `options` are those of `attack`, except `checkpoint`. Whatever is raised once the searches have
    begun, Ctrl-C too, has `results`: a list with None for each clip that was not finished.
    """
    each = [targets] * len(clips) if targets is None or isinstance(targets, str) else targets
    if len(each) != len(clips):
        raise InputError(f"there are {len(clips)} clips and {len(each)} targets")
    if "checkpoint" in options:
        raise InputError("clips cannot share a checkpoint: to resume many attacks, run a plan")
    should_stop, trust = options.pop("should_stop", None), options.pop("trust_code", False)
    spec = Spec.parse({**options, "target": next(iter(each), None)}, "the attack")
    results: list[Any] = [None] * len(clips)
    if not results:
        return results
    with _gradients_allowed():
        resolved = resolve(spec, model, trust=trust)
        attacks = [
            (
                bind(resolved, clip, target=resolved.spec.target if target is None else target),
                Callbacks(None, progress and partial(progress, index), should_stop),
            )
            for index, (clip, target) in enumerate(zip(clips, each, strict=True))
        ]
        try:
            for index, result in run_together(attacks, batch_size):
                results[index] = _in_whole(attacks[index][0], result)
        except BaseException as error:
            error.results = results  # type: ignore[attr-defined]
            done = len(results) - results.count(None)
            error.add_note(f"{done} of {len(results)} attacks had finished: see its `results`.")
            raise
    return results


@contextmanager
def _gradients_allowed() -> Iterator[None]:
    """Also where the caller has turned them off."""
    try:
        with torch.inference_mode(False):
            yield
    except RuntimeError as error:
        if "inference tensor" not in str(error).lower():
            raise
        raise InputError(
            "the model was made under torch.inference_mode(), so it gives no gradient: "
            "make it outside that block"
        ) from error


def _in_whole(prepared: PreparedAttack, result: Result) -> Result:
    """With the rest of the recording around a span."""
    if prepared.window is None:
        return result
    return replace(result, audio=prepared.window.with_clip(result.audio).read(slice(None)))


def run_alone(prepared: PreparedAttack, callbacks: Callbacks) -> Result:
    return next(run_together([(prepared, callbacks)], 1))[1]


def run_together(
    attacks: Sequence[tuple[PreparedAttack, Callbacks]], batch_size: int
) -> Iterator[tuple[int, Result]]:
    """Yield each attack's index and result as it ends."""
    if batch_size < 1:
        raise InputError(f"the batch size must be 1 or more, not {batch_size}")
    searches = {}
    for index, (prepared, callbacks) in enumerate(attacks):
        problem = prepared.problem
        if prepared.method.stepper:
            searches[index] = Assignment(problem, prepared.method, callbacks)
        else:
            yield index, prepared.judged(Proposal(problem.original + problem.start))
    for index, proposal in search_together(searches.items(), batch_size):
        yield index, attacks[index][0].judged(proposal)
