"""A loaded transformers model with its extractor and tokenizer: what every adapter starts from."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from mishear.models.base import evaluating, exact_arithmetic, require_finite
from mishear.models.loading.hub import quiet_transformers
from mishear.models.networks.front_ends import Inputs, checked_front_end, stock_inputs
from mishear.models.networks.search_copy import search_copy
from mishear.models.weights import weights_digest

_WAV2VEC2_KIN = ("wav2vec2", "hubert", "wavlm", "data2vec", "unispeech", "sew")


class Network:
    """`stock` is in float32 on its device, and is always left as it came."""

    def __init__(
        self, stock: Any, extractor: Any, tokenizer: Any, *, name: str, revision: str | None
    ) -> None:
        self.stock, self.extractor, self.tokenizer = stock, extractor, tokenizer
        self.name, self.revision = name, revision
        self.rate: int = extractor.sampling_rate
        self.device: torch.device = stock.device
        self.front_end = checked_front_end(extractor, name)
        self._copies: dict[torch.dtype, Any] = {}

    @property
    def family(self) -> str:
        kind = self.stock.config.model_type
        return "wav2vec2" if kind.startswith(_WAV2VEC2_KIN) else kind.partition("_")[0]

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
            inputs = stock_inputs(self.extractor, clip, self.device)
            return generated_tokens(self.stock, **inputs, **settings)


class NetworkModel:
    """What a recogniser says of itself that follows from its network."""

    damped = True
    max_samples: int | None = None

    def __init__(self, network: Network) -> None:
        self._network, self.family = network, network.family
        self.name, self.revision, self.rate = network.name, network.revision, network.rate

    @property
    def stock_parts(self) -> tuple[Any, Any, Any]:
        """transformers' network, feature extractor and tokenizer. Copy them before any change."""
        return self._network.stock, self._network.extractor, self._network.tokenizer

    @property
    def weights_sha256(self) -> str:
        network = self._network
        return weights_digest(network, network.stock, network.extractor, network.tokenizer)


def generated_tokens(module: Any, **arguments: Any) -> list[int]:
    """What `generate` writes for one clip, its start token first."""
    with quiet_transformers(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*default `max_length`")  # A transducer sets its own.
        output = module.generate(**arguments)
    return getattr(output, "sequences", output)[0].tolist()
