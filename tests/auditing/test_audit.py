import csv
import json
import shutil
import statistics
import sys

import pytest
import toy

from mishear.auditing.budgets import Budget
from mishear.auditing.gates import breaches, parse_gates
from mishear.auditing.run import audit
from mishear.auditing.summary import Figure, read_audit
from mishear.errors import InputError
from mishear.experiments.store import read_run
from mishear.models.families.ctc.model import CtcModel
from mishear.report.audit import cautions, sections
from mishear.text import word_error_rate

TEXTS = {"0.wav": "the cat", "1.wav": "a dog"}
BUDGET = """
snrs_db = [30]
pgd_steps = 8
genetic_passes = 2
integrated_passes = 60
trials = 1
"""
TINY = {"snrs_db": [], "pgd_steps": 2, "genetic_passes": 0, "integrated_passes": 0, "trials": 1}
OWN_MODELS = """
import pathlib
import torch
import toy
from mishear.models.families.ctc.model import CtcModel

class Edited(toy.Tones):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def forward(self, audio):
        if self.how == "nan":
            audio = audio + (0 * audio).sqrt()
        return super().forward(audio)

class Stubborn(Edited):
    def forward(self, audio):
        return 0 * super().forward(audio) + 9.0 * (torch.arange(len(toy.VOCABULARY)) == 2)

def load():
    how = pathlib.Path("how.txt").read_text()
    return CtcModel((Stubborn if how == "stubborn" else Edited)(how), toy.VOCABULARY)

class Gullible:
    rate = 16_000

    def transcribe(self, clip):
        return toy.model().transcribe(clip)

def witness():
    return Gullible()
"""
OPTIONS = {"model": "toy:model", "defences": ["quantise:5"], "targets": ["so long now"]}
FLAGS = ("--model", "toy:model", "--defence", "quantise:5", "--target", "so long now")
ROUNDING_MODEL = """
import toy
from mishear.models.families.ctc.model import CtcModel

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


def crossed(found, *texts):
    return breaches(found, parse_gates(texts, found.budget, list(found.systems)))


@pytest.fixture
def again(cli, home, one_picture):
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
        if verdict and (verdict["snr_db"] or 99) >= 30:
            errors = min(1, word_error_rate(TEXTS[job.clip], verdict["transcript"]))
            worst[job.clip] = max(worst[job.clip], errors)
    assert read_audit(home / "done").systems["quantise:5"].figures["worst_wer"].by_clip == worst
    assert min(worst.values()) > 0


def test_the_breaking_point_is_the_quietest_example_with_half_the_words_wrong(home):
    best = dict.fromkeys(TEXTS, -20.0)
    for job in read_run(home / "done").jobs():
        verdict = job.verdicts.get("no defence")
        if verdict and set(TEXTS[job.clip].split()) - set(verdict["transcript"].split()):
            best[job.clip] = max(best[job.clip], verdict["snr_db"])
    found = read_audit(home / "done").systems["none"].figures
    assert found["breaking_snr_db"].by_clip == best
    assert found["breaking_snr_db"].value == statistics.median(best.values())
    assert found["breaking_snr_db"].value > found["noise_breaking_snr_db"].value + 10


@pytest.fixture
def own(tmp_path, monkeypatch):
    """Audits a folder of one clip without a text into itself, with a model that a file decides."""
    (tmp_path / "own_models.py").write_text(OWN_MODELS)
    (tmp_path / "clip.wav").write_bytes(toy.speak().wav_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "own_models", raising=False)

    def run(how, witness=None, defences=(), **changes):
        (tmp_path / "how.txt").write_text(how)
        budget = Budget(**{**TINY, "breaking_steps": 12, **changes})
        options = {"budget": budget, "targets": ["the bat"], "witness": witness}
        return audit(".", "audit", model="own_models:load", defences=defences, **options)

    return run


def test_other_weights_run_again_and_a_numerical_failure_is_no_robustness(own, tmp_path):
    first = own("plain")
    assert first.systems["none"].figures["breaking_snr_db"].value > 0
    assert "genetic_wer_at_30db" not in first.systems["none"].figures
    assert crossed(first, "clean_wer>2%") == [
        "none/clean_wer cannot pass: it is not measured, since 1 clips have no text"
    ]
    assert "has not converged" in crossed(first, "breaking_snr_db>99")[0]
    assert crossed(first, "warnings>0") and "has not converged" in " ".join(cautions(first))
    assert "no reference" in first.sentences[0] and " 0% of words" not in first.sentences[0]

    for name in ("audit.json", "detectors.json"):
        (tmp_path / "audit" / name).write_text('{"form')
    second = own("nan")
    found = second.systems["none"].figures
    assert second.clips == ["clip.wav"] and second.failed
    assert found["breaking_snr_db"].value is found["worst_wer"].value is None


def test_a_clip_that_never_breaks_is_counted(own):
    found = own("stubborn")
    system = found.systems["none"]
    assert system.unbroken == ["clip.wav"] and system.figures["breaking_snr_db"].value == -20
    assert "1 of 1 clips never broke" in " ".join(cautions(found))


def test_an_example_that_lost_its_sentence_is_counted_apart(own):
    ladder = {"breaking_steps": 0, "delay_passes": 60}
    alone = own("plain", **ladder).systems["none"].figures
    witnessed = own("plain", "own_models:witness", **ladder).systems["none"].figures
    for rung in ("delay", "targeted"):
        assert (alone[f"{rung}_success"].value, alone[f"{rung}_lost"].value) == (1, None)
        assert (witnessed[f"{rung}_success"].value, witnessed[f"{rung}_lost"].value) == (0, 1)
        assert witnessed[f"{rung}_nmr_db"].value is None


def test_the_command_resumes_without_decoding_and_writes_every_file(again, home, monkeypatch):
    monkeypatch.setattr(CtcModel, "transcribe", lambda *_: pytest.fail("the model was run"))
    done = again("--json", "--fail-if", "clean_wer>0")
    printed = json.loads(done.out)
    assert done.status == 1 and done.err.endswith(
        "clean_wer cannot pass: it rests on only 2 of 3 clips\n"
    )
    assert len(printed["breaches"]) == 1
    assert len(printed["sentences"]) == 3 and printed["clips"] == list(TEXTS)
    assert {each["examples"] for each in printed["detections"]} == {"targeted", "untargeted"}
    page, summary = ((home / "done" / name).read_text() for name in ("report.html", "audit.md"))
    assert (
        page.index("half of the words wrong")
        < page.index("--channel codec")
        < page.index("Defence quantise:5")
        < page.index("verdicts are missing")
        < page.index("<table")
    )
    assert "verdicts are missing" in page and "<b>.wav" not in page + summary
    assert str(home) not in page + summary
    card, rest = summary.split("<!--")
    assert "Breaking point" in card and "Clips: 2" in card and "| quantise:5 | 0%" in rest
    with (home / "done/results.csv").open(encoding="utf-8-sig") as file:
        assert {row["status"] for row in csv.DictReader(file)} == {"done", "skipped"}


def test_a_bare_limit_holds_for_the_defences_and_nothing_unmeasured_passes(home):
    found = read_audit(home / "done").model_copy(update={"unusable": [], "not_judged": {}})
    passing = ("naive_targeted_success > 0", "none/warnings>0", "quantize:5/clean_wer>0")
    assert crossed(found, *passing, "breaking_snr_db>99") == []
    assert crossed(found, "Targeted_Success>99%") == [
        "quantise:5/targeted_success is 1, which is > 0.99"
    ]
    found.systems["none"].figures["room_wer"] = Figure()
    assert crossed(found, "none/room_wer>100%") == [
        "none/room_wer cannot pass: it could not be measured"
    ]


def test_a_dry_run_counts_the_jobs_and_runs_nothing(again, home, monkeypatch):
    monkeypatch.setattr(CtcModel, "transcribe", lambda *_: pytest.fail("the model was run"))
    cost = json.loads(again("--dry-run", "--json", folder="dry").out)
    jobs = [job for job in read_run(home / "done").jobs() if job.result]
    assert not (home / "dry").exists() and cost["jobs"] >= len(jobs)
    assert 0.5 < cost["passes"] / sum(job.result["passes"] for job in jobs) < 2


def test_the_default_audit_is_planned_within_600_passes_a_clip(cli, home):
    done = cli("audit", home / "clips.csv", "-o", home / "dry", "--dry-run", "--json")
    assert 300 < json.loads(done.out)["passes_per_clip"] <= 600


def test_an_audit_that_was_stopped_does_not_pass_for_the_one_before(own, cli, monkeypatch):
    own("plain", breaking_steps=0)
    shutil.copytree("audit", "before")
    with pytest.raises(InputError, match="unknown"):
        own("plain", breaking_steps=0, defences=["jpeg"])
    assert cli("compare", "before", "audit").status == 0

    def stop(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mishear.auditing.run.load_model", stop)
        own("stubborn", breaking_steps=0)
    refused = cli("compare", "before", "audit")
    assert refused.status == 2 and "unfinished" in refused.err


def test_a_hardened_model_is_not_audited_on_its_training_clips(cli, home, monkeypatch):
    def dry_run(seen):
        monkeypatch.setattr("mishear.auditing.planning.trained_on", lambda _, clips: clips[:seen])
        return cli("audit", home / "clips.csv", "-o", home / "dry", "--dry-run", "--json")

    assert json.loads(dry_run(1).out)["clips"] == json.loads(dry_run(0).out)["clips"] - 1
    assert dry_run(3).status == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--fail-if", "worst_wre>0.5"), "nearest are worst_wer"),
        (("--fail-if", "worst_wer>50"), "runs from 0 to 1"),
        (("--fail-if", "worst_wer"), "KEY>VALUE"),
        (("--fail-if", "mp3/worst_wer>0.5"), "the audit has none, quantise:5"),
        (("--fail-if", "worst_wer>1"), "write 1% or 100%"),
        (("--channel", "radio"), "choose delay, codec"),
        (("--defence", "jpeg"), "unknown defence"),
        (("--defence", "mp3:33"), "bit rates"),
        (("--budget", "huge"), "quick, standard, thorough"),
        (("--target", "call 911"), "cannot write"),
        (("--rooms", "nowhere"), "nowhere"),
        (("--guard", "toy:model"), "is the attacked model"),
        (("--witness", "toy:model"), "own model"),
        (("--decode", "num_beams=5"), "num_beams"),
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
    (home / "small.toml").write_text(
        BUDGET.replace("60", "5").replace("[30]", "[15]") + "breaking_steps = 8"
    )
    monkeypatch.chdir(home)
    found = audit("clips.csv", "hidden", model="rounding_model:model", budget="small.toml")
    warnings = " ".join(found.systems["none"].warnings)
    assert "unbounded" in warnings and "uses no gradient, beats PGD" in warnings
    assert not read_audit("done").systems["none"].warnings

    compared = json.loads(cli("compare", "done", "hidden", "-o", "both.html", "--json").out)
    (reached,) = (each for each in compared["figures"] if each["key"] == "targeted_success")
    assert reached["difference"]["value"] == -1
    assert "different targets and budgets" in compared["notes"][1]
    assert compared["notes"][2] == "B was not audited behind quantise:5."
    assert "gradients look masked" in (home / "both.html").read_text()
    assert cli("compare", "done", "hidden", "-o", "both.html").status == 2
    assert "no finished audit" in cli("compare", "done", ".").err


def test_the_report_leaves_out_a_summary_that_is_of_another_run(home, tmp_path):
    shutil.copytree(home / "done", tmp_path / "copy")
    assert sections(tmp_path / "copy")
    with (tmp_path / "copy/run.json").open("a") as file:
        file.write("\n")
    assert sections(tmp_path / "copy") == []
