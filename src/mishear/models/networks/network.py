"""A loaded transformers model with its extractor and tokenizer: what every adapter starts from."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor

from mishear.models.arithmetic import exact_arithmetic
from mishear.models.base import evaluating, require_finite
from mishear.models.loading.hub import quiet_transformers
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks.front_ends import Inputs, Twin, checked_front_end, stock_inputs
from mishear.models.networks.search_copy import search_copy
from mishear.models.weights import weights_digest
from mishear.storage.digests import content_digest


class PretrainedModel:
    """A family of transformers' networks. A network is in float32, and is left as it came."""

    architectures: ClassVar[Mapping[str, str]]
    """How the names of its classes end, each with the class of transformers that loads it."""
    processor_class: ClassVar[str | None] = None
    """The processor of transformers that writes its prompt, if it needs one."""
    extra: ClassVar[tuple[str, str] | None] = None
    """A module that it needs, and the extra of mishear that brings it."""

    def __init__(self, parts: Pretrained) -> None:
        self._parts, self.stock = parts, parts.network
        self.name, self.revision, self.language = parts.name, parts.revision, parts.language
        self.rate: int = parts.extractor.sampling_rate
        self.device: torch.device = parts.network.device

    @property
    def family(self) -> str:
        """No default guard or witness is of the same."""
        return self.stock.config.model_type.partition("_")[0]

    @property
    def stock_parts(self) -> tuple[Any, Any, Any]:
        """transformers' network, feature extractor and tokenizer. Copy them before any change."""
        return self.stock, self._parts.extractor, self._parts.tokenizer

    @property
    def weights_sha256(self) -> str:
        digest = weights_digest(self._parts, *self.stock_parts)
        return content_digest([digest, self._parts.processing]) if self.processor_class else digest

    @contextmanager
    def judging(self, head: torch.nn.Module | None = None) -> Iterator[None]:
        """`head` is the part that gives the logits, which must be numbers."""
        with ExitStack() as hooks, exact_arithmetic(self.device), evaluating(self.stock):
            if head is not None:
                hooks.enter_context(head.register_forward_hook(self._check_logits))
            yield

    def _check_logits(self, _: object, __: object, output: Any) -> None:
        require_finite(getattr(output, "logits", output), self.name)


class NetworkModel(PretrainedModel):
    """One that is searched through its own modules, behind a twin of its feature extractor."""

    front_ends: ClassVar[Mapping[str, Twin]] = {}
    """By the name of the extractor's class. One that passes on the waveform needs none."""
    damped = True
    max_samples: int | None = None

    def __init__(self, parts: Pretrained) -> None:
        PretrainedModel.__init__(self, parts)
        twins = self.front_ends
        self.front_end = checked_front_end(parts.extractor, parts.name, twins, self.stock_features)
        self._copies: dict[torch.dtype, Any] = {}

    def for_search(self, dtype: torch.dtype) -> Any:
        if dtype not in self._copies:
            self._copies[dtype] = search_copy(self.stock, dtype)
        return self._copies[dtype]

    def valid_frames(self, inputs: Inputs) -> int | None:
        """How many of the encoder's frames the stock decoder reads; None for all of them."""
        if not hasattr(self.stock, "_get_subsampling_output_length"):
            return None
        return int(self.stock._get_subsampling_output_length(inputs["attention_mask"][0].sum()))

    def generate(self, clip: Tensor, head: torch.nn.Module, **settings: Any) -> list[int]:
        """The stock decoder's tokens. `head` is the part that gives its logits."""
        with self.judging(head):
            return generated_tokens(self.stock, **self.stock_inputs(clip), **settings)

    def stock_inputs(self, clip: Tensor) -> Inputs:
        """All that the stock network is given for a clip."""
        return self.stock_features(clip)

    def stock_features(self, clip: Tensor) -> Inputs:
        """What the front end must reproduce."""
        return stock_inputs(self._parts.extractor, clip, self.device)


def generated_tokens(module: Any, **arguments: Any) -> list[int]:
    """What `generate` writes for one clip, after its start token or its prompt."""
    with quiet_transformers(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*default `max_length`")  # A transducer sets its own.
        output = module.generate(**arguments, do_sample=False)
    return getattr(output, "sequences", output)[0].tolist()
