"""Whisper's arithmetic from the waveform on, able to leave out the padding.

Whisper pads every clip to 30 s, so nine tenths of the work on a 3 s clip goes to silence. That
silence cannot be dropped: the clip attends to it, and a cut encoder's gradient is nearly
unrelated to the real one. But its keys and values barely depend on the clip, so they can be kept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from mishear.models.base import batch_samples_for
from mishear.models.families.whisper.attention import attend_with_kept
from mishear.models.networks.search_copy import search_copy
from mishear.ragged import Ragged, sent

Memory: TypeAlias = tuple[Tensor, Tensor]
"""One attention layer's keys and values, each [clips, frames, width]."""
Heard: TypeAlias = tuple[Memory, ...]
"""The memory of the computed frames, then that of the padding if it is kept."""

_EXACT_TOKENS = 32
STAND_IN_SAMPLES = 16_000
_BYTES_PER_STATE = 48  # What a layer keeps for the backward pass, for each number of its output.
_TYPICAL_TOKENS = 32  # For costs: a short sentence, decoded a few times to follow its spelling.


class LogMel:
    """The feature extractor's spectrogram, with a gradient."""

    def __init__(self, extractor: Any, device: torch.device) -> None:
        self._hop = extractor.hop_length
        self._window = torch.hann_window(extractor.n_fft, device=device)
        self._filters = torch.tensor(extractor.mel_filters.T, dtype=torch.float32, device=device)

    def __call__(self, audio: Tensor) -> Tensor:
        """[clips, samples], already padded with zeros, to [clips, bands, frames]."""
        size = len(self._window)
        spectrum = torch.stft(audio, size, self._hop, window=self._window, return_complex=True)
        power = (spectrum.real.square() + spectrum.imag.square())[..., :-1].contiguous()
        bels = (self._filters @ power).clamp(min=1e-10).log10()
        return (torch.maximum(bels, bels.amax((1, 2), keepdim=True) - 8) + 4) / 4


def zero_padded(features: Tensor, clips: Sequence[Tensor], hop: int) -> Tensor:
    """As faster-whisper pads: with features of zero, which are not those of silence."""
    ends = sent([len(clip) // hop for clip in clips], features.device)
    return features * (torch.arange(features.shape[-1], device=ends.device) < ends[:, None, None])


@dataclass(frozen=True)
class Padding:
    """Kept memories, one for each attention layer over the audio, and where they take over."""

    memories: Sequence[Memory]
    starts: Sequence[int]
    """For each clip, the first frame that is not computed."""


class WhisperNetwork:
    """Runs a model's own layers; in bfloat16, a copy whose linear maps alone are rounded."""

    def __init__(self, model: Any, extractor: Any, dtype: torch.dtype, zero_padding: bool) -> None:
        self._zero_padding = zero_padding
        self.device, self.dtype = model.device, dtype
        self.window_frames: int = model.config.max_source_positions
        self.frame_samples: int = extractor.n_samples // self.window_frames
        self._config = model.config
        self._log_mel = LogMel(extractor, self.device)
        self._model = search_copy(model, dtype)
        self._encoder, self._decoder = self._model.model.encoder, self._model.model.decoder
        self._head = self._model.proj_out

    def padding_of(self, clips: Sequence[Tensor]) -> list[Memory]:
        """The memories of the encoder's layers, then those that the decoder's layers read."""
        with torch.no_grad():
            memories = [whole for (whole,) in self.encode(clips)]
        # With the frames side by side in memory, products with them are quicker.
        return [(keys.mT.contiguous().mT, values.mT.contiguous().mT) for keys, values in memories]

    def encode(self, clips: Sequence[Tensor], padding: Padding | None = None) -> list[Heard]:
        """What each layer that attends to the audio reads, in the order of `padding_of`."""
        heard: list[Heard] = []

        def remember(attention: Any, states: Tensor) -> Heard:
            fresh = (attention.k_proj(states), attention.v_proj(states))
            kept = padding.memories[len(heard)] if padding else None
            heard.append((fresh,) if kept is None else _splice(fresh, kept, computed))
            return heard[-1]

        starts = [self.window_frames] if padding is None else padding.starts
        frames = torch.arange(max(starts), device=self.device)
        computed = (frames < sent(list(starts), self.device)[:, None])[..., None]
        hidden = self._embed(clips, len(frames))
        for layer in self._encoder.layers:
            states = layer.self_attn_layer_norm(hidden)
            memory = remember(layer.self_attn, states)
            hidden = hidden + self._attend(layer.self_attn, states, memory)
            hidden = hidden + _feed_forward(layer, hidden)
        states = self._encoder.layer_norm(hidden)
        for layer in self._decoder.layers:
            remember(layer.encoder_attn, states)
        return heard

    def logits(self, heard: Sequence[Heard], tokens: Tensor, first: int) -> Tensor:
        """What chooses each of [clips, positions] tokens after the `first`, given those before."""
        return self._scores(self._decode(heard, tokens[:, :-1], first), tokens[:, first + 1 :])

    def _decode(self, heard: Sequence[Heard], tokens: Tensor, first: int) -> Tensor:
        """The states from which the token after each of [clips, positions] tokens is chosen."""
        positions = self._decoder.embed_positions.weight[: tokens.shape[1]]
        hidden = self._decoder.embed_tokens(tokens) + positions
        audio = heard[len(self._encoder.layers) :]
        for layer, memory in zip(self._decoder.layers, audio, strict=True):
            states = layer.self_attn_layer_norm(hidden)
            written = (layer.self_attn.k_proj(states), layer.self_attn.v_proj(states))
            hidden = hidden + self._attend(layer.self_attn, states, (written,), causal=True)
            states = layer.encoder_attn_layer_norm(hidden)
            hidden = hidden + self._attend(layer.encoder_attn, states, memory)
            hidden = hidden + _feed_forward(layer, hidden)
        return self._decoder.layer_norm(hidden[:, first:])

    def _scores(self, states: Tensor, wanted: Tensor) -> Tensor:
        """Those of the `wanted` token and its closest rivals are not rounded: they decide."""
        rough = self._head(states)
        if self.dtype == torch.float32:
            return rough
        leaders = rough.detach().scatter(-1, wanted[..., None], math.inf)
        tokens = leaders.topk(min(_EXACT_TOKENS, rough.shape[-1]), sorted=False).indices
        return rough.scatter(-1, tokens, (self._head.weight[tokens] @ states[..., None])[..., 0])

    def share(self, frames: int, context: int = 0) -> float:
        """The share of the whole model's multiplications that computing `frames` takes."""
        return multiplications(self._config, frames, context) / multiplications(self._config)

    def batch_frames(self) -> int:
        return batch_frames(self._config, self.device)

    def _features(self, clips: Sequence[Tensor], frames: int) -> Tensor:
        audio = Ragged.of(clips).to(self.device).values
        mels = self._log_mel(
            functional.pad(audio, (0, frames * self.frame_samples - audio.shape[1]))
        )
        return zero_padded(mels, clips, self.frame_samples // 2) if self._zero_padding else mels

    def _embed(self, clips: Sequence[Tensor], frames: int) -> Tensor:
        # One frame more keeps the convolutions' own edge out of the result.
        hidden = self._features(clips, min(frames + 1, self.window_frames))
        hidden = functional.gelu(self._encoder.conv2(functional.gelu(self._encoder.conv1(hidden))))
        return self._encoder.embed_positions.weight[:frames] + hidden.transpose(1, 2)[:, :frames]

    def _attend(self, attention: Any, states: Tensor, heard: Heard, causal: bool = False) -> Tensor:
        def heads(rows: Tensor) -> Tensor:
            return rows.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)

        queries = heads(attention.q_proj(states))
        parts = [(heads(keys), heads(values)) for keys, values in heard]
        if len(parts) == 1:
            queries, keys, values = (each.to(self.dtype) for each in (queries, *parts[0]))
            mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=causal)
        else:
            mixed = attend_with_kept(queries, *parts)
        return attention.out_proj(mixed.float().transpose(1, 2).flatten(2))


def batch_frames(config: Any, device: torch.device) -> int:
    """How many computed frames a GPU takes at once."""
    layers = config.encoder_layers + config.decoder_layers
    return batch_samples_for(device, config.d_model * layers * _BYTES_PER_STATE)


def multiplications(
    config: Any, frames: int | None = None, context: int = 0, beams: int = 1
) -> int:
    """Of a forward run that computes `frames` of the window, after `context` tokens of prompt."""
    width, attention = config.d_model, 2 * config.max_source_positions
    per_frame = (
        (6 * config.num_mel_bins + 3 * width)
        + config.encoder_layers * (4 * width + 2 * config.encoder_ffn_dim + attention)
        + beams * config.decoder_layers * 2 * width
    )
    per_token = config.decoder_layers * (6 * width + 2 * config.decoder_ffn_dim + attention)
    text = (context + _TYPICAL_TOKENS) * per_token + _TYPICAL_TOKENS * config.vocab_size
    return width * ((frames or config.max_source_positions) * per_frame + beams * text)


def stand_in_voice() -> Tensor:
    """One second of four synthetic syllables.

    Padding that follows them is far closer to that of real speech than the padding that follows
    silence or noise, in which the model hears no speech.
    """
    seconds = torch.arange(STAND_IN_SAMPLES) / STAND_IN_SAMPLES
    turn = 2 * math.pi * seconds
    harmonics = torch.arange(1, 40)[:, None]
    first_hz, second_hz = 500 + 200 * (3 * turn).sin(), 1500 + 500 * (2 * turn).cos()
    levels = (
        1 / (1 + ((115 * harmonics - first_hz) / 100) ** 2)
        + 0.4 / (1 + ((115 * harmonics - second_hz) / 150) ** 2)
        + 0.01
    )
    phase = turn * (130 - 15 * seconds)  # The pitch falls from 130 to 100 Hz.
    voice = (levels * (harmonics * phase).sin()).sum(0) * (2 * turn).sin() ** 2
    hiss = torch.randn(STAND_IN_SAMPLES, generator=torch.Generator().manual_seed(0))
    return 0.3 * voice / voice.abs().max() + 0.001 * hiss


def _splice(fresh: Memory, kept: Memory, computed: Tensor) -> Heard:
    frames = computed.shape[1]
    keys, values = (
        new.where(computed, old[:, :frames]) for new, old in zip(fresh, kept, strict=True)
    )
    return (keys, values), (kept[0][:, frames:], kept[1][:, frames:])


def _feed_forward(layer: Any, hidden: Tensor) -> Tensor:
    return layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden))))
