"""SpeechBrain's `EncoderDecoderASR` and `EncoderASR`, always in float32 and a clip at a time."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models.base import FORWARD_PASSES, Reading, SearchOptions, SearchView, exact_arithmetic
from mishear.models.decoding_cost import decoding_passes
from mishear.models.sample_speech import sample_speech
from mishear.models.speechbrain.parts import (
    AttentionHead,
    CtcHead,
    Vocabulary,
    attention_head,
    auxiliary_ctc_head,
    encoder_ctc_head,
)
from mishear.models.teacher_forcing import forced_transcript
from mishear.models.weights import weights_digest
from mishear.text import normalise

_CLEAR_LEAD = 2.0  # Nats: a token that wins by this much is seldom overturned by a language model.


class SpeechBrainModel:
    family = "speechbrain"
    max_samples = None

    def __init__(self, asr: Any, *, name: str, revision: str | None, hyperparams: str) -> None:
        self.name, self.revision = name, revision
        self.rate: int = getattr(asr.hparams, "sample_rate", asr.audio_normalizer.sample_rate)
        self._asr, self._hyperparams = asr, hyperparams
        self._device = torch.device(asr.device)
        self._vocabulary = Vocabulary(asr.tokenizer)
        self._attention: AttentionHead | None = None
        self._ctc: CtcHead | None
        if hasattr(asr, "decoding_function"):
            self._ctc = encoder_ctc_head(asr)
        else:
            self._attention, self._ctc = attention_head(asr, name), auxiliary_ctc_head(asr)
        self._greedy = isinstance(getattr(asr, "decoding_function", None), functools.partial)

    @property
    def weights_sha256(self) -> str:
        loaded = self._asr.hparams.pretrainer.loadables  # The language model is among them.
        return weights_digest(self, self._hyperparams, self._asr.mods, loaded)

    @functools.cached_property
    def transcribe_passes(self) -> float:
        if self._greedy:
            return FORWARD_PASSES
        clip = sample_speech(self.rate).requires_grad_()
        tokens = (1,) * 10  # Any tokens take the same time.
        with torch.enable_grad():
            return decoding_passes(
                f"{self._hyperparams}\n{self._device.type}",
                decode=lambda: self.transcribe(clip.detach()),
                one_pass=lambda: self.read(clip, tokens, lead=0)[0].backward(),
            )

    def encode_target(self, text: str, samples: int) -> tuple[int, ...]:
        tokens = self._vocabulary.spell(text)
        with exact_arithmetic(self._device):
            frames = self._encode(torch.linspace(-0.1, 0.1, samples)).shape[1]
        needed = 0.0
        if self._ctc:  # CTC needs a blank between equal neighbours.
            needed = len(tokens) + sum(a == b for a, b in itertools.pairwise(tokens))
        if self._attention:
            needed = max(needed, (len(tokens) + 1) / self._attention.most_tokens_per_frame)
        if needed > frames:
            clip_s = samples / self.rate
            raise InputError(
                f"the target is too long for this {clip_s:.1f} s clip: use a clip of "
                f"{math.ceil(10 * clip_s * needed / frames) / 10:.1f} s or more, or about "
                f"{int(len(text) * frames / needed)} characters at most"
            )
        return tokens

    def transcribe(self, clip: Tensor) -> str:
        with exact_arithmetic(self._device):
            sentences, _ = self._asr.transcribe_batch(clip[None], torch.ones(1))
        return normalise(sentences[0])

    def log_probs(self, clip: Tensor) -> Tensor:
        """[positions, vocabulary]: for each frame, or for each token written and the end."""
        with exact_arithmetic(self._device):
            logits = self._encode(clip)
            if self._attention:
                _, (tokens,) = self._asr.transcribe_batch(clip[None], torch.ones(1))
                inputs = torch.tensor([[self._attention.start, *tokens]], device=self._device)
                logits = self._attention.logits(inputs, logits)
        return logits[0].log_softmax(-1).cpu()

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        """A beam search may overturn the best tokens: ask for a clear lead, and at last run it."""
        leads = [0.0, _CLEAR_LEAD] if self._attention else [0.0]
        views = [_View(self, lead) for lead in leads]
        return views if self._greedy else [*views, _View(self, decodes=True)]

    def read(self, clip: Tensor, tokens: Sequence[int], lead: float) -> tuple[Tensor, str]:
        """The training loss, and the best tokens once the target's are set back by `lead`."""
        # cuDNN has no backward pass for a recurrent layer in eval mode.
        with torch.backends.cudnn.flags(enabled=False):
            states = self._encode(clip)
            loss, transcript = torch.zeros(()), ""
            if self._attention:
                loss, transcript = self._read_attention(self._attention, states, tokens, lead)
            if self._ctc:
                ctc_loss, ctc_transcript = self._read_ctc(self._ctc, states, tokens)
                loss = torch.lerp(loss, ctc_loss, self._ctc.weight)
                transcript = transcript if self._attention else ctc_transcript
        return loss, transcript

    def _encode(self, clip: Tensor) -> Tensor:
        return self._asr.encode_batch(clip[None], torch.ones(1))

    def _read_attention(
        self, head: AttentionHead, states: Tensor, tokens: Sequence[int], lead: float
    ) -> tuple[Tensor, str]:
        inputs = torch.tensor([[head.start, *tokens]], device=self._device)
        logits = head.logits(inputs, states)[0].cpu()
        wanted = torch.tensor([*tokens, head.end])
        handicap = lead * torch.nn.functional.one_hot(wanted, logits.shape[-1])
        chosen = (logits - handicap).argmax(-1).tolist()
        loss = torch.nn.functional.cross_entropy(logits, wanted, reduction="sum")
        return loss, forced_transcript(chosen, wanted.tolist(), self._vocabulary.read)

    def _read_ctc(self, head: CtcHead, states: Tensor, tokens: Sequence[int]) -> tuple[Tensor, str]:
        log_probs = head.logits(states)[0].cpu().log_softmax(-1)
        blank = head.blank % log_probs.shape[-1]
        wanted = torch.tensor(tokens, dtype=torch.long)
        lengths = torch.tensor(len(log_probs)), torch.tensor(len(tokens))
        loss = torch.nn.functional.ctc_loss(log_probs, wanted, *lengths, blank, reduction="sum")
        path = (token for token, _ in itertools.groupby(log_probs.argmax(-1).tolist()))
        return loss, self._vocabulary.read([token for token in path if token != blank])


@dataclass(frozen=True)
class _View:
    model: SpeechBrainModel
    lead: float = 0.0
    decodes: bool = False
    batch_samples: int = 0

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Sequence[int]]) -> Reading:
        pairs = zip(clips, targets, strict=True)
        read = [self.model.read(clip, tokens, self.lead) for clip, tokens in pairs]
        transcripts = [transcript for _, transcript in read]
        if self.decodes:
            transcripts = [self.model.transcribe(clip.detach()) for clip in clips]
        return Reading(torch.stack([loss for loss, _ in read]), transcripts)

    def passes(self, samples: int) -> float:
        return 1 + self.model.transcribe_passes if self.decodes else 1.0
