import numpy as np
import pytest
import soundfile

from mishear.inputs import census
from mishear.inputs.datasets import read_clips


@pytest.fixture
def clips(tmp_path):
    files = {
        "good": np.full(500, 0.5),
        "silent": np.zeros(500),
        "short": [0.5],
        "long": np.ones(121_000),
    }
    for name, samples in files.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 1000)
    rows = "".join(f"{name}.wav\n" for name in ("silent", "short", "long", "gone"))
    (tmp_path / "l.csv").write_text(f"audio,text\ngood.wav,hello\n{rows}")
    return read_clips(tmp_path / "l.csv")


@pytest.mark.parametrize(
    ("decoded", "opened", "unusable"),
    [(5, 5, "silent short long gone"), (4, 5, "short long gone"), (4, 4, "gone")],
)
def test_a_larger_set_is_looked_at_less_closely(clips, monkeypatch, decoded, opened, unusable):
    monkeypatch.setattr(census, "MOST_DECODED", decoded)
    monkeypatch.setattr(census, "MOST_OPENED", opened)
    taken = census.take_census(clips)
    assert (taken.found, taken.with_reference) == (5, 1)
    assert list(taken.unusable) == [f"{name}.wav" for name in unusable.split()]


def test_it_names_the_counts_the_causes_and_a_lack_of_references(clips):
    lines = census.take_census(clips).describe().splitlines()
    assert lines[0] == "5 clips found, 1 with a reference, 4 unusable"
    assert (lines[1], lines[-1]) == ("  silent.wav is silent", "  and 1 more")
    assert "No clip has a reference" in census.take_census(clips[1:]).describe()
