"""Toy models that leave traces and misbehave, for `model = "rigged:..."` in other processes."""

import os
import time
from pathlib import Path

import torch
import toy

from mishear.attacks.loop import search
from mishear.models.families.ctc.model import CtcModel

FATAL_S = 1.3


def trace(kind):
    """Into the current folder, which new processes inherit."""
    with Path(kind).open("a") as file:
        file.write(f"{os.getpid()}\n")


class Slow(toy.Tones):
    def forward(self, audio):
        if torch.is_grad_enabled():
            trace("passes")
            time.sleep(0.01)
        return super().forward(audio)


class Fatal(toy.Tones):
    def forward(self, audio):
        if audio.shape[-1] == round(FATAL_S * toy.RATE):
            trace("deaths")
            os._exit(9)
        return super().forward(audio)


def slow():
    search.CHECKPOINT_EVERY_S = 0
    trace("loads")
    return CtcModel(Slow(), toy.VOCABULARY, name="toy")


def fatal():
    return CtcModel(Fatal(), toy.VOCABULARY, name="toy")
