"""What hardening trains in a CTC model."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import checked_front_end
from mishear.models.networks.trained_part import TrainedPart

_LEAST_S = 0.5  # Shorter audio may leave a CTC model no frame.


class CtcNetwork(TrainedPart):
    """The whole network, up to each frame's log-probabilities."""

    damped = True

    def __init__(self, model: Pretrained, dtype: torch.dtype) -> None:
        super().__init__(model.network, model.network.device, dtype)
        self._front_end = checked_front_end(model.extractor, model.name)
        self._least_samples = round(_LEAST_S * model.extractor.sampling_rate)

    def forward(self, clips: Sequence[Tensor], whole: bool) -> Tensor:
        inputs = self._front_end(self._audio(clips, max(self._least_samples, *map(len, clips))))
        with self._rounding():
            logits = self.part(**inputs).logits
        return logits.float().log_softmax(-1)

    def distance(self, heard: Tensor, meant: Tensor) -> Tensor:
        return functional.kl_div(heard, meant, reduction="none", log_target=True).sum((1, 2))
