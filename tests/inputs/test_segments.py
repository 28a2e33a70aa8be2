import json

import numpy as np
import pyarrow
import pytest
import soundfile
from pyarrow import parquet

from mishear.errors import InputError
from mishear.inputs.datasets import read_clips

RATE = 8000
RAMP = np.arange(4 * RATE, dtype=np.int16)
"""Each sample is its own place."""
PARTS = [("one", 2000, 10_000), ("two", 12_000, 28_000)]


@pytest.fixture(autouse=True)
def recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", RAMP, RATE)


def parts(source):
    loaded = [(clip.text, clip.load().pcm16()) for clip in read_clips(source)]
    return [(text, int(samples[0]), int(samples[-1]) + 1) for text, samples in loaded]


def write(path, rows):
    if path.suffix == ".parquet":
        parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        lines = [rows[0], *(row.values() for row in rows)]
        path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    return path


TIMES = [
    {"offset": (0.25, 1.5), "duration": (1, 2)},
    {"offset": (0.25, 1.5), "duration": (1, 2), "start": (70, 80), "end": (71, 82)},
    {"start": (0.25, 1.5), "end": (1.25, 3.5), "duration": (4, 4)},
    {"Start Time": (0.25, 1.5), "End Time": (1.25, 3.5)},
    {"begin (s)": (0.25, 1.5), "duration_ms": (1000, 2000)},
    {"onset": (0.25, 1.5), "offset": (1.25, 3.5)},
    {"startMs": (250, 1500), "endMs": (1250, 3500)},
    {"start": (250, 1500), "end": (1250, 3500), "duration": (1, 2)},
    {"start": ("0:00.25", "00:00:01.500"), "stop": ("0:01.25", "00:00:03.500")},
    {"start_sample": (2000, 12_000), "end_sample": (10_000, 28_000)},
    {"start": (2000, 12_000), "stop": (10_000, 28_000), "duration": (1, 2)},
    {"start": (2000, 12_000), "stop": (10_000, 28_000)},
]


@pytest.mark.parametrize("times", TIMES, ids=lambda times: " ".join(times))
@pytest.mark.parametrize(
    "form", ["l.csv", "l.jsonl", "l.parquet", "nested.jsonl", "nested.parquet", "held.parquet"]
)
def test_every_list_cuts_its_segments(tmp_path, form, times):
    rows = []
    for number, (text, *_) in enumerate(PARTS):
        cells = {name: values[number] for name, values in times.items()}
        if form.startswith("nested"):
            rows.append({"audio": {"path": "a.wav", **cells}, "text": text})
        else:
            held = {"array": RAMP.tolist(), "sampling_rate": RATE}
            rows.append({"audio": held if "held" in form else "a.wav", **cells, "text": text})
    assert parts(write(tmp_path / form, rows)) == PARTS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("audio;start;end;text\na.wav;0,250;1,250;one\na.wav;1,5;3,5;two", PARTS),
        ("wav;start_ms;end_ms;text\na.wav;250;1\xa0250;one\na.wav;1 500;3 500;two", PARTS),
        ("wav,offset,duration\na.wav,,1\na.wav,1,\n", [(None, 0, 8000), (None, 8000, 32_000)]),
        ("wav,start,end\na.wav,nan,nan\na.wav,3,-1\n", [(None, 0, 32_000), (None, 24_000, 32_000)]),
        ("wav,duration\na.wav,3.9\n", [(None, 0, 32_000)]),
    ],
)
def test_times_as_people_write_them(tmp_path, content, expected):
    (tmp_path / "l.csv").write_text(content, encoding="utf-8")
    assert parts("l.csv") == expected


def test_a_recording_may_hold_its_segments(tmp_path):
    segments = [{"start": a / RATE, "end": b / RATE, "text": text} for text, a, b in PARTS]
    row = {"audio": "a.wav", "duration": 4, "segments": segments}
    assert parts(write(tmp_path / "l.jsonl", [row])) == PARTS
    assert parts(write(tmp_path / "l.jsonl", [row | {"text": "all"}])) == [("all", 0, 32_000)]


@pytest.mark.parametrize("times", [(61.5, 65.4), (2, 6), (61_500, 65_500)])
@pytest.mark.parametrize("name", ["metadata.csv", "held.parquet"])
def test_files_that_were_cut_out_already_are_read_whole(tmp_path, name, times):
    audio = (tmp_path / "a.wav").read_bytes() if "held" in name else "a.wav"
    row = {"audio": audio, "begin_time": times[0], "end_time": times[1], "text": "all"}
    assert parts(write(tmp_path / name, [row])) == [("all", 0, 32_000)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("audio,from,text\na.wav,0,one\na.wav,1,two", "gives a.wav several texts and no times"),
        ("audio,start,text\na.wav,0,one\na.wav,1,two", "line 2: .* both a start and an end"),
        ("audio,start,end\na.wav,0,1\na.wav,NaN,2", "line 3: .* both a start and an end"),
        ("wav;start;stop\na.wav;0;12.000\na.wav;12.000;32.000", "line 3: .* ends at 32 s"),
        ("audio,start,end\na.wav,0,1000\na.wav,1000,3000", "line 3: .* start_ms or start_samples"),
        ('audio,start,end\na.wav,0,"1,250"', "line 2: end is 1,250: write 1.250 or 1250"),
        ("audio,start,end\na.wav,soon,2", "line 2: start must be a time"),
        ("audio,start,end\na.wav,5,6", "no samples from 5 s"),
        ("audio,start,end\na.wav,2,1", "no span"),
    ],
)
def test_doubtful_times_are_named(tmp_path, content, cause):
    (tmp_path / "l.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        parts("l.csv")


def test_a_file_may_come_twice_with_one_text(tmp_path):
    (tmp_path / "l.csv").write_text("audio,text,target\na.wav,One.,x\na.wav,one,y\na.wav,,z\n")
    assert [clip.target for clip in read_clips("l.csv")] == ["x", "y", "z"]


@pytest.fixture
def kaldi(tmp_path):
    folder = tmp_path / "data/test"
    folder.mkdir(parents=True)
    (folder / "wav.scp").write_text("rec a.wav\n")
    (folder / "segments").write_text("u1 rec 0.25 1.25\n\nu2\trec  1.5 3.5\nu3 rec 3 -1\n")
    (folder / "text").write_text("u2 two <unk>\nu1\t[noise] one\nu3\n")
    (folder / "utt2spk").write_text("u1 ann\nu2 bob\n")
    return folder


@pytest.mark.parametrize("source", ["data/test", "data/test/wav.scp", "data", "."])
def test_a_kaldi_folder_is_read_from_anywhere(tmp_path, kaldi, monkeypatch, source):
    monkeypatch.chdir(tmp_path.parent)
    assert parts(tmp_path / source) == [*PARTS, (None, 24_000, 32_000)]
    assert [clip.speaker for clip in read_clips(tmp_path / source)] == ["ann", "bob", None]


def test_without_segments_a_recording_is_an_utterance(kaldi):
    (kaldi / "segments").unlink()
    with pytest.raises(InputError, match="names none of the utterances"):
        read_clips(kaldi)
    (kaldi / "text").write_text("rec all of it\n")
    assert parts(kaldi) == [("all of it", 0, 32_000)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("wav.scp", "rec touch ran | \n", "rec is a command, which is never run"),
        ("wav.scp", "rec wav.ark:17\n", "rec is no audio file"),
        ("wav.scp", "rec a.wav\nrec b.wav\n", "line 2: the id rec comes twice"),
        ("segments", "u1 other 0 1\n", "no recording other"),
        ("segments", "u1 rec 0\n", "a start and an end"),
    ],
)
def test_a_faulty_kaldi_folder_is_refused(tmp_path, kaldi, name, content, cause):
    (kaldi / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read_clips(kaldi)
    assert not list(tmp_path.rglob("ran"))
