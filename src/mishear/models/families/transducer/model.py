"""Parakeet's transducers. The verdict comes from the model's own extractor and `generate`."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models.base import (
    FORWARD_PASSES,
    SearchOptions,
    SearchView,
    value_dtype,
    view_dtype,
)
from mishear.models.damping import damp_as_asked
from mishear.models.decoding.view import ClipView
from mishear.models.decoding.words import Tokens, Wording
from mishear.models.families.transducer.heads import Heads
from mishear.models.networks.network import Network, NetworkModel
from mishear.models.vocabulary import Vocabulary


class Transducer(NetworkModel):
    transcribe_passes = FORWARD_PASSES

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._config = network.stock.config
        self._vocabulary = Vocabulary.of(network.tokenizer, size=self._config.vocab_size)
        self._wording = Wording(self._vocabulary, [self._config.blank_token_id])

    def encode_target(self, text: str, samples: int) -> Tokens:
        target = self._vocabulary.spell_sentence(text)
        frames = self._network.valid_frames(self._network.front_end(torch.zeros(1, samples)))
        most = (self._config.max_symbols_per_step - 1) * (frames or 0)
        if len(target) > most:
            raise InputError(
                f"the target takes {len(target)} tokens, and {self.name} writes at most {most} "
                f"for this {samples / self.rate:.1f} s clip: shorten it, or use a longer clip"
            )
        return target

    def transcribe(self, clip: Tensor) -> str:
        path = self._network.generate(clip, self._network.stock.joint)
        return self._vocabulary.read([t for t in path if t != self._config.blank_token_id])

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        network = self._network
        dtype = view_dtype(options, network.device)
        heads = Heads(network.for_search(value_dtype(dtype)))
        reader = _Reader(network, dtype, options, heads, self._wording)
        return [ClipView(reader.sentence, reader.words)]


@dataclass(frozen=True)
class _Reader:
    network: Network
    dtype: torch.dtype
    options: SearchOptions
    heads: Heads
    wording: Wording

    def words(self, clip: Tensor, target: Tokens) -> tuple[Tensor, str]:
        frames = self._frames(clip)
        written = self.heads.decode(frames)
        losses = self.wording.losses(self.heads.next_logits(frames, written), written, target)
        return losses, self.wording.vocabulary.read(written)

    def sentence(self, clip: Tensor, target: Tokens) -> tuple[Tensor, str]:
        frames, read = self._frames(clip), self.wording.vocabulary.read
        written = self.heads.decode(frames)
        transcript, text = read(written), read(target)
        if transcript == text:  # Case and punctuation are the model's own choice.
            target = written
        ends = self.heads.log_chances(frames, target)
        may_end_early = bool(target) and read(target[:-1]) == text  # Before a full stop.
        return -ends[-1 - may_end_early :].logsumexp(0), transcript

    def _frames(self, clip: Tensor) -> Tensor:
        inputs = self.network.front_end(clip[None].to(self.network.device))
        encoded = self.network.for_search(self.dtype).get_audio_features(**inputs).pooler_output
        damp_as_asked(encoded, clip, self.options)
        return encoded[0, : self.network.valid_frames(inputs)]
