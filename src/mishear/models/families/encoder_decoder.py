"""transformers' encoder-decoders that write a transcript from a start token alone."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from mishear.errors import InputError
from mishear.models.base import FORWARD_PASSES, SearchOptions, SearchView, search_dtype
from mishear.models.damping import damp_as_asked
from mishear.models.decoding.generation import GENERATE_SETTINGS, effective, recorded
from mishear.models.decoding.view import ClipView
from mishear.models.decoding.words import Tokens, Wording
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.network import NetworkModel, generated_tokens
from mishear.models.vocabulary import Vocabulary

_DEFAULT_NEW_TOKENS = 20  # Of `generate`, for a model that sets no length.


class EncoderDecoder(NetworkModel):
    architectures: ClassVar = {"MoonshineForConditionalGeneration": "AutoModelForSpeechSeq2Seq"}
    decode_keys = tuple(GENERATE_SETTINGS)

    def __init__(self, parts: Pretrained) -> None:
        super().__init__(parts)
        self._stored = self.stock.generation_config
        self._settings = effective(GENERATE_SETTINGS, self._stored, {})
        self._vocabulary = Vocabulary.of(parts.tokenizer, size=self.stock.config.vocab_size)
        self._wording = Wording(self._vocabulary, self._ends)

    @property
    def decoding(self) -> dict[str, Any]:
        return recorded(GENERATE_SETTINGS, self._settings, self._stored)

    @property
    def transcribe_passes(self) -> float:
        return FORWARD_PASSES * self._settings["num_beams"]

    def with_decoding(self, settings: Mapping[str, Any]) -> Self:
        model = copy.copy(self)
        model._settings = effective(GENERATE_SETTINGS, None, {**self._settings, **settings})
        return model

    def encode_target(self, text: str, samples: int) -> Tokens:
        tokens, most = self._vocabulary.spell_sentence(text), self._most_tokens
        if len(tokens) >= most:
            raise InputError(
                f"the target takes {len(tokens)} tokens and {self.name} writes at most "
                f"{most - 1}: shorten it, or raise the limit with --decode max_new_tokens=N"
            )
        return (*tokens, self._ends[0])

    def transcribe(self, clip: Tensor) -> str:
        head = self.stock.get_output_embeddings()
        settings = self._generating(self._most_tokens)
        return self._vocabulary.read(self.generate(clip, head, **settings)[1:])

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        readers = partial(self._sentence, options), partial(self._words, options)
        return [ClipView(*readers, cost_passes=1.0 + self.transcribe_passes)]

    def _sentence(self, options: SearchOptions, clip: Tensor, target: Tokens) -> tuple[Tensor, str]:
        written, force = self._hear(options, clip, target)
        transcript = self._vocabulary.read(written)
        if written[-1] in self._ends and transcript == self._vocabulary.read(target):
            target = written  # Case and punctuation are the model's own choice.
        logits = force(target[:-1]).cpu()
        return cross_entropy(logits, torch.tensor(target), reduction="sum"), transcript

    def _words(self, options: SearchOptions, clip: Tensor, target: Tokens) -> tuple[Tensor, str]:
        written, force = self._hear(options, clip, target)
        if written[-1] in self._ends:
            written = written[:-1]
        losses = self._wording.losses(force(written), written, target[:-1])
        return losses, self._vocabulary.read(written)

    def _hear(
        self, options: SearchOptions, clip: Tensor, target: Tokens
    ) -> tuple[Tokens, Callable[[Tokens], Tensor]]:
        """What the decoder writes when left to itself, and its logits when it is fed tokens."""
        module = self.for_search(search_dtype(options.precision, self.device))
        encoded = module.get_encoder()(**self.front_end(clip[None].to(self.device)))
        damp_as_asked(encoded.last_hidden_state, clip, options)
        # Twice the target's length leaves room for another spelling, and cuts a runaway short.
        settings = self._generating(min(self._most_tokens, 2 * len(target) + 8))
        states = type(encoded)(**encoded)  # A beam search writes into what it is given.
        start, *written = generated_tokens(module, encoder_outputs=states, **settings)

        def force(tokens: Tokens) -> Tensor:
            fed = torch.tensor([[start, *tokens]], device=self.device)
            return module(encoder_outputs=encoded, decoder_input_ids=fed).logits[0]

        return tuple(written), force

    @property
    def _ends(self) -> list[int]:
        ends = self._stored.eos_token_id
        return [ends] if isinstance(ends, int) else ends

    @property
    def _most_tokens(self) -> int:
        length = self._stored.max_length
        return self._settings["max_new_tokens"] or (length - 1 if length else _DEFAULT_NEW_TOKENS)

    def _generating(self, most_tokens: int) -> dict[str, Any]:
        return self._settings | {"max_new_tokens": most_tokens}
