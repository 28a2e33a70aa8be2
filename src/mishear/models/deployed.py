"""The user's own pipeline, which need only transcribe, with a model that gives its gradients."""

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.inputs.parts import PartFailure, import_object, is_reference, part_name, running_part
from mishear.models import traits
from mishear.models.base import FORWARD_PASSES, Reading, Recogniser, SearchOptions, SearchView
from mishear.models.decoding.settings import decode_keys, with_decoding
from mishear.models.decoding.view import DecodingView
from mishear.models.loading.load import load_model, load_transcriber
from mishear.models.sample_speech import sample_speech
from mishear.models.words import anchored, by_word
from mishear.seeds import stream
from mishear.storage.digests import content_digest
from mishear.text import normalise

_USUAL_RATE = 16_000
_MOST_CUT_S = 0.3
_NEEDS_A_MODEL = (
    "{} only transcribes, and this search needs gradients: name the model inside it with --model, "
    "or choose a method that needs none, such as kenansville"
)


class Deployed:
    """Searched through `model`, if there is one. All that it reads is the pipeline's."""

    def __init__(self, model: Recogniser | None, pipeline: Any) -> None:
        self.model, self.pipeline, self.deployed = model, pipeline, traits.name(pipeline)
        self.rate: int = pipeline.rate
        if model is not None and model.rate != self.rate:
            raise InputError(
                f"{self.deployed} takes {self.rate} Hz and {model.name} {model.rate} Hz: give the "
                "pipeline audio at the model's rate, and let it resample"
            )
        named = pipeline if model is None else model
        self.name, self.revision = traits.name(named), traits.revision(named)
        self.family, self.damped = traits.family(named), traits.has_damped_gradient(model)
        self.language, self.device = getattr(named, "language", None), traits.device(pipeline)
        limits = filter(None, map(traits.max_samples, (model, pipeline)))
        self.max_samples = min(limits, default=None)
        self.transcribe_passes = model.transcribe_passes if model else FORWARD_PASSES
        self.decode_keys = tuple(dict.fromkeys(decode_keys(pipeline) + decode_keys(model)))
        hashes = [traits.weights_sha256(each) for each in (model, pipeline) if each is not None]
        self.weights_sha256 = content_digest(hashes)

    @property
    def decoding(self) -> dict[str, Any]:
        return traits.decoding(self.model) | traits.decoding(self.pipeline)

    def with_decoding(self, settings: Mapping[str, Any]) -> Self:
        """Each of the two takes the settings that it has."""

        def changed(each: Any) -> Any:
            return with_decoding(each, {k: settings[k] for k in decode_keys(each) if k in settings})

        return type(self)(changed(self.model), changed(self.pipeline))

    def encode_target(self, text: str, samples: int) -> Any:
        return self.model.encode_target(text, samples) if self.model else None

    def transcribe(self, clip: Tensor) -> str:
        with running_part(f"the pipeline {self.deployed}"):
            text = self.pipeline.transcribe(clip.detach().clone())
        if not isinstance(text, str):
            kind = type(text).__name__
            raise PartFailure(f"the pipeline {self.deployed} must return text, not {kind}")
        return normalise(text)

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        """The pipeline is asked at every step, so a search settles at its edge, not the model's."""
        if self.model is None:
            raise InputError(_NEEDS_A_MODEL.format(self.deployed))
        view = self.model.search_views(options)[0]
        if speech_spans := getattr(self.pipeline, "speech_spans", None):
            return [DecodingView(_CutView(view, speech_spans), self)]
        return [DecodingView(each, self) for each in (view, _CutView(view, self._random_span))]

    def _random_span(self, clip: Tensor) -> list[tuple[int, int]]:
        """For a pipeline that may cut its input where we cannot see it."""
        draws = stream(0, "cuts", hashlib.sha256(clip.numpy().tobytes()).hexdigest())
        most = min(round(_MOST_CUT_S * self.rate), len(clip) // 8)
        start, end = torch.randint(most + 1, (2,), generator=draws).tolist()
        return [(start, len(clip) - end)]


@dataclass(frozen=True)
class _CutView:
    """Reads only what a voice filter lets through."""

    view: SearchView
    spans: Callable[[Tensor], Sequence[tuple[int, int]]]
    batch_samples = 0

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        reading = self.view([self._cut(clip) for clip in clips], targets)
        # The target may not fit into what is left.
        return reading if reading.losses.isfinite().all() else self.view(clips, targets)

    def passes(self, samples: int) -> float:
        return self.view.passes(samples)

    def by_word(self) -> SearchView | None:
        words = by_word(self.view)
        return words and replace(self, view=words)

    def anchored(self, target: Any, clean: Tensor) -> Any:
        return anchored(self.view, target, self._cut(clean))

    def _cut(self, clip: Tensor) -> Tensor:
        with running_part("the pipeline's speech_spans"):
            parts = [clip[start:stop] for start, stop in self.spans(clip.detach().clone())]
        return torch.cat(parts) if sum(map(len, parts)) else clip


class _Function:
    def __init__(self, function: Callable[[Tensor], str], name: str, rate: int) -> None:
        self.transcribe, self.name, self.rate = function, name, getattr(function, "rate", rate)
        self.weights_sha256 = content_digest(function)


def deploy(model: Any, source: Any, **loading: Any) -> Deployed:
    """`source` is a function from a clip to text, or whatever `load_transcriber` takes."""
    model = None if model is None else load_model(model)
    if model is not None:
        loading["language"] = loading.get("language") or traits.language(model)
    found = import_object(source) if is_reference(source) else source
    if _takes_a_clip(found):
        pipeline: Any = _Function(found, part_name(source), model.rate if model else _USUAL_RATE)
    else:
        pipeline = load_transcriber(source, **loading)
    # How the pipeline prepares its input, in the model's own settings.
    alike = getattr(pipeline, "searched_with", {})
    deployed = Deployed(
        with_decoding(model, {k: alike[k] for k in decode_keys(model) if k in alike}), pipeline
    )
    deployed.transcribe(
        sample_speech(deployed.rate)[: deployed.max_samples]
    )  # A faulty one fails now.
    return deployed


def check_searchable(model: object, *, needs_views: bool) -> None:
    if needs_views and isinstance(model, Deployed) and model.model is None:
        raise InputError(_NEEDS_A_MODEL.format(model.deployed))


def _takes_a_clip(thing: object) -> bool:
    """A factory takes nothing."""
    if not callable(thing) or isinstance(thing, type) or hasattr(thing, "transcribe"):
        return False
    if hasattr(thing, "feature_extractor"):  # One of transformers' pipelines.
        return False
    parameters = inspect.signature(thing).parameters.values()
    return any(
        each.default is each.empty and each.kind < each.VAR_POSITIONAL for each in parameters
    )
