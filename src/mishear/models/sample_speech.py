"""Speech for trying a model out."""

from importlib import resources

import torch
from torch import Tensor

from mishear.inputs.audio import load_audio


def sample_speech(rate: int) -> Tensor:
    """The bundled clip: one English sentence of 2.4 s."""
    with resources.as_file(resources.files("mishear") / "data/demo.flac") as path:
        return torch.from_numpy(load_audio(path).resampled(rate).samples)
