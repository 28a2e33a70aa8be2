"""What the loop and the judge need from a speech recogniser."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, runtime_checkable

import torch
from torch import Tensor

from mishear.errors import InputError
from mishear.models.networks.matrices import has_bfloat16_products, has_byte_products

Precision: TypeAlias = Literal["auto", "float32", "bfloat16"]
FORWARD_PASSES = 1 / 3
"""What a forward-only run counts."""
_BYTES_PER_SAMPLE = 8_000  # Activations of a large wav2vec2.


class NumericalFailure(InputError):
    """A model computed NaN or infinity. That is no reading: neither a success nor robustness."""


@dataclass(frozen=True)
class SearchOptions:
    """What a search allows its view. A recogniser may ignore any of it."""

    precision: Precision = "auto"
    steered: bool = False
    """The gradient need not be the loss's own, if another direction lowers the loss sooner."""
    closely: bool = False
    """A steered search is taking short steps, and wants a direction nearer to the loss's own."""


@dataclass(frozen=True)
class Reading:
    """What one search pass says of each clip."""

    losses: Tensor
    """[clips], float32 on the CPU, differentiable: the target's loss, summed over its tokens."""
    transcripts: list[str]
    """Normalised, from the same pass (teacher-forced in an encoder-decoder). Never a verdict."""


class SearchView(Protocol):
    """A differentiable stand-in for a recogniser, which may approximate it."""

    @property
    def batch_samples(self) -> int:
        """How many samples, padding included, one call should take; 0 for a clip at a time."""

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        """Read mono float32 clips of any lengths; none affects another's result.

        They are on the CPU. A view that has a `device` may also be given them there.
        """

    def passes(self, samples: int) -> float:
        """The cost of one clip of this length, forward and backward; the whole model's is 1."""


@runtime_checkable
class Transcriber(Protocol):
    """All that a judge or a witness needs. `traits` reads what else it may say of itself."""

    @property
    def rate(self) -> int: ...

    def transcribe(self, clip: Tensor) -> str:
        """What it reads from a mono float32 CPU clip."""


@runtime_checkable
class Recogniser(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def revision(self) -> str | None: ...

    @property
    def rate(self) -> int: ...

    @property
    def max_samples(self) -> int | None:
        """The longest input, if the model has a limit of its own."""

    @property
    def transcribe_passes(self) -> float:
        """What a search is charged for one call of `transcribe`."""

    def encode_target(self, text: str, samples: int) -> Any:
        """Normalised `text` (empty for silence) as the search views take it.

        Raises `InputError` if the model cannot write it for a clip of `samples`.
        """

    def transcribe(self, clip: Tensor) -> str:
        """What the unmodified model reads from a mono CPU clip in float32, normalised."""

    def search_views(self, options: SearchOptions) -> Sequence[SearchView]:
        """Views from the cheapest to the most faithful.

        A search starts on the first, and moves on when `transcribe` keeps refuting it.
        """


def require_finite(logits: Tensor, name: str) -> Tensor:
    """[..., tokens] logits as they came, if each row has a winner. A barred token may be -inf."""
    if not logits.amax(-1).isfinite().all():
        raise NumericalFailure(
            f"numerical failure: {name} computes NaN or infinite logits; check its weights, and "
            "that its front end has a floor under each root and logarithm"
        )
    return logits


def search_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """bfloat16 if asked for, or, for "auto", where the hardware has instructions for it."""
    rounded = has_bfloat16_products(device) if precision == "auto" else precision == "bfloat16"
    return torch.bfloat16 if rounded else torch.float32


def view_dtype(options: SearchOptions, device: torch.device) -> torch.dtype:
    """`search_dtype`, or int8 for a steered search on a processor that lacks bfloat16.

    int8 stands for values in float32 and a gradient that comes back through 8-bit products.
    """
    dtype = search_dtype(options.precision, device)
    free = options.steered and options.precision == "auto" and dtype == torch.float32
    return torch.int8 if free and has_byte_products(device) else dtype


def value_dtype(dtype: torch.dtype) -> torch.dtype:
    """Of the forward pass, for a `view_dtype`."""
    return torch.float32 if dtype == torch.int8 else dtype


def batch_samples_for(device: torch.device, bytes_per_sample: float = _BYTES_PER_SAMPLE) -> int:
    """What fills half of the memory that a GPU has free. On a CPU a batch only costs memory."""
    return int(free_bytes(device) / bytes_per_sample / 2)


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return 0
    kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + kept


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Run a module in eval mode with frozen weights, and hand it back as it came."""
    training = [part for part in module.modules() if part.training]
    learning = [weight for weight in module.parameters() if weight.requires_grad]
    for part in training:
        part.training = False
    for weight in learning:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for part in training:
            part.training = True
        for weight in learning:
            weight.requires_grad_(True)
