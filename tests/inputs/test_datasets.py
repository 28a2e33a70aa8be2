import csv
import json
import random
import unicodedata

import numpy as np
import pytest
import soundfile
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
        ("l.csv", b"clip,text\na.wav,audio\n", "column named audio"),
        ("l.csv", b"file,path,text\na.wav,b.wav,x\n", "both file and path"),
        ("l.csv", b"wav,sentence,transcript\na.wav,x,y\n", "both sentence and transcript"),
        ("l.csv", b"audio,audio_channel\na.wav,left\n", "count them from 1"),
        ("l.csv", b'audio,text,target\na.wav,"x, y\nb.wav,z",\n', "line 2: a quotation mark"),
        ("l.csv", b"audio,text\n", "holds no clips"),
        ("l.csv", b"audio,text\na.wav,well, yes\n", "line 2: more cells"),
        ("l.csv", b"audio,text\na.wav,x\n,y\n", "line 3: the audio cell is empty"),
        ("l.csv", b"audio,text,Text\na.wav,x,y\n", "two columns named text"),
        ("l.csv", "audio,text\na.wav,café\n".encode("cp1252"), "not UTF-8"),
        ("l.jsonl", b'{"audio_filepath": "a"}\n{"text": "x"}\n', "line 2.*audio_filepath"),
        ("l.jsonl", b'{"audio_filepath": "a", "offset": -2}\n', "line 1: offset must be"),
        ("l.jsonl", b'{"audio": "a", "text": ["x"]}\n', "text must be text"),
        ("l.jsonl", b'{"audio": "a"}\n{"audio"\n', "line 2 is not JSON"),
        ("l.parquet", b"audio,text\n", "cannot read .*l.parquet"),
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
    assert {clip.speaker for clip in read_clips(tmp_path)} == {"61"}


def test_common_voice_has_bare_quotes_and_a_clips_folder(tmp_path):
    rows = 'client_id\tpath\tsentence\tage\nx\ta.mp3\t"Stop, he said\t\ny\tb.mp3\tGo."\t\n'
    (tmp_path / "test.tsv").write_text(rows)
    (tmp_path / "clips").mkdir()
    expected = [("clips/a.mp3", '"Stop, he said', None), ("clips/b.mp3", 'Go."', None)]
    assert listed(tmp_path / "test.tsv") == expected
    assert [clip.speaker for clip in read_clips(tmp_path / "test.tsv")] == ["x", "y"]
    (tmp_path / "a.mp3").touch()
    assert listed(tmp_path / "test.tsv")[0][0] == "a.mp3"


@pytest.mark.parametrize(
    ("times", "first", "last"),
    [
        ({"duration": 0.5}, 0, 8000),
        ({"duration": 1.995}, 0, 32_000),
        ({"duration": 9}, 0, 32_000),
        ({"offset": 1, "duration": 0.5}, 16_000, 24_000),
        ({"offset": "1.5", "duration": None}, 24_000, 32_000),
        ({"offset": 0, "duration": 0}, 0, 32_000),
    ],
)
def test_a_nemo_row_is_the_part_that_nemo_reads(tmp_path, times, first, last):
    whole = toy.speak(seconds=2)
    (tmp_path / "a.wav").write_bytes(whole.wav_bytes())
    (tmp_path / "m.json").write_text(f"\n{json.dumps({'audio_filepath': 'a.wav', **times})}\n\n")
    (clip,) = read_clips(tmp_path / "m.json")
    assert np.array_equal(clip.load().samples, whole.samples[first:last])
    assert clip.duration_s() == pytest.approx((last - first) / 16_000, abs=0.01)


def test_nemos_paths_and_texts(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lists").mkdir()
    (tmp_path / "c.wav").touch()
    (tmp_path / "lists/c.txt").write_text("from a file\n")
    rows = [
        {"audio_filepath": "~/a.wav", "text": "x", "path": "other", "speaker": 7},
        {"audio_filename": "wavs\\b.wav", "normalized_text": "y"},
        {"audio_filepath": "c.wav", "text_filepath": "c.txt"},
    ]
    (tmp_path / "lists/m.jsonl").write_text("\n".join(map(json.dumps, rows)))
    clips = read_clips(tmp_path / "lists/m.jsonl")
    assert [(clip.path, clip.text, clip.speaker) for clip in clips] == [
        (tmp_path / "home/a.wav", "x", "7"),
        (tmp_path / "lists/wavs/b.wav", "y", None),
        (tmp_path / "c.wav", "from a file", None),
    ]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("File Name,Transcription\na.wav,x\nb.wav,audio\n", ["x", "audio"]),
        (
            'wav_filename,wav_filesize,transcript\na.wav,1,x\nb.wav,2,"1; audio; 2"',
            ["x", "1; audio; 2"],
        ),
        ("path,audio,sentence,text\n1,a.wav,2,x\n3,b.wav,4,y\n", ["x", "y"]),
        ('"path","sentence"\n"a.wav","x, ""y"""\n"b.wav","z"\n', ['x, "y"', "z"]),
        ("Audio, as recorded in May\nfile\na.wav\nb.wav\n", [None, None]),
        ('audio\ttext\na.wav\t"Go on\nb.wav\tnow"\n', ['"Go on', 'now"']),
        ('audio,text\na.wav,"Go on\nb.wav,now"\n', ['"Go on', 'now"']),
        ('audio\ttext\na.wav\t"Go," I said\nb.wav\t"x ""y"""\n', ['"Go," I said', 'x "y"']),
        ('audio\ttext\tn\na.wav\t"x\t5"\nb.wav\t"y\tz"\t6\n', ['"x', "y\tz"]),
        ('audio\ttext\tn\na.wav\t"x\ny"\t1\nb.wav\tz\t2\n', ["x\ny", "z"]),
        ('text,audio\n"x,\ny",a.wav\nz,b.wav\n', ["x,\ny", "z"]),
    ],
)
def test_a_list_is_read_by_what_it_holds(tmp_path, content, texts):
    (tmp_path / "list.txt").write_text(content)
    assert listed(tmp_path / "list.txt") == [("a.wav", texts[0], None), ("b.wav", texts[1], None)]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_whatever_a_spreadsheet_writes_comes_back(tmp_path, delimiter):
    chance = random.Random(delimiter)
    pieces = ["audio", "text", " ", '"', ",", ";", "|", "'", "é", "\nx"]
    texts = ["a" + "".join(chance.choices(pieces, k=6)) + "z" for _ in range(200)]
    with (tmp_path / "list.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(f"{number}.wav", text, "") for number, text in enumerate(texts)]
        csv.writer(file, delimiter=delimiter).writerows([("file", "text", "note"), *rows])
    assert [clip.text for clip in read_clips(tmp_path / "list.csv")] == texts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,sentence,example\nb.wav,x,adv.wav\ngone.wav,y,\n"),
        (
            "metadata.jsonl",
            '{"file_name": "./b.wav", "transcription": "x", "example": "adv.wav", "duration": 1}\n'
            '{"file_name": "gone.wav", "transcription": "y"}\n',
        ),
    ],
)
def test_an_audiofolder_gets_its_texts(tmp_path, name, content):
    (tmp_path / "train").mkdir()
    for file in ("a.wav", "b.wav", "adv.wav"):
        (tmp_path / "train" / file).touch()
    (tmp_path / "train" / name).write_text(content)
    assert [(c.name, c.text, c.example, c.listed_s) for c in read_clips(tmp_path)] == [
        ("train/a.wav", None, None, None),
        ("train/b.wav", "x", tmp_path / "train/adv.wav", None),
        ("train/gone.wav", "y", None, None),
    ]


def test_metadata_of_another_kind_is_named_and_left(tmp_path, caplog):
    (tmp_path / "a.wav").touch()
    (tmp_path / "metadata.csv").write_text("a|Some words|some words\n")
    assert listed(tmp_path) == [("a.wav", None, None)]
    assert "metadata.csv has no header" in caplog.text


def test_a_list_may_choose_a_channel(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.tile([0.25, -0.25], (99, 1)), 8000)
    (tmp_path / "l.csv").write_text("audio,audio_channel\na.wav,1\na.wav,2\n")
    left, right = read_clips(tmp_path / "l.csv")
    assert (left.load().samples[0], right.load().samples[0]) == (0.25, -0.25)
    assert left.part != right.part


def test_real_lists_give_their_durations(data_dir):
    clips = read_clips(data_dir / "speech/manifest.csv")
    assert len(clips) == 116
    assert clips[0].duration_s() == pytest.approx(4.905)
    assert clips[0].text.startswith("HE BEGAN")


@pytest.mark.parametrize(
    ("written", "reference"),
    [
        ("YES <COMMA> GO <PERIOD>", "YES GO"),
        ("a<unk>b [background noise] {breath} c", "a b c"),
        ("[noise]", None),
        ("2 < 3 and 4 > 1 (so)", "2 < 3 and 4 > 1 (so)"),
        (float("nan"), None),
        ("nan", None),
        ("#N/A", None),
        ("Nan", "Nan"),
        (7.0, "7"),
    ],
)
def test_a_reference_holds_only_what_is_said(tmp_path, written, reference):
    (tmp_path / "l.jsonl").write_text(json.dumps({"audio": "a.wav", "text": written}))
    assert read_clips(tmp_path / "l.jsonl")[0].text == reference


@pytest.mark.parametrize("forms", [("NFC", "NFD", "NFD"), ("NFD", "NFC", "NFD"), ("NFD",) * 3])
def test_accents_match_whether_composed_or_not(tmp_path, toy_clip, forms):
    texts = ("été/café.wav", "été", "café.wav")
    written, folder, name = map(unicodedata.normalize, forms, texts)
    (tmp_path / folder).mkdir()
    (tmp_path / folder / name).write_bytes(toy_clip.wav_bytes())
    (tmp_path / "metadata.csv").write_text(f"file_name,text\n{written},x\n", encoding="utf-8")
    for source in (tmp_path, tmp_path / "metadata.csv"):
        (clip,) = read_clips(source)
        assert (clip.text, clip.load().duration_s) == ("x", toy_clip.duration_s)


def test_two_lists_of_one_folder_give_each_clip_once(tmp_path):
    (tmp_path / "a.wav").touch()
    (tmp_path / "metadata.csv").write_text("file_name,speaker,text\na.wav,ann,\nb.wav,,y\n")
    rows = '{"file_name": "a.wav", "text": "x"}\n{"file_name": "b.wav", "text": "%s"}'
    (tmp_path / "metadata.jsonl").write_text(rows % "Y.")
    found = [(clip.name, clip.text, clip.speaker) for clip in read_clips(tmp_path)]
    assert found == [("a.wav", "x", "ann"), ("b.wav", "y", None)]
    (tmp_path / "metadata.jsonl").write_text(rows % "z")
    with pytest.raises(InputError, match="several texts"):
        read_clips(tmp_path)
