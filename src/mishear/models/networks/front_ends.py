"""Feature extractors written in torch, so that gradients reach the audio.

A verdict always comes from the model's own extractor. These serve the search, and each is
compared with that extractor before it is used.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from mishear.errors import InputError
from mishear.models.sample_speech import sample_speech

Inputs: TypeAlias = dict[str, Tensor]
FrontEnd: TypeAlias = Callable[[Tensor], Inputs]
"""From float32 [batch, samples], without padding, to the network's keyword arguments."""

OWN_ADAPTER = "write an adapter for it and give package.module:factory"
_TOLERANCE = 0.01  # Of the features' norm.


def stock_inputs(extractor: Any, clip: Tensor, device: torch.device) -> Inputs:
    """What the model's own extractor makes of one clip."""
    samples = clip.detach().float().cpu().numpy()
    inputs = extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="pt")
    return {key: value.to(device) for key, value in inputs.items()}


def checked_front_end(extractor: Any, name: str) -> FrontEnd:
    """The differentiable twin of `extractor`, if there is one and it gives the same features."""
    kind = type(extractor).__name__
    reads_waveform = "input_values" in extractor.model_input_names
    twin = FRONT_ENDS.get(kind, _waveform if reads_waveform else None)
    if twin is None:
        raise InputError(
            f"{name} makes its features with {kind}, which mishear cannot differentiate: "
            f"{OWN_ADAPTER}"
        )
    front_end = partial(twin, extractor)
    speech = sample_speech(extractor.sampling_rate)
    for clip in (speech, speech[: -extractor.sampling_rate // 100]):  # Odd and even in frames.
        ours = front_end(clip[None])
        for key, stock in stock_inputs(extractor, clip, clip.device).items():
            if key not in ours or not _agree(ours[key].float(), stock.float()):
                raise InputError(
                    f"{name} has a {kind} whose {key} mishear does not reproduce: {OWN_ADAPTER}"
                )
    return front_end


def _agree(ours: Tensor, stock: Tensor) -> bool:
    return ours.shape == stock.shape and bool((ours - stock).norm() <= _TOLERANCE * stock.norm())


def _waveform(extractor: Any, audio: Tensor) -> Inputs:
    if getattr(extractor, "do_normalize", False):
        audio = functional.layer_norm(audio, audio.shape[-1:], eps=1e-7)
    inputs = {"input_values": audio}
    if extractor.return_attention_mask:
        inputs["attention_mask"] = torch.ones_like(audio, dtype=torch.long)
    return inputs


def _parakeet(extractor: Any, audio: Tensor) -> Inputs:
    """NeMo's log-mel bands, each normalised over time. The last frame counts as padding."""
    audio = audio - (extractor.preemphasis or 0) * functional.pad(audio, (1, -1))
    window = torch.hann_window(extractor.win_length, periodic=False, device=audio.device)
    sizes = extractor.n_fft, extractor.hop_length, extractor.win_length
    spectrum = torch.stft(audio, *sizes, window, pad_mode="constant", return_complex=True)
    bands = torch.log(extractor.mel_filters.to(audio) @ _power(spectrum) + 2**-24).mT[:, :-1]
    deviation = (bands.var(1, keepdim=True) + 1e-20).sqrt()  # A band may be constant.
    features, mask = _padded((bands - bands.mean(1, keepdim=True)) / (deviation + 1e-5), 1, 0.0)
    return {"input_features": features, "attention_mask": mask}


def _seamless(extractor: Any, audio: Tensor) -> Inputs:
    """Kaldi's log-mel bands, each normalised over time, with neighbouring frames stacked."""
    frames = (audio * 2**15).unfold(-1, len(extractor.window), 160)
    frames = frames - frames.mean(-1, keepdim=True)
    frames = frames - 0.97 * torch.cat([frames[..., :1], frames[..., :-1]], -1)
    power = _power(torch.fft.rfft(frames * audio.new_tensor(extractor.window), 512))
    bands = (power @ audio.new_tensor(extractor.mel_filters)).clamp(min=2**-23).log()
    bands = (bands - bands.mean(1, keepdim=True)) / (bands.var(1, keepdim=True) + 1e-7).sqrt()
    features, mask = _padded(bands, bands.shape[1] % 2, extractor.padding_value)
    stride = extractor.stride
    whole = features.shape[1] // stride * stride
    return {
        "input_features": features[:, :whole].unflatten(1, (-1, stride)).flatten(2),
        "attention_mask": mask[:, 1:whole:stride],
    }


def _power(spectrum: Tensor) -> Tensor:
    """Without the root of `abs`, which has no gradient at zero."""
    return spectrum.real.square() + spectrum.imag.square()


def _padded(features: Tensor, frames: int, value: float) -> tuple[Tensor, Tensor]:
    mask = torch.ones_like(features[..., 0], dtype=torch.long)
    padded = functional.pad(features, (0, 0, 0, frames), value=value)
    return padded, functional.pad(mask, (0, frames))


FRONT_ENDS: dict[str, Callable[[Any, Tensor], Inputs]] = {
    "ParakeetFeatureExtractor": _parakeet,
    "SeamlessM4TFeatureExtractor": _seamless,
}
"""By the name of the extractor's class, for those that make features."""
