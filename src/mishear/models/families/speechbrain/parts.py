"""The parts of a SpeechBrain inference pipeline that its training loss needs."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models.arithmetic import without_cudnn
from mishear.text import normalise

_RECIPE_CTC_WEIGHT = 0.5  # Of the LibriSpeech recipe; files for inference leave it out.


@dataclass(frozen=True)
class SpeechBrainTokens:
    """A SentencePiece model or a `CTCTextEncoder`, in whichever case it was trained."""

    tokenizer: Any

    def spell(self, text: str) -> tuple[int, ...]:
        if (tokens := self._spelling(text)) is not None:
            return tokens
        missing = [each for each in sorted(set(text) - {" "}) if self._spelling(each) is None]
        raise InputError(
            f"the model cannot write {', '.join(map(repr, missing[:20] or [text]))}: spell numbers "
            "as words and use only the letters of its language"
        )

    def read(self, tokens: Sequence[int]) -> str:
        if hasattr(self.tokenizer, "ind2lab"):
            return normalise("".join(self.tokenizer.ind2lab[token] for token in tokens))
        return normalise(self.tokenizer.decode_ids(list(tokens)))

    def texts(self, count: int) -> tuple[str, ...]:
        """What each of a head's `count` outputs writes, with SentencePiece's mark for a space."""
        tokenizer = self.tokenizer
        if hasattr(tokenizer, "ind2lab"):
            return tuple(tokenizer.ind2lab.get(token, "") for token in range(count))
        known = range(min(count, tokenizer.get_piece_size()))
        texts = (
            "" if tokenizer.is_control(each) else tokenizer.id_to_piece(each) for each in known
        )
        return (*texts, *[""] * (count - len(known)))

    def _spelling(self, text: str) -> tuple[int, ...] | None:
        spellings = [self._encode(cased) for cased in (text, text.upper())]
        return min((each for each in spellings if self.read(each) == text), key=len, default=None)

    def _encode(self, text: str) -> tuple[int, ...]:
        if hasattr(self.tokenizer, "lab2ind"):
            ids = self.tokenizer.lab2ind
            return tuple(ids[letter] for letter in text if letter in ids)
        return tuple(self.tokenizer.encode_as_ids(text))


@dataclass(frozen=True)
class CtcHead:
    logits: Callable[[Tensor], Tensor]
    blank: int
    """Negative if counted from the end."""
    weight: float


@dataclass(frozen=True)
class AttentionHead:
    logits: Callable[[Tensor, Tensor], Tensor]
    """From [1, positions] tokens and the encoder's states to the logits of each next token."""
    outputs: int
    start: int
    end: int
    most_tokens_per_frame: float
    ctc_share: float
    """Of a token's score in the beam search."""

    def force(self, tokens: Sequence[int], states: Tensor) -> Tensor:
        """On the CPU, the logits of the token after each of `tokens`, and of the first."""
        fed = torch.tensor([[self.start, *tokens]], device=states.device)
        with without_cudnn():
            return self.logits(fed, states)[0].cpu()


def encoder_ctc_head(asr: Any) -> CtcHead:
    """Of an `EncoderASR`, whose encoder ends in the head."""
    decoder = asr.decoding_function
    greedy = isinstance(decoder, functools.partial)
    blank = decoder.keywords.get("blank_id", -1) if greedy else decoder.blank_index
    return CtcHead(torch.nn.Identity(), blank, weight=1.0)


def auxiliary_ctc_head(asr: Any) -> CtcHead | None:
    """Of an `EncoderDecoderASR`, if its checkpoints fill one."""
    head = getattr(asr.hparams, "ctc_lin", None)
    loadables = asr.hparams.pretrainer.loadables.values()
    networks = torch.nn.ModuleList(each for each in loadables if isinstance(each, torch.nn.Module))
    weight = getattr(asr.hparams, "ctc_weight", _RECIPE_CTC_WEIGHT)
    if head is None or not weight or all(part is not head for part in networks.modules()):
        return None
    head.requires_grad_(False).eval().to(asr.device)
    return CtcHead(head, getattr(asr.hparams, "blank_index", 0), weight)


def attention_head(asr: Any, name: str) -> AttentionHead:
    from speechbrain.decoders.seq2seq import S2SRNNBeamSearcher, S2STransformerBeamSearcher

    searcher = asr.mods.decoder

    def recurrent(tokens: Tensor, states: Tensor) -> Tensor:
        whole = torch.ones(1, device=states.device)
        return searcher.fc(searcher.dec(searcher.emb(tokens), states, whole)[0])

    def transformer(tokens: Tensor, states: Tensor) -> Tensor:
        decode = inspect.unwrap(type(searcher.model).decode)  # Without its `no_grad`.
        return searcher.fc(decode(searcher.model, tokens, states)[0])

    if not isinstance(searcher, S2SRNNBeamSearcher | S2STransformerBeamSearcher):
        raise InputError(
            f"{name} decodes with {type(searcher).__name__}, and mishear knows SpeechBrain's RNN "
            "and Transformer beam searches: wrap it and give package.module:factory"
        )
    logits = recurrent if isinstance(searcher, S2SRNNBeamSearcher) else transformer
    outputs = len(next(searcher.fc.parameters()))
    ends = searcher.bos_index, searcher.eos_index
    return AttentionHead(
        logits, outputs, *ends, searcher.max_decode_ratio, 1 - searcher.attn_weight
    )
