"""SpeechBrain's `EncoderDecoderASR` and `EncoderASR`, always in float32 and a clip at a time."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models.arithmetic import exact_arithmetic, without_cudnn
from mishear.models.base import FORWARD_PASSES, SearchOptions, SearchView, require_finite
from mishear.models.damping import damp, damp_as_asked
from mishear.models.decoding.cost import decoding_passes
from mishear.models.decoding.teacher_forcing import forced_transcript
from mishear.models.decoding.view import ClipView, DecodingView
from mishear.models.decoding.words import Tokens, Wording
from mishear.models.families.ctc.loss import ctc_losses, frames_needed
from mishear.models.families.ctc.model import Alphabet, CtcView
from mishear.models.families.ctc.words import CtcWords
from mishear.models.families.speechbrain.parts import (
    AttentionHead,
    CtcHead,
    SpeechBrainTokens,
    attention_head,
    auxiliary_ctc_head,
    encoder_ctc_head,
)
from mishear.models.sample_speech import sample_speech
from mishear.models.vocabulary import Vocabulary
from mishear.models.weights import first_sights, weights_digest
from mishear.text import normalise

_CLEAR_LEAD = 2.0  # Nats: a token that wins by this much is seldom overturned by a language model.


class SpeechBrainModel:
    family = "speechbrain"
    max_samples = None
    language: str | None = None

    def __init__(self, asr: Any, *, name: str, revision: str | None, hyperparams: str) -> None:
        self.name, self.revision = name, revision
        self.rate: int = getattr(asr.hparams, "sample_rate", asr.audio_normalizer.sample_rate)
        self._asr, self._hyperparams = asr, hyperparams
        self.device = torch.device(asr.device)
        self._vocabulary = SpeechBrainTokens(asr.tokenizer)
        self._attention: AttentionHead | None = None
        self._ctc: CtcHead | None
        if hasattr(asr, "decoding_function"):
            self._ctc = encoder_ctc_head(asr)
        else:
            self._attention, self._ctc = attention_head(asr, name), auxiliary_ctc_head(asr)
        self._greedy = isinstance(getattr(asr, "decoding_function", None), functools.partial)
        loaded = asr.hparams.pretrainer.loadables  # The language model is among them.
        self._hashed = hyperparams, asr.mods, loaded, self._vocabulary.texts(len(asr.tokenizer))
        first_sights(self, *self._hashed)  # Before its decoder keeps notes of a clip.

    @property
    def weights_sha256(self) -> str:
        return weights_digest(self, *self._hashed)

    @functools.cached_property
    def damped(self) -> bool:
        """Whether its encoder has residual branches, as a Transformer does and a CRDNN does not."""
        clip = sample_speech(self.rate).requires_grad_()
        with torch.enable_grad():
            return damp(self._encode(clip), clip) > 0

    @functools.cached_property
    def transcribe_passes(self) -> float:
        if self._greedy:
            return FORWARD_PASSES
        clip = sample_speech(self.rate).requires_grad_()
        tokens = (1,) * 10  # Any tokens take the same time.
        view = self._views(SearchOptions())[0]
        with torch.enable_grad():
            return decoding_passes(
                f"{self._hyperparams}\n{self.device.type}",
                decode=lambda: self.transcribe(clip.detach()),
                one_pass=lambda: view([clip], [tokens]).losses.backward(),
            )

    def encode_target(self, text: str, samples: int) -> tuple[int, ...]:
        tokens = self._vocabulary.spell(text)
        with exact_arithmetic(self.device):
            frames = self._encode(torch.linspace(-0.1, 0.1, samples)).shape[1]
        needed: float = frames_needed(tokens) if self._ctc else 0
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
        with (
            exact_arithmetic(self.device),
            self._asr.mods.encoder.register_forward_hook(self._check_states),
        ):
            sentences, _ = self._asr.transcribe_batch(clip[None], torch.ones(1))
        return normalise(sentences[0])

    def log_probs(self, clip: Tensor) -> Tensor:
        """[positions, vocabulary]: for each frame, or for each token written and the end."""
        with exact_arithmetic(self.device):
            states = self._encode(clip)
            if not self._attention:
                return states[0].log_softmax(-1).cpu()
            _, (tokens,) = self._asr.transcribe_batch(clip[None], torch.ones(1))
            return self._attention.force(tokens, states).log_softmax(-1)

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        """A beam search may overturn the best tokens: ask for a clear lead, and at last run it."""
        views = self._views(options)
        return views if self._greedy else [*views, DecodingView(views[0], self)]

    def _views(self, options: SearchOptions) -> list[SearchView]:
        if head := self._attention:
            words = functools.partial(self._read_words, head, options)
            return [
                ClipView(functools.partial(self._read, head, lead, options), words, decoder=self)
                for lead in (0.0, _CLEAR_LEAD)
            ]

        def logits(clips: Sequence[Tensor]) -> list[Tensor]:
            return [self._steered_states(clip, options)[0].cpu() for clip in clips]

        assert self._ctc
        return [CtcView(logits, self._alphabet(self._ctc), batch_samples=0)]

    def _alphabet(self, head: CtcHead) -> Alphabet:
        return Alphabet(self._texts, head.blank % len(self._texts))

    @functools.cached_property
    def _texts(self) -> tuple[str, ...]:
        """Of each of its outputs, which may be more than its tokenizer knows."""
        if self._attention:
            return self._vocabulary.texts(self._attention.outputs)
        return self._vocabulary.texts(self.log_probs(sample_speech(self.rate)).shape[-1])

    @functools.cached_property
    def _wording(self) -> Wording:
        assert self._attention
        return Wording(Vocabulary(self._texts), [self._attention.end])

    def _encode(self, clip: Tensor) -> Tensor:
        with without_cudnn():
            return self._asr.encode_batch(clip[None], torch.ones(1))

    def _steered_states(self, clip: Tensor, options: SearchOptions) -> Tensor:
        states = self._encode(clip)
        damp_as_asked(states, clip, options)
        return states

    def _check_states(self, encoder: Any, audio: Any, states: Tensor) -> None:
        require_finite(states, self.name)

    def _read(
        self,
        head: AttentionHead,
        lead: float,
        options: SearchOptions,
        clip: Tensor,
        tokens: Sequence[int],
    ) -> tuple[Tensor, str]:
        """The training loss, and the best tokens once the target's are set back by `lead`."""
        states = self._steered_states(clip, options)
        logits = head.force(tokens, states)
        wanted = torch.tensor([*tokens, head.end])
        handicap = lead * torch.nn.functional.one_hot(wanted, logits.shape[-1])
        chosen = (logits - handicap).argmax(-1).tolist()
        loss = torch.nn.functional.cross_entropy(logits, wanted, reduction="sum")
        if self._ctc:
            frames = self._ctc.logits(states)[0].cpu()
            (ctc_loss,) = ctc_losses([frames], [tokens], self._ctc.blank % frames.shape[-1], None)
            loss = torch.lerp(loss, ctc_loss, self._ctc.weight)
        return loss, forced_transcript(chosen, wanted.tolist(), self._vocabulary.read)

    def _read_words(
        self, head: AttentionHead, options: SearchOptions, clip: Tensor, tokens: Tokens
    ) -> tuple[Tensor, str]:
        """Teacher-forced, with the CTC head's say where the beam search gives it one."""
        states = self._steered_states(clip, options)
        losses = self._wording.losses(head.force(tokens, states)[None], [tokens], [tokens])[0]
        if self._ctc and head.ctc_share:
            frames = self._ctc.logits(states)[0].cpu()
            view = CtcWords(lambda _: [frames], self._alphabet(self._ctc), batch_samples=0)
            ours, its = map(_log_odds_wrong, (losses, view([clip], [tokens]).losses[0]))
            losses = torch.nn.functional.softplus(ours.lerp(its, head.ctc_share))
        return losses, ""


def _log_odds_wrong(losses: Tensor) -> Tensor:
    return losses + torch.log(-torch.expm1(-losses.clamp(min=1e-15)))
