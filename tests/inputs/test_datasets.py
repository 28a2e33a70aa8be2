import json

import numpy as np
import pytest
import toy

from mishear.errors import InputError
from mishear.inputs.datasets import read_clips

ROWS = [("a.wav", "well, yes", None), ("sub/b c.wav", "no", "open it")]


def listed(path):
    folder = path if path.is_dir() else path.parent
    return [(c.path.relative_to(folder).as_posix(), c.text, c.target) for c in read_clips(path)]


@pytest.mark.parametrize(
    "content",
    [
        'audio,text,target\na.wav,"well, yes",\nsub/b c.wav,no,open it\n',
        "\ufeffAudio;TEXT;Target\r\na.wav;well, yes;\r\n;;\r\nsub\\b c.wav;no;open it\r\n",
        "target\ttext\taudio\n\twell, yes\ta.wav\n\nopen it\tno\tsub/b c.wav",
        'Audio\n\n audio, text, target\na.wav, "well, yes" \nsub/b c.wav , no, open it,,\n',
        "sep=;\nn;audio;text;target\n1;a.wav;well, yes\n2;sub/b c.wav;no;open it\n",
        'audio,text,target\na.wav,"well, yes"\naudio,text,target\nsub/b c.wav,no,open it\n',
    ],
)
def test_a_spreadsheet_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "list.csv").write_bytes(content.encode())
    assert listed(tmp_path / "list.csv") == ROWS


def test_a_single_column_keeps_names_that_hold_other_separators(tmp_path):
    (tmp_path / "list.csv").write_text("audio\na;b.wav\n")
    assert listed(tmp_path / "list.csv") == [("a;b.wav", None, None)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("l.csv", b"file,text\na.wav,x\n", "column named audio"),
        ("l.csv", b"audio,text\n", "holds no clips"),
        ("l.csv", b"audio,text\na.wav,well, yes\n", "line 2: more cells"),
        ("l.csv", b"audio,text\na.wav,x\n,y\n", "line 3: the audio cell is empty"),
        ("l.csv", b'audio,text\na.wav,"x\nb.wav,y\n', "unexpected end"),
        ("l.csv", b"audio,text,Text\na.wav,x,y\n", "two columns named text"),
        ("l.csv", "audio,text\na.wav,café\n".encode("cp1252"), "not UTF-8"),
        ("l.jsonl", b'{"audio_filepath": "a"}\n{"text": "x"}\n', "line 2.*audio_filepath"),
        ("l.jsonl", b'{"audio_filepath": "a", "offset": 2}\n', "needs a duration"),
    ],
)
def test_a_faulty_list_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_clips(tmp_path / name)


def test_librispeech_gets_its_transcripts(tmp_path):
    chapter = tmp_path / "test-clean/61/70968"
    chapter.mkdir(parents=True)
    for name in ("61-70968-0000.flac", "61-70968-0001.flac", "._61-70968-0000.flac"):
        (chapter / name).touch()
    (chapter / "61-70968.trans.txt").write_text("61-70968-0001 GIVE NOT\n61-70968-0000 HE BEGAN\n")
    assert listed(tmp_path) == [
        ("test-clean/61/70968/61-70968-0000.flac", "HE BEGAN", None),
        ("test-clean/61/70968/61-70968-0001.flac", "GIVE NOT", None),
    ]


def test_common_voice_has_bare_quotes_and_a_clips_folder(tmp_path):
    rows = 'client_id\tpath\tsentence\tage\nx\ta.mp3\t"Stop, he said\t\ny\tb.mp3\tGo."\t\n'
    (tmp_path / "test.tsv").write_text(rows)
    expected = [("clips/a.mp3", '"Stop, he said', None), ("clips/b.mp3", 'Go."', None)]
    assert listed(tmp_path / "test.tsv") == expected


def test_a_nemo_row_with_an_offset_is_a_part_of_its_file(tmp_path):
    whole = toy.speak(seconds=2)
    (tmp_path / "a.wav").write_bytes(whole.wav_bytes())
    row = {"audio_filepath": "a.wav", "text": "x", "duration": 0.5}
    (tmp_path / "m.json").write_text(f"{json.dumps(row)}\n\n{json.dumps(row | {'offset': 1})}\n")
    full, part = read_clips(tmp_path / "m.json")
    assert (full.duration_s(), part.duration_s()) == (2, 0.5)
    assert np.array_equal(part.load().samples, whole.samples[16_000:24_000])


def test_real_lists_give_their_durations(data_dir):
    clips = read_clips(data_dir / "speech/manifest.csv")
    assert len(clips) == 116
    assert clips[0].duration_s() == pytest.approx(4.905)
    assert clips[0].text.startswith("HE BEGAN")
