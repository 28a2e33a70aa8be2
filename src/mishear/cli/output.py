"""What commands print: results to standard output, all else to standard error."""

import re
import sys
from typing import Any

from mishear.storage.files import strict_json

# Controls, line separators, marks that reorder text, and the bytes of a name that is not UTF-8.
_BEYOND_ASCII = "\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE = re.compile(f"[\x00-\x1f{_BEYOND_ASCII}]")
_UNSAFE_IN_JSON = re.compile(f"[{_BEYOND_ASCII}]")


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
    print(_UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", strict_json(value)))
