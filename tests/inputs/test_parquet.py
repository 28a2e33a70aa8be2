import pickle

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from mishear import Audio, InputError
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


@pytest.mark.parametrize(
    ("kind", "half"),
    [("float32", 0.5), ("float64", 0.5), ("int16", 2**14), ("int64", 2**14), ("int32", 2**30)],
)
def test_samples_may_stand_beside_their_rate(tmp_path, kind, half):
    mono = pyarrow.array([[half, -half, 0]], pyarrow.list_(pyarrow.type_for_alias(kind)))
    parquet.write_table(
        pyarrow.table({"audio": mono, "Sample Rate": [8000.0]}), tmp_path / "a.parquet"
    )
    audio = read_clips(tmp_path / "a.parquet")[0].load()
    assert (audio.samples.tolist(), audio.rate) == ([0.5, -0.5, 0], 8000)


def test_a_channel_may_be_stored_as_a_float(tmp_path):
    cell = {"array": [[0.25] * 9, [0.75] * 9], "sampling_rate": 8000}
    table = pyarrow.table({"audio": [cell] * 3, "audio_channel": [2.0, None, float("nan")]})
    parquet.write_table(table, tmp_path / "a.parquet")
    assert [clip.load().samples[0] for clip in read_clips(tmp_path)] == [0.75, 0.5, 0.5]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"audio": [0.5]}, "no rate"),
        ({"audio": [0.5, None], "sr": 8000}, "NaN"),
        ({"audio": [[0.5], [0.5, 0.5]], "sr": 8000}, "a.parquet#0"),
        ({"audio": 3}, "neither an audio file nor samples"),
        ({"audio": ""}, "row 0 is empty"),
    ],
)
def test_what_is_no_audio_is_named(tmp_path, row, cause):
    parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=cause):
        read_clips(tmp_path)[0].load()


def test_shards_are_read_beside_loose_files(tmp_path):
    tables = {
        "train-0": {"audio": [CELLS["file and name"](n) for n in (1, 2)], "text": ["x", "y"]},
        "scores": {"wer": [0.5]},
        "readings": {"file": ["sample.wav"], "text": ["misread"]},
    }
    for name, columns in tables.items():
        parquet.write_table(pyarrow.table(columns), tmp_path / f"{name}.parquet")
    for name in ("sample.wav", "1.wav"):
        (tmp_path / name).touch()
    found = [(clip.name, clip.text) for clip in read_clips(tmp_path)]
    assert found == [("sample.wav", None), ("1.wav", "x"), ("2.wav", "y")]
