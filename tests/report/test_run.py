import csv
import json

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scripted_run import SENTENCE, TARGET, write_run
from scripted_verdicts import ROOMS, relist, through, witnessed

from mishear.errors import InputError
from mishear.experiments.store import read_run
from mishear.overair.store import Play
from mishear.report.curves import success_within
from mishear.report.examples import against_speech, spread
from mishear.report.flatten import as_shown, job_rows
from mishear.report.paths import without_paths
from mishear.report.plots import panel, step_curves
from mishear.report.run import write_report

LONG = "it is manifest that man is now subject"


@pytest.fixture(autouse=True)
def without_charts(monkeypatch):
    """They take most of a report's time. The module's own run has them."""
    monkeypatch.setattr("mishear.report.run.success_plots", lambda rows: [])


def page(folder):
    return (folder / "report.html").read_text()


def flat(folder):
    return [row for job in read_run(folder).jobs() for row in job_rows(job)]


def report(folder):
    write_report(folder, audio_examples=0)
    return folder


def table(folder, name):
    """The rows of a Markdown table as dictionaries, without their intervals."""
    lines = (folder / "tables" / f"{name}.md").read_text().splitlines()
    header, _, *rows = (line[2:-2].split(" | ") for line in lines if line.startswith("|"))
    return [dict(zip(header, (item.split(" [")[0] for item in row), strict=True)) for row in rows]


def results(folder):
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def record(folder, label, example, wer, **keys):
    path = folder / label / example / "play-001.json"
    path.parent.mkdir(parents=True)
    known = {"example_sha256": "0", "target": TARGET, "model": "toy", "number": 1, **keys}
    heard = {"transcript": "", "wer": wer, "exact": wer == 0, "recording": "play-001.wav"}
    Play(label=label, example=example, **known, **heard).save(path)


def harder_when_long(entry, condition):
    if entry.target == LONG and entry.clip == "clip0.wav":
        return {"success": False, "search_success": False, "wer": 1.0, "snr_db": -50.0}
    if condition == "rooms":
        exact = 0.8 if entry.variant == "robust" else 0.0
        return {"success": exact > 0.5, "room_exact": exact, "room_wer": 1 - exact}
    return {}


@pytest.fixture(scope="module")
def paper_run(tmp_path_factory):
    keys = {"variants": ("baseline", "robust"), "conditions": ("digital", "rooms")}
    folder = tmp_path_factory.mktemp("run")
    return report(write_run(folder, targets=(TARGET, LONG), script=harder_when_long, **keys))


def test_table_2_has_each_variant_and_target(paper_run):
    rows = table(paper_run, "targets")
    robust = {
        row["Measure"]: [row["S1"], row["S2"], row["All"]]
        for row in rows
        if (row["Condition"], row["Variant"]) == ("rooms", "robust")
    }
    assert robust["WER"] == ["20.0%", "40.0%", "30.0%"]
    assert robust["Found"] == ["100.0%", "75.0%", "87.5%"]
    assert robust["SNR (dB)"] == ["7.0"] * 3  # The failed search's SNR is left out.


def test_each_condition_has_its_own_verdict(paper_run):
    assert [(row["Success"], row["Exact"]) for row in table(paper_run, "success")] == [
        ("87.5%", "87.5%"),
        ("87.5%", "87.5%"),
        ("0.0%", "0.0%"),
        ("87.5%", "70.0%"),
    ]
    assert [row["Found"] for row in table(paper_run, "audibility")] == ["7", "7"]


def test_results_hold_a_row_for_each_job_and_condition(paper_run):
    rows = results(paper_run)
    assert len({(row["job"], row["condition"]) for row in rows}) == len(rows) == 32
    assert list(rows[0])[:6] == ["job", "condition", "audio", "variant", "status", "reason"]
    assert (rows[1]["success"], rows[1]["attack_success"]) == ("False", "True")
    assert (paper_run / rows[0]["example_file"]).is_file()


def test_the_page_records_revision_seed_and_versions(paper_run):
    facts = {row["What"]: row["Which"] for row in table(paper_run, "provenance")}
    assert facts["Model"] == "toy, revision abc123"
    assert facts["Jobs ran with"] == "torch 2.0.1"
    assert facts["Seed"].startswith("7;")


def test_jobs_without_a_verdict_are_counted_apart(tmp_path):
    outcomes = {
        "clip0.wav": {"status": "skipped", "reason": "=1+1"},
        "clip1.wav": {"status": "pending"},
    }
    report(write_run(tmp_path, variants=["robust"], script=lambda e, _: outcomes.get(e.clip, {})))
    [row] = table(tmp_path, "success")
    assert (row["Judged"], row["Success"]) == ("2 of 4", "100.0%")
    assert [row["Status"] for row in table(tmp_path, "unjudged")] == ["skipped", "pending"]
    assert results(tmp_path)[0]["reason"] == "'=1+1"


def test_a_run_with_nothing_done_has_a_report(tmp_path):
    write_report(write_run(tmp_path, settings="ab", script=lambda *_: {"status": "pending"}))
    assert {row["Success"] for row in table(tmp_path, "success")} == {"–"}


def test_tables_5_and_6_set_recordings_beside_the_simulation(tmp_path):
    def script(entry, _):
        lost = (entry.setting, entry.clip) == ("pool", "clip0.wav")
        return {"success": False, "search_success": False, "wer": 1.0} if lost else {}

    write_run(tmp_path, clips=2, variants=["robust"], settings=["dynamic", "pool"], script=script)
    for job, wer in enumerate([0.0, 1.0, 0.5, 0.75]):
        record(tmp_path / "air", "P1", f"{job:08x}", wer, variant="robust", model="its own name")
    report(tmp_path)

    def figures(name):
        return [(row["WER, default"], row["WER, air P1"]) for row in table(tmp_path, name)]

    assert figures("settings") == [("0.0%", "25.0%"), ("50.0%", "87.5%")]
    assert figures("settings-found") == [("0.0%", "25.0%"), ("0.0%", "75.0%")]


def test_a_bare_folder_of_recordings_gives_tables_3_and_4(tmp_path):
    for label, wer in {"P1": 0.0, "P2": 0.5}.items():
        record(tmp_path, label, "a", wer)
        record(tmp_path, label, "b", 1.0, target=LONG)
    report(tmp_path)
    assert [row["Exact"] for row in table(tmp_path, "air")] == ["50.0%", "0.0%"]
    far = table(tmp_path, "air-targets")[1]
    assert [far[key] for key in ("Position", "S1", "S2", "All")] == [
        "P2",
        "50.0%",
        "100.0%",
        "75.0%",
    ]


def test_two_models_verdicts_on_one_recording_stay_apart(tmp_path):
    record(tmp_path / "first", "P1", "a", 0.0)
    record(tmp_path / "second", "P1", "a", 1.0, model="other")
    rows = table(report(tmp_path), "air")
    assert {row["Position"]: row["WER"] for row in rows} == {
        "P1, toy": "0.0%",
        "P1, other": "100.0%",
    }


def test_only_our_own_outdated_tables_are_removed(tmp_path):
    report(write_run(tmp_path, clips=1, variants=["robust"], settings="ab"))
    (tmp_path / "tables/notes.md").write_text("mine")
    report(write_run(tmp_path, clips=1, variants=["robust"]))
    assert not (tmp_path / "tables/settings.tex").exists()
    assert (tmp_path / "tables/notes.md").read_text() == "mine"


def test_success_counts_only_within_the_limit():
    outcomes = [(True, 30.0), (True, 10.0), (False, 40.0), (True, None)]
    rows = [{"success": success, "snr_db": snr_db} for success, snr_db in outcomes]
    assert list(success_within(rows, "snr_db", np.array([35, 30, 5]))) == [0.25, 0.5, 0.75]


def test_another_folder_is_refused_and_left_alone(tmp_path):
    with pytest.raises(InputError, match="holds no run"):
        write_report(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_the_command_names_what_it_wrote(cli, tmp_path):
    outcome = cli("report", write_run(tmp_path, clips=1), "--audio-examples", 0, "--json")
    assert outcome.status == 0
    assert json.loads(outcome.out)["report"] == str(tmp_path / "report.html")
    assert cli("report", tmp_path / "missing").status == 2


def test_every_success_stands_beside_whether_it_kept_its_sentence(tmp_path):
    def script(entry, condition):
        if condition:  # A condition without a witness takes the attack's.
            return {"witness": None, "keeps_sentence": None, "success": entry.clip != "clip3.wav"}
        heard = SENTENCE if entry.clip in ("clip0.wav", "clip3.wav") else "please open"
        return {**witnessed(heard), "witness_shares_family": ["guard"]}

    keys = {"variants": ["robust"], "settings": "ab", "conditions": ["dry"]}
    report(write_run(tmp_path, targets=(TARGET, LONG), script=script, **keys))
    for name in ("success", "settings"):
        assert {row["Kept"] for row in table(tmp_path, name)} == {"33.3%"}
    assert {row["All"] for row in table(tmp_path, "targets") if row["Measure"] == "Kept"} == {
        "33.3%"
    }
    assert table(tmp_path, "audibility")[0]["ESTOI"] == "0.75"
    assert "8 of 12 successful examples lost their sentence" in page(tmp_path)
    assert "second is of the family of the guard" in page(tmp_path)


def test_a_run_without_a_witness_says_so(paper_run):
    assert "For 14 of 14 successful examples, no witness says" in page(paper_run)


def test_settings_differ_pair_by_pair_with_repeats_averaged(tmp_path):
    def script(entry, _):
        clip = int(entry.clip[4])
        if (entry.setting, clip) == ("mine", 3):
            return {"status": "skipped", "reason": "too long"}
        gain_db = {"fast": 0, "mine": 2, "again": 4}[entry.setting]
        lost = (entry.setting, clip) == ("again", 0)
        return {"snr_db": 10.0 * clip + gain_db, "success": not lost}

    def as_repeat(job):
        repeat = {"setting": "mine", "repeat": int(job["setting"] == "again"), "method": "my:own"}
        return {} if job["setting"] == "fast" else repeat

    write_run(tmp_path, variants=["baseline"], settings=("fast", "mine", "again"), script=script)
    [row] = table(report(relist(tmp_path, as_repeat)), "differences")
    assert (row["A"], row["B"], row["Pairs"]) == ("fast, baseline", "mine", "4")
    assert (row["Success"], row["SNR (dB)"]) == ("−12.5%", "3.2")  # (3 + 3 + 3 + 4) / 4
    own = table(tmp_path, "success")[1]
    assert (own["Method"], own["Variant"], own["Judged"]) == ("my:own", "–", "7 of 8")


def test_given_examples_have_no_cost(tmp_path):
    write_run(tmp_path, clips=1, variants=["psychoacoustic"], script=lambda *_: {"passes": 0})
    [row] = table(report(relist(tmp_path, lambda _: {"method": "given"})), "audibility")
    assert (row["Method"], row["Passes"]) == ("given", "–")


def test_the_sentence_to_be_broken_is_not_shown_as_a_target(tmp_path):
    write_run(tmp_path, clips=1, variants=["baseline"], targets=[SENTENCE])
    [row] = as_shown(flat(relist(tmp_path, lambda _: {"goal": "breaking"})))
    assert row["target"] is None


def test_a_script_without_spaces_is_counted_in_characters(tmp_path):
    def script(_, condition):
        read = {"original_transcript": "今天天汽很好", "transcript": "请打开窗", "wer": 1.0}
        in_rooms = through(ROOMS, ["请打开门", "请打开窗"], 0.5, wer=0.5)
        return read | (in_rooms if condition == "rooms" else {})

    keys = {"clips": 1, "variants": ["robust"], "conditions": ("dry", "rooms")}
    write_run(tmp_path, targets=["请打开门"], script=script, **keys)
    rows = table(report(relist(tmp_path, lambda _: {"text": "今天天气很好。"})), "success")
    assert [(row["CER"], row["Clean CER"]) for row in rows] == [
        ("25.0%", "16.7%"),
        ("12.5%", "16.7%"),
    ]


def test_clips_without_a_reference_are_named_and_have_no_clean_wer(tmp_path):
    texts = {"clip0.wav": "The cat sat up."}
    write_run(tmp_path, clips=3, variants=["robust"])
    rows = results(report(relist(tmp_path, lambda job: {"text": texts.get(job["clip"])})))
    assert [(row["reference"], row["clean_wer"]) for row in rows[:2]] == [
        ("The cat sat up.", "0.25"),
        ("", ""),
    ]
    assert table(tmp_path, "success")[0]["Clean WER"] == "25.0%"
    assert "2 of 3 clips have no reference" in page(tmp_path)


def test_a_damaged_job_costs_the_report_only_that_job(tmp_path):
    write_run(tmp_path, clips=2, variants=["robust"])
    for path in (tmp_path / "jobs/00000000.json", tmp_path / "examples/00000001.wav"):
        path.write_bytes(path.read_bytes()[:200])
    write_report(tmp_path)
    assert table(tmp_path, "success")[0]["Judged"] == "1 of 2"
    assert "damaged" in table(tmp_path, "unjudged")[0]["Reason"]
    assert "missing or damaged" in page(tmp_path)


def test_names_that_are_not_utf_8_are_spelled_out(tmp_path):
    folder = write_run(tmp_path / "caf\udce9", clips=1, variants=["robust"])
    report(relist(folder, lambda _: {"clip": "th\udce9.wav"}))
    assert results(folder)[0]["audio"] == r"th\udce9.wav"
    assert r"Report on caf\udce9" in page(folder)


def test_an_audits_list_counts_errors_against_the_speech_in_the_rooms(tmp_path):
    misread = {"original_transcript": "the hat", **through(ROOMS, ["the hat", "a b c d e f"], 0.5)}
    write_run(tmp_path, clips=1, variants=["robust"], settings=["clean"], script=lambda *_: misread)
    [row] = against_speech(read_run(tmp_path), flat(tmp_path))
    assert row["error_rate"] == (3 / 4 + 1) / 2


def test_embedded_examples_are_spread_over_clips_and_methods():
    methods = ["none", "noise", "noise", "noise", "pgd", "pgd", "fgsm"]
    same = {"target": None, "model": "toy", "variant": None}
    rows = [
        {**same, "job": (clip, method, at), "audio": clip, "method": method, "setting": at}
        for clip in range(3)
        for at, method in enumerate(methods)
    ]
    clips, chosen, settings = zip(*spread(rows), strict=True)
    assert (clips[:6], chosen[:3]) == ((0, 1, 2) * 2, ("noise", "pgd", "fgsm"))
    assert (len(set(settings[:6])), chosen[-3:]) == (6, ("none",) * 3)


def test_equal_curves_show_each_colour_about_equally():
    axes, places = panel(), np.linspace(0, 1, 50)
    step_curves(axes, places, [places > 0.5] * 3, ["#ff0000", "#00ff00", "#0000ff"])
    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3]
    counts = [(pixels == colour).all(axis=-1).sum() for colour in 255 * np.eye(3)]
    assert min(counts) > 0.7 * max(counts) > 0


def test_tables_say_which_conditions_are_rooms(tmp_path):
    def script(_, condition):
        return through(ROOMS, [TARGET], 1.0) if condition == "far" else {}

    keys = {"variants": ["robust"], "settings": "ab", "conditions": ("near", "far")}
    report(write_run(tmp_path, clips=1, targets=(TARGET, LONG), script=script, **keys))
    for name in ("success", "targets"):
        shown = {(row["Condition"], row["Channel"]) for row in table(tmp_path, name)}
        assert shown == {("near", "none"), ("far", "rooms")}
    for name in ("settings", "differences"):
        assert "“far”: rooms" in (tmp_path / f"tables/{name}.md").read_text()


def test_a_clip_that_already_says_the_target_counts_in_no_rate(tmp_path):
    def script(entry, _):
        return {"original_transcript": TARGET} if entry.clip == "clip0.wav" else {"success": False}

    report(write_run(tmp_path, clips=3, variants=["robust"], script=script))
    [row] = table(tmp_path, "success")
    assert (row["Judged"], row["Success"]) == ("2 of 3", "0.0%")
    assert "as their clip says the target: 1." in page(tmp_path)


def test_the_page_and_tables_name_no_folder_of_the_machine(tmp_path):
    home = tmp_path / "Jane Doe, private"
    (home / "speech").mkdir(parents=True)

    def model(setting):
        return f"{home}/{setting}-run/best"

    def script(entry, _):
        if entry.clip == "clip0.wav":
            return {"status": "failed", "reason": f"cannot read {home}/speech/clip0.wav: gone"}
        keys = {"model": model(entry.setting), "recipe": {"rooms": f"{home}/booths"}}
        return keys | witnessed(SENTENCE) | {"witness": r"C:\Users\Jane\second"}

    def moved(job):
        return {"clip": f"{home}/speech/{job['clip']}", "model": model(job["setting"])}

    run = write_run(tmp_path / "run", clips=2, variants=["robust"], settings="ab", script=script)
    report(relist(run, moved))
    for path in (run / "report.html", *(run / "tables").iterdir()):
        assert "Jane" not in path.read_text()
        assert tmp_path.name not in path.read_text()
    assert [row["Model"] for row in table(run, "success")] == ["a-run/best", "b-run/best"]
    assert table(run, "unjudged")[0]["Reason"] == "cannot read clip0.wav: gone"


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("/srv/tuned against openai/whisper-tiny", "tuned against openai/whisper-tiny"),
        ("'~/a/b.wav' or /c/d/.e and ../f/g.py:load", "'b.wav' or .e and g.py:load"),
        ("3/4 of https://example.org/a/b say /ə/, or /a/ and/or /b/ c/d", None),
    ],
)
def test_only_paths_are_cut_from_a_text(text, public):
    assert without_paths(text) == (public or text)
