"""Whether an owner has changed what a network computes.

Arithmetic of our own goes round a network's modules. It would miss such a change, which may be a
defence, and so search another model than the one that judges.
"""

from torch import nn

# transformers hooks its layers to record their outputs, and accelerate to place their inputs.
_LIBRARIES = ("torch", "transformers", "accelerate")


def is_altered(network: nn.Module) -> bool:
    """By a hook, a replaced method or a class of their own, at any depth."""
    code = (each for part in network.modules() for each in (type(part), *additions(part)))
    return any(_origin(each) not in _LIBRARIES for each in code)


def additions(part: nn.Module) -> list[object]:
    """Its own hooks, and its method if that is replaced."""
    hooks = (*part._forward_pre_hooks.values(), *part._forward_hooks.values())
    return [*hooks, *([part.forward] if "forward" in vars(part) else [])]


def _origin(code: object) -> str:
    """The package that holds it. `functools.wraps` copies `__module__`, but not the globals."""
    code = getattr(code, "func", code)  # Of a `partial`.
    names = getattr(code, "__globals__", {})
    return str(names.get("__name__") or getattr(code, "__module__", "")).partition(".")[0]
