"""A loaded transformers model with its extractor and tokenizer: what every adapter starts from."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor

from mishear.models.arithmetic import exact_arithmetic
from mishear.models.base import evaluating, require_finite
from mishear.models.loading.hub import quiet_transformers
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import Inputs, checked_front_end, stock_inputs
from mishear.models.networks.search_copy import search_copy
from mishear.models.weights import weights_digest

_WAV2VEC2_KIN = ("wav2vec2", "hubert", "wavlm", "data2vec", "unispeech", "sew")


class PretrainedModel:
    """A family of transformers' networks. A network is in float32, and is left as it came."""

    architectures: ClassVar[Mapping[str, str]]
    """How the names of its classes end, each with the class of transformers that loads it."""

    def __init__(self, parts: Pretrained) -> None:
        self._parts, self.stock = parts, parts.network
        self.name, self.revision, self.language = parts.name, parts.revision, parts.language
        self.rate: int = parts.extractor.sampling_rate
        self.device: torch.device = parts.network.device
        kind = parts.network.config.model_type
        self.family = "wav2vec2" if kind.startswith(_WAV2VEC2_KIN) else kind.partition("_")[0]

    @property
    def stock_parts(self) -> tuple[Any, Any, Any]:
        """transformers' network, feature extractor and tokenizer. Copy them before any change."""
        return self.stock, self._parts.extractor, self._parts.tokenizer

    @property
    def weights_sha256(self) -> str:
        return weights_digest(self._parts, *self.stock_parts)


class NetworkModel(PretrainedModel):
    """One that is searched through its own modules, behind a twin of its feature extractor."""

    damped = True
    max_samples: int | None = None

    def __init__(self, parts: Pretrained) -> None:
        PretrainedModel.__init__(self, parts)
        self.front_end = checked_front_end(parts.extractor, parts.name)
        self._copies: dict[torch.dtype, Any] = {}

    def for_search(self, dtype: torch.dtype) -> Any:
        if dtype not in self._copies:
            self._copies[dtype] = search_copy(self.stock, dtype)
        return self._copies[dtype]

    @contextmanager
    def judging(self) -> Iterator[None]:
        with exact_arithmetic(self.device), evaluating(self.stock):
            yield

    def valid_frames(self, inputs: Inputs) -> int | None:
        """How many of the encoder's frames the stock decoder reads; None for all of them."""
        if not hasattr(self.stock, "_get_subsampling_output_length"):
            return None
        return int(self.stock._get_subsampling_output_length(inputs["attention_mask"][0].sum()))

    def generate(self, clip: Tensor, head: torch.nn.Module, **settings: Any) -> list[int]:
        """The stock decoder's tokens. `head` is the part that gives its logits."""
        watched = head.register_forward_hook(lambda _, __, out: require_finite(out, self.name))
        with watched, self.judging():
            return generated_tokens(self.stock, **self.stock_inputs(clip), **settings)

    def stock_inputs(self, clip: Tensor) -> Inputs:
        return stock_inputs(self._parts.extractor, clip, self.device)


def generated_tokens(module: Any, **arguments: Any) -> list[int]:
    """What `generate` writes for one clip, its start token first."""
    with quiet_transformers(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*default `max_length`")  # A transducer sets its own.
        output = module.generate(**arguments, do_sample=False)
    return getattr(output, "sequences", output)[0].tolist()
