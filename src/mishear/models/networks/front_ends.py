"""Feature extractors written in torch, so that gradients reach the audio.

A verdict always comes from the model's own extractor. These serve the search, and each is
compared with that extractor before it is used. Here is what several families share.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from mishear.errors import InputError
from mishear.models.sample_speech import sample_speech

Inputs: TypeAlias = dict[str, Tensor]
FrontEnd: TypeAlias = Callable[[Tensor], Inputs]
"""From float32 [batch, samples], without padding, to the network's keyword arguments."""
Twin: TypeAlias = Callable[[Any, Tensor], Inputs]
"""A front end that is given the stock extractor first, for its settings."""

OWN_ADAPTER = "write an adapter for it and give package.module:factory"
_TOLERANCE = 0.01  # Of the features' norm.


class UnknownFrontEnd(InputError):
    """The model can be run, but no gradient would reach the audio."""


def stock_inputs(extractor: Any, clip: Tensor, device: torch.device) -> Inputs:
    """What the model's own extractor makes of one clip."""
    samples = clip.detach().float().cpu().numpy()
    inputs = extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="pt")
    return tensors_on(device, inputs)


def tensors_on(device: torch.device, inputs: Mapping[str, Any]) -> Inputs:
    return {key: each.to(device) for key, each in inputs.items() if isinstance(each, Tensor)}


def checked_front_end(
    extractor: Any,
    name: str,
    twins: Mapping[str, Twin],
    stock: Callable[[Tensor], Inputs] | None = None,
) -> FrontEnd:
    """The twin of `extractor`, if its family has one and it gives the same features.

    `twins` goes by the name of the extractor's class. `stock` gives the features that the model
    really gets, where its processor has a say in them.
    """
    kind = type(extractor).__name__
    reads_waveform = "input_values" in extractor.model_input_names
    twin = twins.get(kind, _waveform if reads_waveform else None)
    if twin is None:
        raise UnknownFrontEnd(
            f"{name} makes its features with {kind}, which mishear cannot differentiate: "
            f"{OWN_ADAPTER}"
        )
    front_end = partial(twin, extractor)
    speech = sample_speech(extractor.sampling_rate)
    for clip in (speech, speech[: -extractor.sampling_rate // 100]):  # Odd and even in frames.
        ours = front_end(clip[None])
        for key, its in (
            stock(clip) if stock else stock_inputs(extractor, clip, clip.device)
        ).items():
            if key not in ours or not _agree(ours[key].float(), its.float().cpu()):
                raise UnknownFrontEnd(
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


def nemo_bands(extractor: Any, audio: Tensor) -> Inputs:
    """NeMo's log-mel bands, each normalised over time. The last frame counts as padding."""
    audio = audio - (extractor.preemphasis or 0) * functional.pad(audio, (1, -1))
    window = torch.hann_window(extractor.win_length, periodic=False, device=audio.device)
    sizes = extractor.n_fft, extractor.hop_length, extractor.win_length
    spectrum = torch.stft(audio, *sizes, window, pad_mode="constant", return_complex=True)
    bands = torch.log(extractor.mel_filters.to(audio) @ power(spectrum) + 2**-24).mT[:, :-1]
    deviation = (bands.var(1, keepdim=True) + 1e-20).sqrt()  # A band may be constant.
    features, mask = padded((bands - bands.mean(1, keepdim=True)) / (deviation + 1e-5), 1, 0.0)
    return {"input_features": features, "attention_mask": mask}


def whisper_bands(extractor: Any, audio: Tensor) -> Tensor:
    """[batch, bands, frames] of audio that is already padded."""
    window = torch.hann_window(extractor.n_fft, device=audio.device)
    spectrum = torch.stft(
        audio, len(window), extractor.hop_length, window=window, return_complex=True
    )
    return scaled_log(audio.new_tensor(extractor.mel_filters.T) @ power(spectrum[..., :-1]))


def scaled_log(bands: Tensor, range_bels: float = 8.0) -> Tensor:
    """Whisper's compression of [batch, bands, frames], with a floor below each clip's peak."""
    bels = bands.clamp(min=1e-10).log10()
    return torch.maximum(bels, bels.amax((1, 2), keepdim=True) - range_bels) / 4 + 1


def htk_bands(
    audio: Tensor, sample_rate: int, n_fft: int, win_length: int, hop_length: int, n_mels: int
) -> Tensor:
    """[batch, bands, frames] of power, as torchaudio's `MelSpectrogram` with these arguments."""
    window = torch.hann_window(win_length, device=audio.device)
    spectrum = torch.stft(audio, n_fft, hop_length, win_length, window, return_complex=True)
    return audio.new_tensor(_htk_filters(sample_rate, n_fft, n_mels)) @ power(spectrum)


@cache
def _htk_filters(rate: int, n_fft: int, bands: int) -> Any:
    from transformers.audio_utils import mel_filter_bank

    return mel_filter_bank(n_fft // 2 + 1, bands, 0, rate // 2, rate, mel_scale="htk").T


def power(spectrum: Tensor) -> Tensor:
    """Without the root of `abs`, which has no gradient at zero."""
    return spectrum.real.square() + spectrum.imag.square()


def padded(features: Tensor, frames: int, value: float) -> tuple[Tensor, Tensor]:
    mask = torch.ones_like(features[..., 0], dtype=torch.long)
    padded = functional.pad(features, (0, 0, 0, frames), value=value)
    return padded, functional.pad(mask, (0, frames))
