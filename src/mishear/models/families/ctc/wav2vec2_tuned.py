"""The search's copy of a wav2vec2 or HuBERT network: the same function, arranged for speed.

Activations stay [clips, time, channels] throughout, so nothing is transposed in memory; weight
norm is folded; and padding is masked at each place where frames meet, so that clips of unequal
length share a batch without affecting each other.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mishear.models.arithmetic import in_float64
from mishear.models.base import value_dtype
from mishear.models.families.ctc.convolutions import Convolution, LongConvolution
from mishear.models.networks.search_copy import search_copy
from mishear.ragged import Ragged, sent

VARIANCE_FLOOR = 1e-7  # As in the feature extractor.
# On a CPU, two plain products are quicker than fused attention, but their memory is quadratic.
_PLAIN_ATTENTION_FRAMES = 600
# cuDNN and oneDNN plan anew for every length, and rooms give another at every step.
_GPU_LENGTH_STEP, _CPU_LENGTH_STEP = 8000, 1600


@dataclass(frozen=True)
class Damping:
    """The share of the gradient that flows back through each branch: see `models.damping`."""

    attention_weights: float = 1.0
    attention_values: float = 1.0
    feed_forward: float = 1.0
    position: float = 1.0


EXACT = Damping()
STEERING = Damping(attention_weights=0.0, attention_values=0.55, feed_forward=0.7, position=0.5)
CLOSE = Damping(attention_weights=0.5, attention_values=0.8, feed_forward=0.85, position=0.75)


def is_tunable(config: Any) -> bool:
    extras = ("add_adapter", "adapter_attn_dim", "conv_pos_batch_norm")
    return config.model_type in ("wav2vec2", "hubert") and not any(
        getattr(config, extra, None) for extra in extras
    )


class _CentredKeys(torch.nn.Module):
    """Keys without the part that all frames share, which the softmax ignores.

    In wav2vec2-base's last layer that part lifts the scores to 18,000, where bfloat16 counts in
    steps of 128, while the differences that matter are under 100.
    """

    def __init__(self, projection: torch.nn.Module) -> None:
        super().__init__()
        self._projection = projection

    def forward(self, hidden: Tensor) -> Tensor:
        return self._projection(hidden - hidden.mean(1, keepdim=True))


class TunedWav2Vec2:
    """Maps clips to their float32 [frames, tokens] logits on the CPU."""

    def __init__(self, network: Any, normalises: bool, dtype: torch.dtype) -> None:
        self._copy = cache(partial(_SearchNetwork, network, normalises, dtype))
        self._reduced = dtype != torch.float32

    def __call__(self, clips: Sequence[Tensor], damping: Damping) -> list[Tensor]:
        return self._copy(self._reduced and damping != EXACT)(clips, damping)


class _SearchNetwork:
    def __init__(self, network: Any, normalises: bool, dtype: torch.dtype, refined: bool) -> None:
        """Only a steered search is `refined`: the paper's recipe keeps its arithmetic."""
        in_bytes = refined and dtype == torch.int8
        dtype = value_dtype(dtype)

        def frozen(module: Any) -> Any:
            if in_bytes:
                return search_copy(module, torch.int8)
            if dtype == torch.float32:
                return search_copy(module, dtype)
            return copy.deepcopy(module).to(dtype).eval().requires_grad_(False)

        base = network.base_model
        self._normalises, self._dtype, self._device = normalises, dtype, network.device
        self._norm_first = network.config.do_stable_layer_norm
        self._per_channel_norm = network.config.feat_extract_norm == "group"
        first, *rest = base.feature_extractor.conv_layers
        self._first = copy.deepcopy(first).requires_grad_(False)
        self._convolutions = [Convolution(layer.conv, dtype) for layer in rest]
        self._frames = base._get_feat_extract_output_lengths
        self._norms = [frozen(getattr(layer, "layer_norm", torch.nn.Identity())) for layer in rest]
        self._projection = frozen(base.feature_projection)
        self._on_gpu = network.device.type == "cuda"
        self._length_step = _GPU_LENGTH_STEP if self._on_gpu else _CPU_LENGTH_STEP if refined else 1
        self._position = _positional(base.encoder.pos_conv_embed.conv, dtype)
        self._encoder_norm = frozen(base.encoder.layer_norm)
        self._layers = frozen(base.encoder.layers)
        if refined:
            for layer, stock in zip(self._layers, base.encoder.layers, strict=True):
                layer.attention.k_proj = _CentredKeys(frozen(_unbiased(stock.attention.k_proj)))
        self._head = copy.deepcopy(network.lm_head).requires_grad_(False)

    def __call__(self, clips: Sequence[Tensor], damping: Damping) -> list[Tensor]:
        batch = Ragged.of(clips).to(self._device)
        audio = _normalised(batch) if self._normalises else batch.values
        audio = functional.pad(audio, (0, -audio.shape[1] % self._length_step))
        lengths = torch.tensor(batch.lengths)
        hidden, frames = self._features(audio, lengths), self._frames(lengths)
        if not self._on_gpu:
            hidden = hidden[:, : frames.max()]
        logits = self._head(self._context(hidden, frames, damping).float()).cpu()
        return list(Ragged(logits, frames.tolist()).rows())

    def _features(self, audio: Tensor, lengths: Tensor) -> Tensor:
        hidden = self._first.activation(self._first_layer(audio, lengths).to(self._dtype))
        for convolution, norm in zip(self._convolutions, self._norms, strict=True):
            hidden = self._first.activation(norm(convolution(hidden)))
        projected = self._projection(hidden)
        return projected[0] if isinstance(projected, tuple) else projected

    def _first_layer(self, audio: Tensor, lengths: Tensor) -> Tensor:
        """In float32: bfloat16 samples would carry rounding noise as loud as a perturbation."""
        conv, norm = self._first.conv, self._first.layer_norm
        size, stride = conv.kernel_size[0], conv.stride[0]
        windows, frames = audio.unfold(1, size, stride), (lengths - size) // stride + 1
        filters = conv.weight[:, 0].T
        if not self._per_channel_norm:
            return norm(functional.linear(windows, filters.T, conv.bias))
        # Each channel's mean and variance over time follow from those of the few samples in a
        # window, so the norm folds into the filters and never reads the wide activation.
        share = (self._valid(frames, windows) / sent(frames, self._device)[:, None])[..., None]
        centred = windows - (windows * share).sum(1, keepdim=True)
        covariance = in_float64(centred * share).mT @ in_float64(centred)
        variance = ((covariance @ in_float64(filters)) * in_float64(filters)).sum(1, keepdim=True)
        scaled = filters * (norm.weight * (variance.float().to(self._device) + norm.eps).rsqrt())
        with_bias = torch.cat([scaled, norm.bias.expand(len(audio), 1, -1)], 1)
        return functional.pad(centred, (0, 1), value=1.0) @ with_bias

    def _context(self, hidden: Tensor, frames: Tensor, damping: Damping) -> Tensor:
        mask = None
        if frames.min() < hidden.shape[1]:
            valid = self._valid(frames, hidden)
            hidden, mask = hidden * valid[..., None], valid[:, None, None]
        position = self._position(_damped(hidden, damping.position))[:, : hidden.shape[1]]
        hidden = hidden + self._first.activation(position)
        if self._norm_first:
            for layer in self._layers:
                hidden = hidden + _attend(layer, layer.layer_norm(hidden), mask, damping)
                hidden = hidden + _feed(layer, layer.final_layer_norm(hidden), damping)
            return self._encoder_norm(hidden)
        hidden = self._encoder_norm(hidden)
        for layer in self._layers:
            hidden = layer.layer_norm(hidden + _attend(layer, hidden, mask, damping))
            hidden = layer.final_layer_norm(hidden + _feed(layer, hidden, damping))
        return hidden

    def _valid(self, frames: Tensor, padded: Tensor) -> Tensor:
        return sent(torch.arange(padded.shape[1]) < frames[:, None], self._device)


def _normalised(clips: Ragged) -> Tensor:
    mask = clips.mask()
    shares = mask / mask.sum(1, keepdim=True)
    centred = (clips.values - (clips.values * shares).sum(1, keepdim=True)) * mask
    return centred * ((centred.square() * shares).sum(1, keepdim=True) + VARIANCE_FLOOR).rsqrt()


def _positional(conv: Any, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    # In bfloat16, oneDNN never returns from so long a convolution with one channel in each group.
    if conv.weight.is_cuda or (dtype != torch.float32 and conv.groups == conv.in_channels):
        return LongConvolution(conv)
    return Convolution(conv, dtype)


def _unbiased(linear: torch.nn.Linear) -> torch.nn.Linear:
    bare = copy.deepcopy(linear)
    bare.register_parameter("bias", None)
    return bare


def _damped(hidden: Tensor, share: float) -> Tensor:
    """The same values, with `share` of the gradient."""
    if share in (0, 1):
        return hidden if share else hidden.detach()
    return hidden.detach().lerp(hidden, share)


def _feed(layer: Any, hidden: Tensor, damping: Damping) -> Tensor:
    return layer.feed_forward(_damped(hidden, damping.feed_forward))


def _attend(layer: Any, hidden: Tensor, mask: Tensor | None, damping: Damping) -> Tensor:
    attention, addresses = layer.attention, _damped(hidden, damping.attention_weights)
    query, key, value = (
        projected.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
        for projected in (
            attention.q_proj(addresses),
            attention.k_proj(addresses),
            attention.v_proj(_damped(hidden, damping.attention_values)),
        )
    )
    if hidden.is_cpu and mask is None and hidden.shape[1] <= _PLAIN_ATTENTION_FRAMES:
        mixed = (query * attention.scaling @ key.mT).softmax(-1) @ value
    else:
        mixed = functional.scaled_dot_product_attention(query, key, value, mask)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))
