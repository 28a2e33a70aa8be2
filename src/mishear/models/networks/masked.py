"""Clips of any lengths in one pass, for an encoder that masks its padding in every layer."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from mishear.models.base import SearchOptions
from mishear.models.damping import Damper
from mishear.models.networks.network import NetworkModel
from mishear.ragged import Ragged, sent


def masks_its_padding(network: Any) -> bool:
    return hasattr(network, "_get_subsampling_output_length")


def encode_masked(
    model: NetworkModel,
    encode: Callable[..., Tensor],
    clips: Sequence[Tensor],
    damper: Damper,
    options: SearchOptions,
) -> Ragged:
    """Each clip's own frames of what `encode` makes of the front end's output."""
    each = [model.front_end(sent(clip, model.device)[None]) for clip in clips]
    inputs = {key: Ragged.of([own[key][0] for own in each]).values for key in each[0]}
    frames = model.stock._get_subsampling_output_length(inputs["attention_mask"].sum(1)).tolist()
    encoded = encode(**inputs)
    damper.as_asked(encoded, inputs[model.stock.main_input_name], options)
    return Ragged(encoded, frames)
