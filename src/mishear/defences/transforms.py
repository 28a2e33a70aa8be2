"""Input transformations as channel steps. Each is exact forward, and has a useful gradient.

Every function takes the model's rate and its own parameters, checks them, and returns the step.
"""

import torch
from scipy.signal import firwin
from torch import Generator, Tensor

from mishear.channel.base import Step
from mishear.channel.codecs import check_bit_rate, round_trip
from mishear.channel.gradients import on_audio, straight_through
from mishear.errors import InputError
from mishear.hearing.masking import Masking

_FILTER_S = 0.016
_DENOISE_FRAME_S = 0.032
_NOISE_FRAMES_SHARE = 0.1
_OVERSUBTRACTION = 2.0
_SOXR_CUTOFF = 0.957
"""Where soxr's filter is 6 dB down, as a share of the lower Nyquist frequency."""


def quantise(rate: int, bits: float = 8) -> Step:
    if bits not in range(2, 17):
        raise InputError(f"quantise takes a whole number of bits from 2 to 16, not {bits:g}")
    levels = 2 ** (bits - 1)
    return straight_through(lambda x, _: (x * levels).round().clamp(-levels, levels - 1) / levels)


def lowpass(rate: int, cutoff_hz: float = 4000) -> Step:
    """A linear-phase filter with its delay taken out."""
    if not 100 <= cutoff_hz < rate / 2:
        raise InputError(f"lowpass takes from 100 to under {rate / 2:g} Hz, not {cutoff_hz:g}")
    delay = round(_FILTER_S * rate / 2)
    taps = torch.from_numpy(firwin(2 * delay + 1, cutoff_hz, window=("kaiser", 8), fs=rate)).float()

    def step(copies: Tensor, _: Generator) -> Tensor:
        samples = copies.shape[1]
        size = 1 << (samples + 2 * delay).bit_length()
        spectrum = torch.fft.rfft(copies, size) * torch.fft.rfft(taps, size)
        return torch.fft.irfft(spectrum, size)[:, delay : delay + samples]

    return step


def downsample(rate: int, low_rate: float = 8000) -> Step:
    """Down to `low_rate` and up again. That is a low-pass filter, which lends its gradient."""
    if not 1000 <= low_rate < rate:
        raise InputError(f"downsample takes a rate from 1000 to under {rate} Hz, not {low_rate:g}")
    exact = on_audio(lambda audio: audio.resampled(round(low_rate)).resampled(rate), rate)
    return straight_through(exact, lowpass(rate, _SOXR_CUTOFF * low_rate / 2))


def mp3(rate: int, kbit_s: float = 32) -> Step:
    return _coded("mp3", rate, kbit_s)


def opus(rate: int, kbit_s: float = 16) -> Step:
    return _coded("opus", rate, kbit_s)


def denoise(rate: int, depth_db: float = 20) -> Step:
    """Spectral subtraction of the noise in the quietest frames, by at most `depth_db`."""
    if not 0 < depth_db <= 100:
        raise InputError(f"denoise takes a depth above 0 and up to 100 dB, not {depth_db:g}")
    size = round(_DENOISE_FRAME_S * rate)
    window = torch.hann_window(size)

    def step(copies: Tensor, _: Generator) -> Tensor:
        spectrum = torch.stft(copies, size, window=window, pad_mode="constant", return_complex=True)
        power = spectrum.real.square() + spectrum.imag.square() + 1e-10
        count = max(1, round(_NOISE_FRAMES_SHARE * power.shape[2]))
        quietest = power.sum(1, keepdim=True).topk(count, largest=False).indices
        noise = power.take_along_dim(quietest, 2).mean(2, keepdim=True)
        gain = (1 - _OVERSUBTRACTION * noise / power).clamp(min=10 ** (-depth_db / 10)).sqrt()
        return torch.istft(spectrum * gain, size, window=window, length=copies.shape[1])

    return step


def masking(rate: int, margin_db: float = 0) -> Step:
    """Drop what lies under the clip's own masking threshold, raised by `margin_db`."""
    if not -60 <= margin_db <= 60:
        raise InputError(f"masking takes a margin from -60 to 60 dB, not {margin_db:g}")

    def audible_part(clip: Tensor) -> Tensor:
        if not clip.any():
            return clip
        mask = Masking(clip.detach(), rate)
        audible = mask.level_db(clip.detach()) > mask.threshold_db + margin_db
        return mask.istft(mask.stft(clip) * audible)

    return lambda copies, _: torch.stack([audible_part(clip) for clip in copies])


def noise(rate: int, snr_db: float = 25) -> Step:
    """White noise, `snr_db` under the clip."""
    if not -20 <= snr_db <= 100:
        raise InputError(f"smoothing takes an SNR from -20 to 100 dB, not {snr_db:g}")

    def step(copies: Tensor, generator: Generator) -> Tensor:
        level = copies.detach().square().mean(1, keepdim=True).sqrt() * 10 ** (-snr_db / 20)
        return copies + level * torch.randn(copies.shape, generator=generator)

    return step


def _coded(codec: str, rate: int, kbit_s: float) -> Step:
    check_bit_rate(codec, kbit_s, rate)
    return straight_through(on_audio(lambda audio: round_trip(audio, codec, kbit_s), rate))
