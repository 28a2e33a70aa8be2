"""A program written against a release keeps working: names may be added, and none taken away."""

import json
from pathlib import Path

import pytest
from released import surface

RELEASED = json.loads((Path(__file__).parent / "version_1" / "surface.json").read_text())


@pytest.fixture(scope="module")
def now():
    return {"flags": surface.flags(), "signatures": surface.signatures()}


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_takes_what_it_took(now, command):
    before, after = RELEASED["flags"][command], now["flags"][command]
    assert before["options"].items() <= after["options"].items()
    assert set(after["required"]) <= set(before["required"])
    assert after["arguments"] >= before["arguments"]


def test_every_public_call_takes_what_it_took(now):
    for name, before in RELEASED["signatures"].items():
        after = now["signatures"][name]
        assert {(key, kind) for key, kind, _ in before} <= {(key, kind) for key, kind, _ in after}
        assert {key for key, _, needed in after if needed} <= {k for k, _, n in before if n}, name
        places = [key for key, kind, _ in before if kind.startswith("POSITIONAL")]
        assert [key for key, _, _ in after[: len(places)]] == places, name


def test_the_study_answers_on_the_same_routes():
    assert set(RELEASED["routes"]) <= set(surface.routes())
