"""What a beam search costs in passes: timed once, then remembered.

The charge decides where a search ends, so a figure that moved with the machine's load would give
another file for the same seed.
"""

import hashlib
import math
import time
from collections.abc import Callable

from filelock import FileLock
from huggingface_hub import cached_assets_path

from mishear.models.base import FORWARD_PASSES
from mishear.storage.files import check_format, read_json, strict_json, write_atomically

_FORMAT = 1


def decoding_passes(
    key: str, decode: Callable[[], object], one_pass: Callable[[], object]
) -> float:
    """The ratio of the two times, as a power of two. `key` names the model and the device."""
    folder = cached_assets_path("mishear", "decoding-cost")
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            ratio = _seconds(decode) / _seconds(one_pass)
            passes = max(2.0 ** round(math.log2(ratio)), FORWARD_PASSES)
            write_atomically(path, strict_json({"format": _FORMAT, "passes": passes}))
        stored = read_json(path)
    check_format(stored.get("format"), _FORMAT, path)
    return float(stored["passes"])


def _seconds(work: Callable[[], object]) -> float:
    """The shorter of two runs, since the first one warms up."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
