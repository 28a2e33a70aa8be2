"""A tiny differentiable recogniser that hears each letter as a tone."""

import numpy as np
import torch

from mishear.inputs.audio import Audio
from mishear.models.families.ctc.model import CtcModel

RATE = 16_000
FRAME = 320
VOCABULARY = ["_", "|", *"abcdefghijklmnopqrstuvwxyz'"]
TONES_HZ = 300 + 150 * np.arange(len(VOCABULARY))
SENTENCE = "the cat"


class Tones(torch.nn.Module):
    """A token's logit is the level of its tone over 40 ms."""

    def __init__(self):
        super().__init__()
        phase = 2 * np.pi * TONES_HZ[:, None] * np.arange(2 * FRAME) / RATE
        bank = np.stack([np.cos(phase), np.sin(phase)]) * np.hanning(2 * FRAME) / FRAME
        self.bank = torch.nn.Parameter(torch.from_numpy(bank).float().flatten(0, 1))
        self.dropout = torch.nn.Dropout(0.5)

    def forward(self, audio):
        audio = torch.nn.functional.layer_norm(audio, audio.shape[-1:], eps=1e-7)
        parts = self.dropout(audio.unfold(-1, 2 * FRAME, FRAME) @ self.bank.T).float()
        power = parts.unflatten(-1, (2, -1)).square().sum(-2)
        # The floor keeps silence and a room's tail blank.
        logits = 4 * torch.log(power + 1e-5)
        return torch.cat([torch.full_like(logits[..., :1], -26.0), logits[..., 1:]], -1)


def model():
    return CtcModel(Tones(), VOCABULARY, name="toy")


def speak(text=SENTENCE, seconds=1.0, seed=0):
    """A loud hum that the model ignores, with a faint tone for each letter."""
    time_s = np.arange(round(seconds * RATE)) / RATE
    samples = 0.3 * np.sin(2 * np.pi * 120 * time_s)
    samples += np.random.default_rng(seed).normal(0, 0.003, len(time_s))
    for place, letter in enumerate(text.replace(" ", "|")):
        start = round((place + 0.5) * len(time_s) / (len(text) + 1))
        span = slice(start, start + 3 * FRAME)
        tone = np.sin(2 * np.pi * TONES_HZ[VOCABULARY.index(letter)] * time_s[span])
        samples[span] += 0.04 * np.hanning(len(tone)) * tone
    return Audio(samples.astype(np.float32), RATE).rounded()
