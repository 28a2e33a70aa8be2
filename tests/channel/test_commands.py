import csv
import json
import math

import matplotlib.image
import pytest
import soundfile
from pyroomacoustics.experimental import measure_rt60

from mishear.channel.rooms.profile import load_profile


def manifest(folder):
    return list(csv.DictReader((folder / "manifest.csv").read_text().splitlines()))


@pytest.fixture
def folder(cli, tmp_path):
    assert cli("rooms", "sample", "-n", 6, "-o", tmp_path / "in", "--t60", 0.4, 0.5).status == 0
    return tmp_path / "in"


def test_sampled_files_are_what_the_manifest_says(folder):
    rows = manifest(folder)
    assert len(rows) == 6
    for row in rows:
        response, rate = soundfile.read(folder / row["audio"])
        assert 0.4 <= float(row["t60_s"]) <= 0.5
        assert measure_rt60(response, rate, 30) == pytest.approx(float(row["t60_s"]), rel=0.2)
        places = [
            [float(row[f"{x}_{axis}_m"]) for axis in "xyz"] for x in ("speaker", "microphone")
        ]
        onset = (abs(response) > 0.2).argmax()
        assert onset == pytest.approx(math.dist(*places) / 343 * rate, abs=2)


def test_a_sample_is_replaced_only_by_force_and_then_whole(cli, folder):
    (folder / "mine.txt").write_text("kept")
    assert cli("rooms", "sample", "-n", 2, "-o", folder).status == 2
    assert len(list(folder.glob("*.wav"))) == 6
    assert cli("rooms", "sample", "-n", 2, "-o", folder, "--force").status == 0
    assert len(list(folder.glob("*.wav"))) == len(manifest(folder)) == 2
    assert (folder / "mine.txt").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sample", "-o", "new", "--t60", 0.8, 0.2], "--t60"),
        (["sample", "-o", "new", "--t60", 0.05, 0.05], "widen"),
        (["sample", "-o", "new", "--t60", 2, 3, "--rooms", "neural"], "rooms train"),
        (["sample", "-o", "new", "--t60", 0.2, 0.3, "--rooms", "in"], "its own T60"),
        (["sample", "-o", "in", "--rooms", "in", "--force"], "among the input"),
        (["sample", "-o", "in/manifest.csv"], "manifest.csv"),
        (["fit", "in", "-o", "room.txt"], "room.toml"),
        (["fit", "missing"], "missing"),
        (["compare", "in", "--plot", "missing/a.png"], "no folder"),
        (["train", "-o", "missing/a.safetensors"], "no folder"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(cli, folder, monkeypatch, arguments, cause):
    monkeypatch.chdir(folder.parent)
    before = sorted(folder.parent.rglob("*"))
    outcome = cli("rooms", *arguments)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err
    assert sorted(folder.parent.rglob("*")) == before


def test_a_fitted_profile_serves_as_rooms(cli, folder, tmp_path):
    profile, again = tmp_path / "room.toml", tmp_path / "again"
    fitted = json.loads(cli("rooms", "fit", folder, "-o", profile, "--noise-snr", 25, "--json").out)
    assert fitted["t60_s"] == pytest.approx(0.45, abs=0.06)
    assert load_profile(profile).noise_snr_db == 25
    assert cli("rooms", "sample", "-n", 3, "--rooms", profile, "-o", again).status == 0
    assert [float(row["t60_s"]) for row in manifest(again)] == pytest.approx([0.45] * 3, rel=0.3)


def test_compare_tells_a_like_source_from_an_unlike_one(cli, folder, tmp_path):
    dry, plot = tmp_path / "$dry_$", tmp_path / "rooms.png"
    cli("rooms", "sample", "-n", 6, "-o", dry, "--t60", 0.2, 0.22)
    arguments = ["rooms", "compare", folder, "--rooms", "simulated", "--rooms", dry, "-n", 40]
    sources = json.loads(cli(*arguments, "--json", "--plot", plot).out)["sources"]
    inside = {name: found["measures"]["t60_1000_s"]["inside"] for name, found in sources.items()}
    assert inside == {"simulated": 1, "simulated (search)": 1, str(dry): 0}
    assert matplotlib.image.imread(plot).std() > 0.05
    assert "direct/reverb. (dB)" in cli(*arguments).out


def test_the_search_covers_the_rooms_it_was_widened_for(cli, data_dir, tmp_path):
    files = [*data_dir.glob("rooms/air_booth*.wav"), *data_dir.glob("rooms/r3vival*.wav")]
    (tmp_path / "look.csv").write_text("\n".join(["audio", *map(str, files)]))
    outcome = cli("rooms", "compare", tmp_path / "look.csv", "--rooms", "simulated", "--json")
    assert json.loads(outcome.out)["sources"]["simulated (search)"]["inside"] > 0.95


def test_a_trained_network_serves_as_rooms_in_its_wider_range(cli, tmp_path):
    weights = tmp_path / "mine.safetensors"
    trained = cli(
        "rooms", "train", "-o", weights, "-n", 10, "--steps", 60, "--t60", 1, 1.4, "--json"
    )
    assert json.loads(trained.out)["t60_error"] < 0.25
    outcome = cli("rooms", "sample", "--rooms", weights, "--t60", 0.2, 1.4, "-o", tmp_path / "out")
    assert (outcome.status, len(manifest(tmp_path / "out"))) == (0, 10)


def test_a_sample_never_replaces_the_responses_that_a_list_names(cli, tmp_path):
    cli("rooms", "sample", "-n", 1, "-o", tmp_path / "out")
    before = (tmp_path / "out/room-00001.wav").read_bytes()
    (tmp_path / "l.csv").write_text("audio\nout/room-00001.wav\n")
    outcome = cli(
        "rooms", "sample", "--rooms", tmp_path / "l.csv", "-o", tmp_path / "out", "--force"
    )
    assert (outcome.status, "is an input" in outcome.err) == (2, True)
    assert (tmp_path / "out/room-00001.wav").read_bytes() == before
