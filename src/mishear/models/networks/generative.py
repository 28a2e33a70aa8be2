"""What encoder-decoders and audio language models share: they write token after token.

A verdict comes from the stock processor and `generate`. A search feeds the decoder its target.
"""

import copy
import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar, Self, TypeAlias

import torch
from jinja2 import TemplateError
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mishear.errors import InputError, first_line, import_extra
from mishear.models.base import (
    FORWARD_PASSES,
    SearchOptions,
    SearchView,
    batch_samples_for,
    search_dtype,
)
from mishear.models.damping import Damper
from mishear.models.decoding.forced import ForcedView
from mishear.models.decoding.generation import (
    GENERATE_SETTINGS,
    DecoderSetting,
    effective,
    recorded,
)
from mishear.models.decoding.jacobi import Force
from mishear.models.decoding.phrasing import Phrasing, Style
from mishear.models.decoding.view import DecodingView
from mishear.models.decoding.words import Tokens, Wording
from mishear.models.loading.hub import quiet_transformers
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import Inputs, tensors_on
from mishear.models.networks.network import NetworkModel
from mishear.models.sample_speech import sample_speech
from mishear.models.vocabulary import Vocabulary
from mishear.ragged import sent

Damp: TypeAlias = Callable[[Tensor, Tensor], None]
"""Damps the residual branches between an output and its source, if the search asks for that."""
Decoder: TypeAlias = Callable[[Tensor], Tensor]
"""From [clips, positions] tokens, the prompt's last one first, to the logits that follow each."""
# Where a model sets no length, `generate` would stop after 20 tokens, in the middle of a sentence.
_DEFAULT_TOKENS, _DEFAULT_TOKENS_S = 256, 30
_SAMPLE_TOKENS = 32  # Enough for the bundled sentence.
_BYTES_PER_STATE = 48  # What a layer keeps for the backward pass, for each number of its output.
_UNFORCED_RULES = (
    "suppress_tokens",
    "begin_suppress_tokens",
    "bad_words_ids",
    "sequence_bias",
    "forced_bos_token_id",
    "exponential_decay_length_penalty",
    "min_length",
    "min_new_tokens",
)


class GenerativeModel(NetworkModel):
    """A family gives `request`, and its kind of decoder `hear` and `prompt`."""

    settings_table: ClassVar[Mapping[str, DecoderSetting]] = GENERATE_SETTINGS
    seeds_its_dither: ClassVar[bool] = False

    def __init__(self, parts: Pretrained) -> None:
        self._stored = parts.network.generation_config
        self.settings = effective(self.settings_table, self._stored, {})
        self.processor = self._processor(parts)
        super().__init__(parts)
        size = self.stock.config.get_text_config(decoder=True).vocab_size
        self._vocabulary = Vocabulary.of(parts.tokenizer, size=size)
        own, ends = parts.tokenizer.eos_token_id, self._stored.eos_token_id
        ends = [own] if ends is None else [ends] if isinstance(ends, int) else ends
        self._ends = sorted(ends, key=lambda each: each != own)
        self._wording = Wording(self._vocabulary, self._ends)
        self.prompt(self.rate)  # So that a language which it lacks is refused now.

    def request(self, audio: Any, language: str) -> Mapping[str, Any]:
        """The stock processor's inputs for transcribing one NumPy clip."""
        raise NotImplementedError

    def prompt(self, samples: int) -> Tokens:
        """All that the decoder has before the transcript."""
        raise NotImplementedError

    def hear(self, module: Any, damp: Damp, clips: Sequence[Tensor]) -> Decoder:
        """Run all that does not depend on the transcript."""
        raise NotImplementedError

    def states_per_sample(self) -> float:
        """How many numbers all layers put out together, which sizes a batch."""
        raise NotImplementedError

    def text(self, tokens: Tokens) -> str:
        return self._vocabulary.read(tokens)

    def most_tokens(self, samples: int) -> int:
        windows = math.ceil(samples / self.rate / _DEFAULT_TOKENS_S)
        return self.settings["max_new_tokens"] or _DEFAULT_TOKENS * max(windows, 1)

    @property
    def decode_keys(self) -> tuple[str, ...]:
        return tuple(self.settings_table)

    @property
    def decoding(self) -> dict[str, Any]:
        return recorded(self.settings_table, self.settings, self._stored)

    @property
    def transcribe_passes(self) -> float:
        return FORWARD_PASSES * self.settings["num_beams"]

    def with_decoding(self, settings: Mapping[str, Any]) -> Self:
        model = copy.copy(self)
        model.settings = effective(self.settings_table, None, {**self.settings, **settings})
        for name in ("_phrasing", "_layouts"):
            vars(model).pop(name, None)
        model.prompt(self.rate)
        return model

    def encode_target(self, text: str, samples: int) -> Tokens:
        self._check_length(samples)
        tokens, most = self._phrasing.spell(text), self.most_tokens(samples)
        if len(tokens) > most:
            raise InputError(
                f"the target takes {len(tokens) - 1} tokens and {self.name} writes at most "
                f"{most - 1}: shorten it, or raise the limit with --decode max_new_tokens=N"
            )
        return tokens

    def transcribe(self, clip: Tensor) -> str:
        return self.text(self._written(clip, self.most_tokens(len(clip))))

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        module = self.for_search(search_dtype(options.precision, self.device))
        hear = partial(self._force, module, partial(Damper().as_asked, options=options))
        batch = batch_samples_for(self.device, _BYTES_PER_STATE * self.states_per_sample())
        view = ForcedView(hear, self._phrasing, self._wording, self.most_tokens, batch, self.device)
        greedy = self.settings["num_beams"] == 1 and not self.settings["no_repeat_ngram_size"]
        plain = greedy and not any(getattr(self._stored, rule) for rule in _UNFORCED_RULES)
        return [view] if plain else [view, DecodingView(view, self)]

    def stock_inputs(self, clip: Tensor) -> Inputs:
        if self.processor is None:
            return self.stock_features(clip)
        self._check_length(len(clip))
        try:
            with quiet_transformers():
                inputs = self.request(clip.detach().float().cpu().numpy(), self.language or "en")
        except (ValueError, TemplateError) as error:
            raise InputError(f"{self.name} cannot make its prompt: {first_line(error)}") from error
        return tensors_on(self.device, inputs)

    def layout(self, samples: int) -> Inputs:
        """The stock inputs but for the features: the prompt and masks, which a length decides."""
        return self._layouts(samples)

    @cached_property
    def _layouts(self) -> Any:
        def layout(samples: int) -> Inputs:
            inputs = self.stock_inputs(torch.zeros(samples))
            return {key: each for key, each in inputs.items() if not each.is_floating_point()}

        return lru_cache(256)(layout)

    @cached_property
    def _phrasing(self) -> Phrasing:
        """Some models write capitals and punctuation and some none, as their prompt may ask."""
        speech = sample_speech(self.rate)[: self.max_samples]
        written = self._written(speech, _SAMPLE_TOKENS)
        return Phrasing(self._vocabulary, self._ends, Style.of(self._vocabulary.written(written)))

    def _written(self, clip: Tensor, most_tokens: int) -> Tokens:
        settings = {key: self.settings[key] for key in GENERATE_SETTINGS}
        settings |= {"max_new_tokens": most_tokens, "eos_token_id": self._ends}
        tokens = self.generate(clip, self.stock.get_output_embeddings(), **settings)
        written = tokens[len(self.prompt(len(clip))) :]
        return tuple(itertools.takewhile(lambda token: token not in self._ends, written))

    def _force(self, module: Any, damp: Damp, clips: Sequence[Tensor]) -> Force:
        self._check_length(max(map(len, clips)))
        prompts = [self.prompt(len(clip)) for clip in clips]
        decoder = self.hear(module, damp, [sent(clip, self.device) for clip in clips])

        def force(rows: Sequence[Tokens]) -> Tensor:
            fed = [torch.tensor([p[-1], *row]) for p, row in zip(prompts, rows, strict=True)]
            tokens = sent(pad_sequence(fed, True), self.device)
            return _penalised(decoder(tokens), prompts, tokens, self.settings["repetition_penalty"])

        return force

    def _processor(self, parts: Pretrained) -> Any:
        import transformers

        if self.processor_class is None:
            return None
        if self.extra:
            import_extra(*self.extra, parts.name)
        if getattr(parts.extractor, "dither", 0) and not self.seeds_its_dither:
            parts.extractor.dither = 0.0  # A transcript must be repeatable.
        kind = getattr(transformers, self.processor_class)
        given = {"chat_template": parts.tokenizer.chat_template, **parts.processing}
        taken = list(inspect.signature(kind).parameters)[2:]
        return kind(parts.extractor, parts.tokenizer, **{k: given[k] for k in taken if k in given})

    def _check_length(self, samples: int) -> None:
        if samples > (self.max_samples or samples):
            raise InputError(
                f"{self.name} hears at most {(self.max_samples or 0) / self.rate:g} s at once, and "
                f"this audio lasts {samples / self.rate:.2f} s: cut it"
            )


def alike(inputs: Sequence[Inputs]) -> Iterator[Inputs]:
    """Neighbours of one shape as a batch, so that an encoder sees no padding but its own."""
    for _, group in itertools.groupby(inputs, lambda each: [x.shape for x in each.values()]):
        members = list(group)
        yield {key: torch.cat([each[key] for each in members]) for key in members[0]}


def _penalised(logits: Tensor, prompts: Sequence[Tokens], fed: Tensor, penalty: float) -> Tensor:
    """`generate`'s repetition penalty, at every position at once. It counts the prompt too."""
    if penalty == 1:
        return logits
    counts = torch.zeros_like(logits).scatter_(2, fed[..., None], 1.0)
    for first, prompt in zip(counts[:, 0], prompts, strict=True):
        first[sent([token for token in prompt if token < len(first)], first.device)] = 1.0
    lowered = torch.where(logits < 0, logits * penalty, logits / penalty)
    return torch.where(counts.cumsum(1) > 0, lowered, logits)
