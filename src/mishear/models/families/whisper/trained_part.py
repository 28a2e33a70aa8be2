"""What hardening trains in Whisper."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from mishear.models.families.whisper.decoder import WhisperDecoder
from mishear.models.families.whisper.network import LogMel
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.search_copy import search_copy
from mishear.models.networks.trained_part import Output, TrainedPart

# The frames of padding that are computed: those next to the speech, a sample of the rest, and the
# window's last, to which the encoder attends far more than to any other.
_NEAR_FRAMES, _SAMPLED_FRAMES, _LAST_FRAMES = 15, 24, 8
_FRAMES_A_TOKEN = 4  # Faster than anybody speaks: a reading ends there if the decoder rambles.
_IGNORED = -100
# A faint change moves the log-mel bins that the speech leaves empty. The convolutions must learn
# to overlook those, at a rate at which the layers above them would forget how to read.
_CONVOLUTION_RATE_FACTOR = 10.0


class WhisperEncoder(TrainedPart):
    """The encoder. The decoder stays as it is, and scores the transcript."""

    damped = False
    whole_every = 16
    transcript_weight = 3.0
    rate_times_width = 1e-4 * 384

    def __init__(self, model: Pretrained, dtype: torch.dtype) -> None:
        super().__init__(model.network.model.encoder, model.network.device, dtype)
        self._log_mel = LogMel(model.extractor, self.device)
        self._window_frames = model.network.config.max_source_positions
        self._frame_samples = model.extractor.n_samples // self._window_frames
        self._decoder = _FrozenDecoder(model, dtype)

    def forward(self, clips: Sequence[Tensor], seed: int | None) -> Output:
        """The stock encoder refuses any window but the whole one."""
        first = math.ceil(max(map(len, clips)) / self._frame_samples) + _NEAR_FRAMES
        frames, counts = (each.to(self.device) for each in self._frames(first, seed))
        # All of the padding between its two edges looks alike, until its positions are added.
        length = min(first + _LAST_FRAMES, self._window_frames)
        like = torch.maximum(frames.clamp(max=first - 1), frames - self._window_frames + length)
        features, encoder = (
            self._log_mel(self._audio(clips, length * self._frame_samples)),
            self.part,
        )
        with self._rounding():
            hidden = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(features))))
            hidden = hidden.mT[:, like] + encoder.embed_positions.weight[frames]
            for layer in encoder.layers:
                hidden = layer(hidden, counts.log()[None, None, None])
            return Output(encoder.layer_norm(hidden).float(), counts.log())

    def distance(self, heard: Output, meant: Output) -> Tensor:
        return (heard.values - meant.values).square().mean(-1).sum()

    def read(self, heard: Output) -> list[str]:
        return self._decoder.read(heard)

    def transcript_loss(self, heard: Output, texts: Sequence[str]) -> Tensor:
        return self._decoder.loss(heard, texts)

    def rate_factor(self, name: str) -> float:
        return _CONVOLUTION_RATE_FACTOR if name.startswith("part.conv") else 1.0

    def _frames(self, first: int, seed: int | None) -> tuple[Tensor, Tensor]:
        """Which are computed, and for how many each stands. The decoder needs the padding."""
        every, last = torch.arange(self._window_frames), self._window_frames - _LAST_FRAMES
        if seed is None or last - first < _SAMPLED_FRAMES:
            return every, torch.ones(len(every))
        between = torch.linspace(first, last, _SAMPLED_FRAMES + 1).long()
        edges = torch.cat([every[:first], between, every[last:] + 1])
        shares = torch.rand(len(edges) - 1, generator=torch.Generator().manual_seed(seed))
        return edges[:-1] + (shares * edges.diff()).long(), edges.diff().float()


class _FrozenDecoder:
    """The stock decoder cannot weigh the encoder's frames."""

    def __init__(self, model: Pretrained, dtype: torch.dtype) -> None:
        network, self._tokenizer = search_copy(model.network, dtype), model.tokenizer
        self._decoder, self._head = network.model.decoder, network.proj_out
        rules = WhisperDecoder(model.network, model.tokenizer, model.language, model.name, {})
        self._prompt, self._most_tokens = list(rules.prompt), rules.most_tokens - 1
        self._suppression, self._end = rules.suppression(), model.tokenizer.eos_token_id

    @torch.no_grad()
    def read(self, heard: Output) -> list[str]:
        memories, (clips, frames, _) = self._memories(heard), heard.values.shape
        tokens = torch.tensor([self._prompt] * clips, device=heard.values.device)
        ended = torch.zeros_like(tokens[:, 0], dtype=torch.bool)
        for place in range(min(frames // _FRAMES_A_TOKEN, self._most_tokens)):
            logits = self._head(self._states(tokens, memories, heard)[:, -1])
            chosen = (logits + self._suppression[min(place, 1)]).argmax(-1)
            ended |= chosen == self._end
            if ended.all():
                break
            tokens = torch.cat([tokens, chosen.masked_fill(ended, self._end)[:, None]], 1)
        return self._tokenizer.batch_decode(tokens.tolist(), skip_special_tokens=True)

    def loss(self, heard: Output, texts: Sequence[str]) -> Tensor:
        spelt = (self._tokenizer.encode(text, add_special_tokens=False) for text in texts)
        rows = [torch.tensor([*self._prompt, *s[: self._most_tokens], self._end]) for s in spelt]
        tokens, first = (
            pad_sequence(rows, True, _IGNORED).to(heard.values.device),
            len(self._prompt),
        )
        states = self._states(tokens[:, :-1].clamp(min=0), self._memories(heard), heard)
        wanted = tokens[:, first:]
        logits = self._head(states[:, first - 1 :][wanted != _IGNORED])
        return functional.cross_entropy(logits, wanted[wanted != _IGNORED], reduction="sum")

    def _memories(self, heard: Output) -> list[tuple[Tensor, Tensor]]:
        return [_memory(layer.encoder_attn, heard.values) for layer in self._decoder.layers]

    def _states(self, tokens: Tensor, memories: Sequence[Any], heard: Output) -> Tensor:
        decoder = self._decoder
        hidden = decoder.embed_tokens(tokens) + decoder.embed_positions.weight[: tokens.shape[1]]
        for layer, memory in zip(decoder.layers, memories, strict=True):
            own, states = layer.self_attn, layer.self_attn_layer_norm(hidden)
            hidden = hidden + _attend(own, states, _memory(own, states), None)
            states = layer.encoder_attn_layer_norm(hidden)
            hidden = hidden + _attend(layer.encoder_attn, states, memory, heard.log_counts)
            hidden = hidden + layer.fc2(
                layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden)))
            )
        return decoder.layer_norm(hidden)


def _heads(attention: Any, rows: Tensor) -> Tensor:
    return rows.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)


def _memory(attention: Any, states: Tensor) -> tuple[Tensor, Tensor]:
    return _heads(attention, attention.k_proj(states)), _heads(attention, attention.v_proj(states))


def _attend(
    attention: Any, states: Tensor, memory: tuple[Tensor, Tensor], log_counts: Tensor | None
) -> Tensor:
    """To frames with their counts, or without any to the earlier tokens."""
    queries = _heads(attention, attention.q_proj(states))
    bias = None if log_counts is None else log_counts[None]
    mixed = functional.scaled_dot_product_attention(queries, *memory, bias, is_causal=bias is None)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))
