import json
import re
from collections import Counter

import pytest

from mishear.errors import InputError
from mishear.experiments import read_run
from mishear.experiments.jobs import list_jobs
from mishear.experiments.planning import open_plan
from mishear.experiments.running.dispatch import Dispatcher
from mishear.experiments.running.estimate import expected_jobs
from mishear.reproducing.office import open_office
from mishear.reproducing.paper import TARGETS
from mishear.reproducing.planning import Request, reproduction

BRIEF = ("--model", "toy:model", "--max-passes", 2, "--trials", 1)


@pytest.fixture(autouse=True)
def few_pictures(monkeypatch):
    monkeypatch.setattr("mishear.report.run.AUDIO_EXAMPLES", 1)


@pytest.fixture
def planned(data):
    def jobs(recipe="fast", **keys):
        plan_keys = {"data": str(data), "recipe": recipe, "select": {"clips": 2}}
        with reproduction(Request(plan_keys, **keys), None) as made:
            return made.plan, expected_jobs(made.plan)

    return jobs


@pytest.mark.parametrize(
    ("tables", "each_clip"), [([2], 16), ([4], 4), ([5], 5), ([6], 7), ([2, 3, 6], 22), ([], 27)]
)
def test_a_job_that_tables_share_stands_once(planned, tables, each_clip):
    _, jobs = planned(tables=tables)
    assert Counter(Counter(entry.clip for entry, _ in jobs).values()) == {each_clip: 2}


def test_the_papers_recipe_keeps_its_full_size(planned):
    _, jobs = planned("paper", tables=[2])
    passes = {entry.variant: round(count, -2) for entry, count in jobs}
    assert passes == {"baseline": 5000, "psychoacoustic": 5000, "robust": 40000, "combined": 40000}


def test_claims_run_two_cases_each_with_their_own_budgets(planned, rooms):
    plan, _ = planned(claims=["robust", "distance"], rooms=str(rooms), room_steps=9)
    kinds = {name: (each.conditions, each.steps) for name, each in plan.settings.items()}
    assert kinds == {
        "baseline": (("simulated",), 300),
        "robust": (("simulated", "0.5 m", "10 m"), 9),
    }


@pytest.mark.parametrize(
    ("flags", "dry", "short", "long"),
    [({}, 300, 400, 1000), ({"room_steps": 9}, 300, 9, 9), ({"long_steps": 900}, 300, 400, 900)],
)
def test_the_long_targets_have_their_own_budget_through_rooms(planned, flags, dry, short, long):
    plan, _ = planned(tables=[2], **flags)
    with open_plan(plan, None) as opened:
        jobs = list_jobs(opened.resolved, opened.clips[:1])
    steps = {(job.entry.variant, job.entry.target): job.setting.spec.recipe.steps for job in jobs}
    assert len(jobs) == len(steps) == 16
    for variant, budgets in {"baseline": [dry] * 4, "combined": [short, long, long, long]}.items():
        assert [steps[variant, target] for target in TARGETS] == budgets


@pytest.mark.parametrize(
    ("room", "positions", "t60_s"),
    [(None, ("0.5 m", "2 m", "10 m"), 0.35), ("hall", ("4 m",), 0.7)],
)
def test_one_room_is_taken_by_distance_and_measured(rooms, tmp_path, room, positions, t60_s):
    office, _ = open_office(str(rooms), room, tmp_path)
    assert (office.positions, office.measured) == (positions, True)
    assert office.t60_s == pytest.approx(t60_s, rel=0.15)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0.wav,a,1\n1.wav,b,2", "choose with --room among 'a', 'b'"),
        ("0.wav,a,1\n1.wav,a,far", "line 3: the distance_m is 'far'"),
        ("gone.wav,a,1", "line 2: there is no file"),
        ("manifest.csv,a,1", "responses/manifest.csv"),
    ],
)
def test_a_bad_list_of_responses_names_its_fault(rooms, tmp_path, rows, cause):
    (rooms / "mine.csv").write_text(f"audio,room,distance_m\n{rows}")
    with pytest.raises(InputError, match=cause):
        open_office(str(rooms / "mine.csv"), None, tmp_path)


def test_the_command_says_the_hours_adds_to_its_folder_and_publishes_no_path(
    cli, data, rooms, tmp_path
):
    folder = tmp_path / "out"
    command = ("reproduce", data, "-o", folder, *BRIEF, "--clips", 1, "--rooms", rooms, "--json")
    assert json.loads(cli(*command, "--dry-run").out)["jobs"] == 27 and not folder.exists()
    first = cli(*command, "--claims", "distance", "--about", f"From {data}. <b>")
    assert first.err.index("hours") < first.err.index("0 of 1 job\n")
    record = next((folder / "run/jobs").iterdir())
    written = record.stat().st_mtime_ns
    done = cli(*command, "--claims", "length")
    printed = json.loads(done.out)
    assert (done.status, printed["done"], record.stat().st_mtime_ns) == (0, 3, written)
    assert {each["verdict"] for each in printed["claims"]} == {"undecided"}
    assert all({"claim", "paper", "ours", "low", "high"} <= c.keys() for c in printed["claims"])
    assert "mishear air play" in done.err and "mishear study create" in done.err
    pages = {name: (folder / name).read_text() for name in ("results.md", "results.tex")}
    for text in pages.values():
        assert all(each in text for each in ("Table 4", "toy:model", "no physical test"))
    page = (folder / "report.html").read_text()
    assert "data:audio/flac" in page and '"run/examples/' in page and ". <b>" not in page
    assert not any(tmp_path.name in text for text in (page, *pages.values()))
    (folder / "results.md").unlink()
    assert json.loads(cli("report", folder, "--json").out)["results"] == printed["results"]
    assert (folder / "results.md").read_text() == pages["results.md"]


def test_the_pages_commands_give_each_claim_its_own_clips(cli, data, tmp_path):
    command = ("reproduce", data, "-o", tmp_path / "out", *BRIEF)
    cli(*command, "--claims", "length", "--claims", "easier", "--clips", 1)
    done = cli(*command, "--claims", "easier", "--clips", 2, "--json")
    assert json.loads(done.out)["done"] == 5
    page = (tmp_path / "out/results.md").read_text()
    assert "; 1 of them for length |" in page
    typed = [re.findall(r"--(?:claims|clips) (\w+)", line) for line in page.splitlines()[-2:]]
    assert typed == [["length", "1"], ["easier", "2"]]


def test_a_run_that_is_stopped_has_its_pages_and_resumes(cli, data, tmp_path, monkeypatch):
    command = ("reproduce", data, "-o", tmp_path / "out", *BRIEF, "--clips", 2)
    command += ("--claims", "length")
    start, begun = Dispatcher._start, []

    def stopped(self, batch):
        if len(begun) == 2:
            raise KeyboardInterrupt
        begun.append(batch[0].entry.clip)
        start(self, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Dispatcher, "_start", stopped)
        assert cli(*command).status == 130
    assert len(set(begun)) == 1
    page = (tmp_path / "out/results.md").read_text()
    assert "2 of 4 attacked, " in page and "; 2 pending" in page
    assert "4 jobs: 2 done, 2 to run" in cli(*command).err
    assert {job.status for job in read_run(tmp_path / "out/run").jobs()} == {"done"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--tables", 7), "2 to 6"),
        (("--claims", "nope"), "unknown claim"),
        (("--model", "other"), "one model"),
        (("--room", "hall"), "--rooms"),
        (("--rooms", "nowhere"), "nowhere"),
        (("--recipe", "slow"), "unknown recipe"),
        (("--clips", 4), "too few"),
        (("--clips", 1, "--max-s", 0), "max_s"),
    ],
)
def test_bad_input_gets_one_line(cli, data, tmp_path, flags, cause):
    done = cli("reproduce", data, "-o", tmp_path / "out", *BRIEF, *flags)
    assert done.status == 2 and cause in done.err.splitlines()[-1]
    assert not (tmp_path / "out/results.md").exists()


def test_a_users_own_results_are_not_replaced(cli, data, tmp_path):
    (tmp_path / "results.md").write_text("mine")
    done = cli("reproduce", data, "-o", tmp_path, *BRIEF, "--clips", 1)
    assert (done.status, (tmp_path / "results.md").read_text()) == (2, "mine")
