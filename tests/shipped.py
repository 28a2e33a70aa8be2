"""Pipelines and detectors around the toy, as a user would write them."""

from types import SimpleNamespace

import numpy as np
import torch
import toy

MODEL = toy.model()
GO_HZ = toy.TONES_HZ[[toy.VOCABULARY.index(letter) for letter in "go"]]


def coarse(clip):
    """It rounds to 7 bits, which undoes an example at the bare model's edge."""
    return MODEL.transcribe(torch.round(clip * 64) / 64).upper()


class Trimming:
    rate = toy.RATE

    def speech_spans(self, clip):
        return [(len(clip) // 2, len(clip))]

    def transcribe(self, clip):
        return MODEL.transcribe(clip[len(clip) // 2 :])


def at_8_khz():
    return SimpleNamespace(rate=8000, transcribe=MODEL.transcribe)


def raises(clip):
    raise KeyError("hot words")


def segments(clip):
    return ["no", "text"]


def level_of_g(copies):
    """The energy around the tone of "g" in the first two thirds, which a search can move."""
    part = copies[:, : 2 * copies.shape[1] // 3]
    near = (torch.fft.rfftfreq(part.shape[1], 1 / toy.RATE) - GO_HZ[0]).abs() < 40
    return 1e6 * torch.fft.rfft(part, norm="forward")[:, near].abs().square().sum(1)


def level_in_numpy(copies):
    return np.asarray(level_of_g(torch.from_numpy(copies.numpy())))


def one_score(copies):
    return copies.sum()


def no_number(copies):
    return copies.sum(1) * torch.nan
