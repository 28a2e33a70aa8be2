"""A program that follows a release's docs keeps working: names may be added, none removed."""

import json
from pathlib import Path

import pytest
from released import surface

RELEASED = json.loads((Path(__file__).parent / "version_2" / "surface.json").read_text())


@pytest.fixture(scope="module")
def now():
    return surface.documented()


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_takes_what_it_took(now, command):
    before, after = RELEASED["flags"][command], now["flags"][command]
    assert before["options"].items() <= after["options"].items()
    assert set(after["required"]) <= set(before["required"])
    assert after["arguments"] >= before["arguments"]


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_documented_call_takes_what_it_took(now, name):
    before, after = ([p.split() for p in each["signatures"][name]] for each in (RELEASED, now))
    keywords = {key for key, kind, *_ in before if kind == "KEYWORD_ONLY"}
    takes_any = any(kind == "VAR_KEYWORD" for _, kind, *_ in after)
    assert takes_any or keywords <= {key for key, *_ in after}
    assert {key for key, _, *needed in after if needed} <= {k for k, _, *n in before if n}
    places = [key for key, kind, *_ in before if kind.startswith("POSITIONAL")]
    assert [key for key, kind, *_ in after if kind.startswith("POSITIONAL")][
        : len(places)
    ] == places
