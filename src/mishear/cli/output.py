"""What commands print: results to standard output, all else to standard error."""

import re
import sys
from typing import Any

from mishear.storage.files import strict_json

# Controls, line separators, marks that reorder text, and the bytes of a name that is not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """One line in which whatever could steer a terminal is written out, as \\n or \\x1b."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(*lines: object) -> None:
    """Print each argument as one line of a result."""
    print(*map(printable, lines), sep="\n", flush=True)


def note(*lines: object) -> None:
    """Print each argument as one line beside the result."""
    print(*map(printable, lines), sep="\n", file=sys.stderr)


def print_json(value: dict[str, Any]) -> None:
    """In ASCII, which is the same in any encoding and cannot steer a terminal."""
    print(strict_json(value, ensure_ascii=True))
