"""Whatever else transformers' speech pipeline can run. It has no gradients: it judges."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any, Self

from torch import Tensor

from mishear.errors import InputError, first_line
from mishear.models.decoding.generation import GENERATE_SETTINGS, effective, recorded
from mishear.models.loading.hub import quiet_transformers
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.network import PretrainedModel
from mishear.models.sample_speech import sample_speech
from mishear.text import normalise


class SpeechPipeline(PretrainedModel):
    """Decodes greedily unless the model's own settings say otherwise, as every family does."""

    def __init__(self, parts: Pretrained, why_only_judge: str) -> None:
        from transformers import AutomaticSpeechRecognitionPipeline

        super().__init__(parts)
        self.why_only_judge = why_only_judge
        if getattr(parts.extractor, "dither", 0):
            parts.extractor.dither = 0.0  # A transcript must be repeatable.
        with quiet_transformers():
            self._pipeline = AutomaticSpeechRecognitionPipeline(
                *self.stock_parts, device=self.device
            )
        self._table = GENERATE_SETTINGS if self._pipeline.type == "seq2seq" else {}
        self._stored = getattr(self.stock, "generation_config", None)
        self._settings = effective(self._table, self._stored, {})
        self.decode_keys = tuple(self._table)
        self.transcribe(sample_speech(self.rate))  # It takes some kinds that it cannot run.

    @property
    def decoding(self) -> dict[str, Any]:
        return recorded(self._table, self._settings, self._stored)

    def with_decoding(self, settings: Mapping[str, Any]) -> Self:
        changed = copy.copy(self)
        changed._settings = effective(self._table, None, {**self._settings, **settings})
        return changed

    def transcribe(self, clip: Tensor) -> str:
        given = {key: value for key, value in self._settings.items() if value is not None}
        options = {"generate_kwargs": given | {"do_sample": False}} if self._table else {}
        head = getattr(self.stock, "joint", self.stock)
        try:
            with self.judging(head), quiet_transformers(), warnings.catch_warnings(action="ignore"):
                found: Any = self._pipeline(clip.detach().float().cpu().numpy(), **options)
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError, IndexError) as error:
            raise InputError(
                f"transformers' speech pipeline cannot run {self.name} ({first_line(error)}): wrap "
                "it and give package.module:factory"
            ) from error
        return normalise(found["text"])
