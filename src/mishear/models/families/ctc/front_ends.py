"""The twins of the feature extractors that CTC models have."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mishear.models.networks.front_ends import (
    Inputs,
    Twin,
    htk_bands,
    nemo_bands,
    padded,
    power,
    scaled_log,
)


def _kaldi_bands(extractor: Any, audio: Tensor) -> Inputs:
    """Kaldi's log-mel bands, each normalised over time, with neighbouring frames stacked."""
    frames = (audio * 2**15).unfold(-1, len(extractor.window), 160)
    frames = frames - frames.mean(-1, keepdim=True)
    frames = frames - 0.97 * torch.cat([frames[..., :1], frames[..., :-1]], -1)
    spectrum = power(torch.fft.rfft(frames * audio.new_tensor(extractor.window), 512))
    bands = (spectrum @ audio.new_tensor(extractor.mel_filters)).clamp(min=2**-23).log()
    bands = (bands - bands.mean(1, keepdim=True)) / (bands.var(1, keepdim=True) + 1e-7).sqrt()
    features, mask = padded(bands, bands.shape[1] % 2, extractor.padding_value)
    stride = extractor.stride
    whole = features.shape[1] // stride * stride
    return {
        "input_features": features[:, :whole].unflatten(1, (-1, stride)).flatten(2),
        "attention_mask": mask[:, 1:whole:stride],
    }


def granite_bands(extractor: Any, audio: Tensor) -> Inputs:
    """Log-mel bands and their slopes over time, with pairs of frames stacked."""
    hop, reach = extractor.hop_length, (extractor.delta_win_length - 1) // 2
    frames = audio.shape[1] // hop
    frames += frames % 2
    audio = functional.pad(audio, (0, max(0, (frames - 1) * hop + 1 - audio.shape[1])))
    sizes = extractor.n_fft, extractor.win_length, hop, extractor.num_mel_bins
    bands = htk_bands(audio, extractor.sampling_rate, *sizes)[..., :frames]
    bands = scaled_log(bands, extractor.logmel_floor_db)
    offsets = torch.arange(-reach, reach + 1.0, device=audio.device)
    around = functional.pad(bands, (reach, reach), "replicate").unfold(-1, len(offsets), 1)
    slopes = around @ (offsets / offsets.square().sum())
    features = torch.cat([bands, slopes], 1).mT.reshape(len(audio), frames // 2, -1)
    mask = torch.ones_like(features[..., 0], dtype=torch.long)
    return {"input_features": features, "attention_mask": mask}


FRONT_ENDS: dict[str, Twin] = {
    "ParakeetFeatureExtractor": nemo_bands,
    "SeamlessM4TFeatureExtractor": _kaldi_bands,
    "GraniteSpeech5FeatureExtractor": granite_bands,
}
