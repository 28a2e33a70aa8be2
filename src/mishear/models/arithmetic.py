"""torch's global settings, changed for a block and left as they were."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def true_float32() -> Iterator[None]:
    """No TF32 or bfloat16 inside float32 products, whichever of torch's two interfaces allowed it.

    Where the two disagree, torch refuses to read the older one. So that one is changed too, if it
    can be read.
    """
    backends: Any = torch.backends
    cudnn, onednn = backends.cudnn, backends.mkldnn
    with ExitStack() as undo:
        with suppress(RuntimeError):
            if (precision := torch.get_float32_matmul_precision()) != "highest":
                undo.enter_context(_setting(onednn.matmul, "fp32_precision", "ieee"))
                undo.callback(torch.set_float32_matmul_precision, precision)
                torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            undo.enter_context(_setting(cudnn, "allow_tf32", False))
        # From the top down, so that a part which only inherits its value is never given one.
        on_gpu = cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul
        for part in (backends, *on_gpu, onednn.conv, onednn.rnn, onednn.matmul):
            if part.fp32_precision != "none":
                undo.enter_context(_setting(part, "fp32_precision", "ieee"))
        yield


@contextmanager
def exact_arithmetic(device: torch.device) -> Iterator[None]:
    """True float32 without gradients, and without kernels that are chosen by their timing."""
    with (
        torch.no_grad(),
        torch.autocast(device.type, enabled=False),
        true_float32(),
        _setting(torch.backends.cudnn, "benchmark", False),
    ):
        yield


def without_cudnn() -> AbstractContextManager[None]:
    """cuDNN has no backward pass for a recurrent layer in eval mode."""
    return _setting(torch.backends.cudnn, "enabled", False)


@contextmanager
def _setting(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    with ExitStack() as undo:
        if before != value:
            undo.callback(setattr, owner, name, before)
            setattr(owner, name, value)
        yield


def in_float64(values: torch.Tensor) -> torch.Tensor:
    return (values.cpu() if values.is_mps else values).double()  # Apple's GPUs have no float64.
