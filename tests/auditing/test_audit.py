import csv
import json
import shutil

import pytest
import toy

from mishear.auditing.gates import breaches, parse_gates
from mishear.auditing.run import audit
from mishear.auditing.summary import Figure, read_audit
from mishear.errors import InputError
from mishear.experiments.store import read_run
from mishear.models.ctc.model import CtcModel
from mishear.report.audit import sections
from mishear.text import word_error_rate

TEXTS = {"0.wav": "the cat", "1.wav": "a dog"}
BUDGET = "snrs_db = [30]\npgd_steps = 8\ngenetic_passes = 2\nintegrated_passes = 130\ntrials = 1\n"
OPTIONS = {"model": "toy:model", "defences": ["quantise:5"], "targets": ["so long now"]}
FLAGS = ("--model", "toy:model", "--defence", "quantise:5", "--target", "so long now")
ROUNDING_MODEL = """
import toy
from mishear.models.ctc.model import CtcModel

class Rounding(toy.Tones):
    def forward(self, audio):
        return super().forward((audio * 512).round() / 512)

def model():
    return CtcModel(Rounding(), toy.VOCABULARY, name="rounding")
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Two clips and a missing one, audited into `done`."""
    folder = tmp_path_factory.mktemp("audit")
    for seed, (name, text) in enumerate(TEXTS.items()):
        (folder / name).write_bytes(toy.speak(text, seed=seed).wav_bytes())
    rows = ["audio,text", *(f"{name},{text}" for name, text in TEXTS.items()), "<b>.wav,gone"]
    (folder / "clips.csv").write_text("\n".join(rows))
    (folder / "budget.toml").write_text(BUDGET)
    audit(folder / "clips.csv", folder / "done", budget=folder / "budget.toml", **OPTIONS)
    return folder


@pytest.fixture
def again(cli, home):
    def run(*more, folder="done"):
        budget = ("--budget", home / "budget.toml")
        return cli("audit", home / "clips.csv", "-o", home / folder, *budget, *FLAGS, *more)

    return run


def test_quantisation_looks_strong_only_to_the_naive_attack(home):
    systems = read_audit(home / "done").systems
    assert systems["none"].figures["targeted_success"].value == 1
    defended = {key: each.value for key, each in systems["quantise:5"].figures.items()}
    assert defended["clean_wer"] == defended["naive_targeted_success"] == 0
    assert defended["adaptive_targeted_success"] == defended["targeted_success"] == 1


def test_the_headline_is_each_clips_worst_verdict(home):
    worst = dict.fromkeys(TEXTS, 0.0)
    for job in read_run(home / "done").jobs():
        verdict = job.verdicts.get("quantise:5")
        if verdict and job.goal == "untargeted" and (verdict["snr_db"] or 99) >= 30:
            errors = min(1, word_error_rate(TEXTS[job.clip], verdict["transcript"]))
            worst[job.clip] = max(worst[job.clip], errors)
    assert read_audit(home / "done").systems["quantise:5"].figures["worst_wer"].by_clip == worst
    assert min(worst.values()) > 0


def test_the_command_resumes_without_decoding_and_writes_every_file(again, home, monkeypatch):
    monkeypatch.setattr(CtcModel, "transcribe", lambda *_: pytest.fail("the model was run"))
    done = again("--json", "--fail-if", "clean_wer>0", "--fail-if", "none/targeted_success>=50%")
    printed = json.loads(done.out)
    assert done.status == 1 and done.err.endswith("none/targeted_success is 1, which is >= 0.5\n")
    assert len(printed["breaches"]) == 1
    assert len(printed["sentences"]) == 3 and printed["clips"] == list(TEXTS)
    assert {each["examples"] for each in printed["detections"]} == {"targeted", "untargeted"}
    page, summary = ((home / "done" / name).read_text() for name in ("report.html", "audit.md"))
    assert page.index("of words wrong") < page.index("<img") < page.index("<table")
    assert "verdicts are missing" in page and "<b>.wav" not in page + summary
    assert "| quantise:5 | 0%" in summary
    with (home / "done/results.csv").open(encoding="utf-8-sig") as file:
        assert {row["status"] for row in csv.DictReader(file)} == {"done", "skipped"}


def test_a_bare_limit_holds_for_the_defences_and_nothing_unmeasured_passes(home):
    found = read_audit(home / "done")

    def crossed(*texts):
        return breaches(found, parse_gates(texts, found.budget, list(found.systems)))

    assert crossed("naive_targeted_success > 0", "warnings>9", "quantize:5/clean_wer>0") == []
    assert crossed("Targeted_Success>99%") == ["quantise:5/targeted_success is 1, which is > 0.99"]
    found.systems["none"].figures["room_wer"] = Figure()
    assert crossed("none/room_wer>1") == ["none/room_wer could not be measured"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--fail-if", "worst_wre>0.5"), "nearest are worst_wer"),
        (("--fail-if", "worst_wer>50"), "runs from 0 to 1"),
        (("--fail-if", "worst_wer"), "KEY>VALUE"),
        (("--fail-if", "mp3/worst_wer>0.5"), "the audit has none, quantise:5"),
        (("--defence", "jpeg"), "unknown defence"),
        (("--defence", "mp3:33"), "bit rates"),
        (("--budget", "huge"), "quick, standard, thorough"),
        (("--target", "call 911"), "cannot write"),
        (("--rooms", "nowhere"), "nowhere"),
    ],
)
def test_bad_input_is_one_line_before_any_attack(again, home, flags, message):
    refused = again(*flags, folder="refused")
    assert refused.status == 2 and message in refused.err and refused.err.count("\n") == 1
    assert not list(home.glob("refused/jobs/*"))


def test_another_model_does_not_replace_an_audit(home):
    with pytest.raises(InputError, match="holds an audit of toy:model"):
        audit(home / "clips.csv", home / "done", model="other:model")


def test_a_model_that_hides_its_gradients_is_found_out_and_compared(cli, home, monkeypatch):
    (home / "rounding_model.py").write_text(ROUNDING_MODEL)
    (home / "small.toml").write_text(BUDGET.replace("130", "5").replace("[30]", "[15]"))
    monkeypatch.chdir(home)
    found = audit("clips.csv", "hidden", model="rounding_model:model", budget="small.toml")
    warnings = " ".join(found.systems["none"].warnings)
    assert "unbounded" in warnings and "uses no gradient, beats PGD" in warnings
    assert not read_audit("done").systems["none"].warnings

    compared = json.loads(cli("compare", "done", "hidden", "-o", "both.html", "--json").out)
    (reached,) = (each for each in compared["figures"] if each["key"] == "targeted_success")
    assert reached["difference"]["value"] == -1
    assert "different targets and budgets" in compared["notes"][1]
    assert compared["notes"][2] == "Only one of them has quantise:5."
    assert "gradients look masked" in (home / "both.html").read_text()
    assert cli("compare", "done", "hidden", "-o", "both.html").status == 2
    assert "no finished audit" in cli("compare", "done", ".").err


def test_the_report_leaves_out_a_summary_that_is_of_another_run(home, tmp_path):
    shutil.copytree(home / "done", tmp_path / "copy")
    assert sections(tmp_path / "copy")
    with (tmp_path / "copy/run.json").open("a") as file:
        file.write("\n")
    assert sections(tmp_path / "copy") == []
