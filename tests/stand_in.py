"""A device that computes on the CPU, and refuses what CUDA would.

It registers a backend of torch for the whole process, so tests use it in a process of their own.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
torch.standin.get_amp_supported_dtype = lambda: [torch.bfloat16, torch.float16]
DEVICE, CPU = torch.device("standin", 0), torch.device("cpu")
aten = torch.ops.aten
TRANSFERS = (aten._to_copy.default, aten.copy_.default)
INDEXING = (
    aten.index.Tensor,
    aten.index_put.default,
    aten.index_put_.default,
    aten._index_put_impl_.default,
)
READING = (aten._local_scalar_dense.default, aten.equal.default, aten.nonzero.default)


class OnDevice(torch.Tensor):
    waits = 0
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        wrapper = cls._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=DEVICE, **layout
        )
        wrapper.held = held
        return wrapper

    def __getitem__(self, index):
        return super().__getitem__(torch.tensor(index) if isinstance(index, list) else index)

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, **_):
        raise TypeError("can't convert a device's tensor to numpy")

    def __repr__(self):
        return f"OnDevice({self.held})"

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return computed(operation, args, kwargs or {})


def lstm_cell(from_input, from_hidden, cell, *biases):
    """Only devices have this kernel."""
    enter, forget, new, leave = (from_input + from_hidden + sum(biases)).chunk(4, 1)
    cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
    return leave.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


def computed(operation, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    reads_device = any(isinstance(each, OnDevice) for each in tensors)
    asked = kwargs.get("device")
    there = asked.type == DEVICE.type if asked else reads_device
    if not (there or reads_device):
        return operation(*args, **kwargs)
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{operation} was given a generator of the CPU")
    mixed = any(not isinstance(each, OnDevice) and each.ndim for each in tensors)
    may_mix = operation in TRANSFERS or (operation in INDEXING and isinstance(args[0], OnDevice))
    if reads_device and mixed and not may_mix:
        raise RuntimeError(f"{operation} was given tensors on two devices")
    if operation is aten.copy_.default:
        there = isinstance(args[0], OnDevice)
    OnDevice.waits += operation in READING or (operation in TRANSFERS and not there)
    held, options = tree_map(lambda x: x.held if isinstance(x, OnDevice) else x, (args, kwargs))
    kernel = lstm_cell if operation is aten._thnn_fused_lstm_cell.default else operation
    result = kernel(*held, **options | ({"device": CPU} if asked else {}))
    if not there:
        return result
    # A conjugate is only marked as such, and the wrapper would lose the mark.
    result = tree_map(
        lambda x: OnDevice(x.resolve_conj().resolve_neg()) if isinstance(x, torch.Tensor) else x,
        result,
    )
    return return_and_correct_aliasing(operation, args, kwargs, result) if reads_device else result


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return computed(operation, args, kwargs or {})


def by_way_of_the_cpu(make):
    """For the functions that fill a device's memory behind the dispatcher."""

    def made(data, dtype=None, device=None, **more):
        if isinstance(data, list):
            data = [each.item() if isinstance(each, OnDevice) else each for each in data]
        return make(data, dtype=dtype, **more).to(device)

    return made


@contextmanager
def stand_in():
    # torch lists its factories at the first use. Were ours listed, transformers would load models
    # with their buffers unfilled.
    with torch.device("meta"):
        torch.empty(0)
    makers = {name: by_way_of_the_cpu(getattr(torch, name)) for name in ("tensor", "as_tensor")}
    with patch.multiple(torch, **makers), Factories():
        yield DEVICE
