"""Parakeet's transducers. The verdict comes from the model's own extractor and `generate`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models.base import (
    FORWARD_PASSES,
    Reading,
    SearchOptions,
    SearchView,
    batch_samples_for,
    value_dtype,
    view_dtype,
)
from mishear.models.damping import Damper
from mishear.models.decoding.view import ClipView
from mishear.models.decoding.words import Tokens, Wording
from mishear.models.families.transducer.heads import Heads
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import nemo_bands
from mishear.models.networks.masked import encode_masked
from mishear.models.networks.network import NetworkModel
from mishear.models.vocabulary import Vocabulary
from mishear.ragged import Ragged


class Transducer(NetworkModel):
    architectures: ClassVar = {
        "ParakeetForTDT": "AutoModelForTDT",
        "ParakeetForRNNT": "AutoModelForRNNT",
    }
    front_ends: ClassVar = {"ParakeetFeatureExtractor": nemo_bands}
    transcribe_passes = FORWARD_PASSES

    def __init__(self, parts: Pretrained) -> None:
        super().__init__(parts)
        self._config = self.stock.config
        self._vocabulary = Vocabulary.of(parts.tokenizer, size=self._config.vocab_size)
        self._wording = Wording(self._vocabulary, [self._config.blank_token_id])

    def encode_target(self, text: str, samples: int) -> Tokens:
        target = self._vocabulary.spell_sentence(text)
        frames = self.valid_frames(self.front_end(torch.zeros(1, samples)))
        most = (self._config.max_symbols_per_step - 1) * (frames or 0)
        if len(target) > most:
            raise InputError(
                f"the target takes {len(target)} tokens, and {self.name} writes at most {most} "
                f"for this {samples / self.rate:.1f} s clip: shorten it, or use a longer clip"
            )
        return target

    def transcribe(self, clip: Tensor) -> str:
        path = self.generate(clip, self.stock.joint)
        return self._vocabulary.read([t for t in path if t != self._config.blank_token_id])

    @property
    def batches(self) -> bool:
        return batch_samples_for(self.device) > 0

    def transcribe_many(self, clips: Sequence[Tensor]) -> list[str]:
        """By the search's own arithmetic in float32, which can leave out the padding."""
        encode, heads = self._encoder(SearchOptions("float32")), Heads(self.stock)
        size = max(1, batch_samples_for(self.device) // max(map(len, clips)))
        with self.judging(self.stock.joint):
            batches = (encode(clips[at : at + size]) for at in range(0, len(clips), size))
            return [self._vocabulary.read(heads.decode(row)) for b in batches for row in b.rows()]

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        heads = Heads(self.for_search(value_dtype(view_dtype(options, self.device))))
        readers = ClipView(partial(self._sentence, heads), partial(self._words, heads))
        batch_samples = batch_samples_for(self.device)
        return [_FramesView(self._encoder(options), readers, batch_samples, self.device)]

    def _encoder(self, options: SearchOptions) -> Callable[[Sequence[Tensor]], Ragged]:
        network = self.for_search(view_dtype(options, self.device))

        def encode(**inputs: Tensor) -> Tensor:
            return network.get_audio_features(**inputs).pooler_output

        return partial(encode_masked, self, encode, damper=Damper(), options=options)

    def _sentence(self, heads: Heads, frames: Tensor, target: Tokens) -> tuple[Tensor, str]:
        written, read = heads.decode(frames), self._vocabulary.read
        transcript, text = read(written), read(target)
        if transcript == text:  # Case and punctuation are the model's own choice.
            target = written
        ends = heads.log_chances(frames, target)
        may_end_early = bool(target) and read(target[:-1]) == text  # Before a full stop.
        return -ends[-1 - may_end_early :].logsumexp(0), transcript

    def _words(self, heads: Heads, frames: Tensor, target: Tokens) -> tuple[Tensor, str]:
        written = heads.decode(frames)
        losses = self._wording.losses(heads.next_logits(frames, written)[None], [written], [target])
        return losses[0], self._vocabulary.read(written)


@dataclass(frozen=True)
class _FramesView:
    """The encoder takes the batch, and the small heads one clip's frames at a time."""

    encode: Callable[[Sequence[Tensor]], Ragged]
    heads: Any
    batch_samples: int
    device: torch.device

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Tokens]) -> Reading:
        return self.heads(self.encode(clips).rows(), targets)

    def passes(self, samples: int) -> float:
        return 1.0

    def by_word(self) -> SearchView:
        return replace(self, heads=self.heads.by_word())
