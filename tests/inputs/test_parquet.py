import pickle

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from mishear import Audio
from mishear.inputs.datasets import read_clips


def level(number, samples=200):
    return Audio(np.full(samples, number / 1024, np.float32), 8000)


CELLS = {
    "file and name": lambda n: {"bytes": level(n).wav_bytes(), "path": f"{n}.wav"},
    "file without a name": lambda n: {"bytes": level(n).wav_bytes(), "path": None},
    "bytes": lambda n: level(n).wav_bytes(),
    "samples": lambda n: {"array": level(n).samples.tolist(), "sampling_rate": 8000},
    "name only": lambda n: {"bytes": None, "path": f"{n}.wav"},
    "text": lambda n: f"{n}.wav",
}


@pytest.mark.parametrize("kind", CELLS)
def test_each_row_of_each_shard_is_a_clip(tmp_path, kind):
    (tmp_path / "data").mkdir()
    for shard, numbers in enumerate((range(25), range(25, 30))):
        rows = [
            {"file": "x", "audio": CELLS[kind](n), "Sentence": f"s{n}", "speaker_id": n // 9}
            for n in numbers
        ]
        table = pyarrow.Table.from_pylist(rows)
        parquet.write_table(table, tmp_path / f"data/{shard}.parquet", row_group_size=20)
    clips = pickle.loads(pickle.dumps(read_clips(tmp_path)))
    for n in range(30):
        (tmp_path / f"data/{n}.wav").write_bytes(
            level(n if kind in ("name only", "text") else 0).wav_bytes()
        )
    assert len({clip.name for clip in clips}) == len({(c.path, c.part) for c in clips}) == 30
    for n in (3, 4, 19, 2, 29, 22, 10):
        assert (clips[n].text, clips[n].speaker) == (f"s{n}", str(n // 9))
        assert np.array_equal(clips[n].load().samples, level(n).samples)
        assert clips[n].duration_s() == 0.025


def test_only_a_few_rows_are_in_memory(tmp_path):
    cells = [level(n, 50_000).wav_bytes() for n in range(400)]
    options = {"compression": "none", "write_batch_size": 4}
    parquet.write_table(pyarrow.table({"audio": cells}), tmp_path / "a.parquet", **options)
    before = pyarrow.total_allocated_bytes()
    assert read_clips(tmp_path / "a.parquet")[390].load().samples[0] == 390 / 1024
    assert pyarrow.total_allocated_bytes() - before < sum(map(len, cells)) / 4
