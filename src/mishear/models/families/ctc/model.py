"""A recogniser made from a CTC model's logits and vocabulary."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models.arithmetic import exact_arithmetic, without_cudnn
from mishear.models.base import (
    FORWARD_PASSES,
    Reading,
    SearchOptions,
    SearchView,
    batch_samples_for,
    evaluating,
    require_finite,
    view_dtype,
)
from mishear.models.damping import Damper, damp
from mishear.models.families.ctc.loss import ctc_losses, frames_needed
from mishear.models.families.ctc.words import CtcWords
from mishear.models.sample_speech import sample_speech
from mishear.models.vocabulary import Vocabulary
from mishear.models.weights import weights_digest
from mishear.ragged import Ragged, sent

ClipLogits: TypeAlias = Callable[[Sequence[Tensor]], Sequence[Tensor]]
"""From clips of any lengths to their float32 [frames, tokens] logits on the CPU."""


@dataclass(frozen=True)
class Alphabet(Vocabulary):
    """The text that each logit stands for."""

    blank: int

    @property
    def space(self) -> int | None:
        return self.tokens.index(" ") if " " in self.tokens else None

    def decode(self, logits: Tensor) -> str:
        """Greedy decoding of [frames, tokens]."""
        path = (token for token, _ in itertools.groupby(logits.argmax(-1).tolist()))
        return self.read([token for token in path if token != self.blank])


@dataclass(frozen=True)
class CtcView:
    logits: ClipLogits
    alphabet: Alphabet
    batch_samples: int
    device: torch.device | None = None

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[tuple[int, ...]]) -> Reading:
        logits = self.logits(clips)
        losses = ctc_losses(logits, targets, self.alphabet.blank, self.alphabet.space)
        return Reading(losses, [self.alphabet.decode(clip) for clip in logits])

    def passes(self, samples: int) -> float:
        return 1.0

    def by_word(self) -> SearchView:
        return CtcWords(self.logits, self.alphabet, self.batch_samples, self.device)


class CtcModel:
    """A recogniser from a differentiable function of audio, decoded greedily.

    `logits` maps float32 [batch, samples] on `device` to [batch, frames, tokens], input
    normalisation included. It never sees padding: only clips of equal length share a batch.
    If it is a `torch.nn.Module`, it runs in eval mode and is handed back as it came.
    `vocabulary` holds each token's text, in order or as a mapping to its index, or is a tokenizer
    of transformers or tokenizers. `word_delimiter` and " " stand for the space, and "▁" begins a
    word. `blank` may be the index after the last token, as in NeMo.
    """

    transcribe_passes = FORWARD_PASSES

    def __init__(
        self,
        logits: Callable[[Tensor], Tensor],
        vocabulary: Sequence[str] | Mapping[str, int] | Any,
        *,
        rate: int = 16_000,
        blank: int = 0,
        word_delimiter: str = "|",
        name: str = "custom",
        revision: str | None = None,
        device: str | torch.device = "cpu",
        max_samples: int | None = None,
    ) -> None:
        if not isinstance(vocabulary, Vocabulary):
            vocabulary = Vocabulary.of(vocabulary, word_delimiter)
        if blank != len(vocabulary.tokens):
            blank %= len(vocabulary.tokens)
        tokens = (*vocabulary.tokens[:blank], "", *vocabulary.tokens[blank + 1 :])
        self.name, self.revision, self.rate, self.max_samples = name, revision, rate, max_samples
        self._alphabet = Alphabet(tokens, blank, tokenizer=vocabulary.tokenizer)
        self._function = logits
        self.device = torch.device(device)

    @property
    def weights_sha256(self) -> str:
        return weights_digest(self, self._function, self._alphabet)

    @property
    def damped(self) -> bool:
        """Whether the network has residual branches, which takes a forward run to find out."""
        audio = sample_speech(self.rate)[None, : self.max_samples].requires_grad_()
        # A function that cannot be differentiated has no gradient to damp.
        with torch.enable_grad(), suppress(RuntimeError):
            return damp(self._differentiable_logits(audio, torch.float32), audio) > 0
        return False

    def encode_target(self, text: str, samples: int) -> tuple[int, ...]:
        target = self._alphabet.spell(text)
        needed = frames_needed(target)
        frames = self._frames(samples)
        if needed > frames:
            needed_s = math.ceil(10 * samples / self.rate * needed / max(frames, 1)) / 10
            fitting = max(0, frames - needed + len(target))
            raise InputError(
                f"the target needs {needed} frames and this {samples / self.rate:.1f} s clip has "
                f"{frames}: use a clip of {needed_s:.1f} s or more, or at most "
                f"{fitting * len(text) // len(target)} characters"
            )
        return target

    def transcribe(self, clip: Tensor) -> str:
        return self._alphabet.decode(self._exact_logits(clip))

    @property
    def batches(self) -> bool:
        return self._batch_samples() > 0

    def transcribe_many(self, clips: Sequence[Tensor]) -> list[str]:
        """By the search's own arithmetic in float32, which can leave out the padding."""
        logits = self._search_logits(torch.float32, SearchOptions("float32"))
        size = max(1, self._batch_samples() // max(map(len, clips)))
        with exact_arithmetic(self.device):
            found = [
                row for at in range(0, len(clips), size) for row in logits(clips[at : at + size])
            ]
        return [self._alphabet.decode(require_finite(row, self.name)) for row in found]

    def log_probs(self, clip: Tensor) -> Tensor:
        return self._exact_logits(clip).log_softmax(-1).cpu()

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        logits = self._search_logits(view_dtype(options, self.device), options)
        return [CtcView(logits, self._alphabet, self._batch_samples(), self.device)]

    def _batch_samples(self) -> int:
        return batch_samples_for(self.device)

    def _frames(self, samples: int) -> int:
        return len(self._exact_logits(torch.linspace(-0.1, 0.1, samples)))

    def _exact_logits(self, clip: Tensor) -> Tensor:
        with exact_arithmetic(self.device), self._in_eval_mode():
            logits = self._stock_logits(clip)
        if logits.ndim != 3 or logits.shape[-1] != len(self._alphabet.tokens):
            raise InputError(
                f"{self.name} gives logits of shape {list(logits.shape)}; its vocabulary asks for "
                f"[batch, frames, {len(self._alphabet.tokens)}]"
            )
        return require_finite(logits[0], self.name)

    def _stock_logits(self, clip: Tensor) -> Tensor:
        return self._function(clip[None].to(self.device, torch.float32))

    def _search_logits(self, dtype: torch.dtype, options: SearchOptions) -> ClipLogits:
        damper = Damper()

        def logits(clips: Sequence[Tensor]) -> list[Tensor]:
            rows: list[Tensor] = []
            for _, equally_long in itertools.groupby(clips, len):
                batch = torch.stack(list(equally_long))
                found = self._differentiable_logits(batch, dtype)
                damper.as_asked(found, batch, options)
                rows += found
            return rows if rows[0].is_cpu else list(Ragged.of(rows).on_cpu().rows())

        return logits

    def _differentiable_logits(self, batch: Tensor, dtype: torch.dtype) -> Tensor:
        with (
            self._in_eval_mode(),
            torch.autocast(self.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16),
            without_cudnn(),
        ):
            return self._function(sent(batch, self.device)).float()

    def _in_eval_mode(self) -> AbstractContextManager[None]:
        module = self._function
        return evaluating(module) if isinstance(module, torch.nn.Module) else nullcontext()
