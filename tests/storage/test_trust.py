import math

import pytest

from mishear import InputError
from mishear.storage.trust import require_trust

STORED = [
    {"defences": ["mp3:32", "mine:part"]},
    {"channel": {"name": "mine:part", "sha256": "0"}},
    {"model": "a/b + mine:part"},
    *(
        {role: " mine:part"}
        for role in ("method", "penalty", "goal", "channel", "guard", "witness")
    ),
]


@pytest.mark.parametrize("stored", STORED)
def test_code_needs_to_be_named_or_trusted(stored):
    with pytest.raises(InputError, match=r"r\.json names 'mine:part'.*--trust-code"):
        require_trust(stored, "r.json", named=["mine:other", None])
    require_trust(stored, "r.json", named=[["mine:part"]])
    require_trust(stored, "r.json", trust=True)


@pytest.mark.parametrize("name", ["my-file:f", "mine:inf", "mine:f.1", "1:f", "mine:℘"])
def test_an_odd_spelling_is_code_too(name):
    with pytest.raises(InputError, match="runs code"):
        require_trust({"defences": [name]}, "r.json")


def test_what_runs_no_code_passes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run:best").mkdir()
    defences = ["smoothing:25:5", "masking:-3", "math:sqrt"]
    stored = {"defences": defences, "model": "run:best", "target": "a:b", "channel": None}
    require_trust(stored, "r.json", named=[math.sqrt])
    for near in ({"penalty": "run:best"}, {"witness": " run:best"}, {"goal": "a + math:sqrt"}):
        with pytest.raises(InputError, match="runs code"):
            require_trust(near, "r.json", named=[math.sqrt])
