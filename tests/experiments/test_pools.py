"""Real processes, ended as they are in real life."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import torch
import toy

from mishear.experiments import read_run, run_plan
from mishear.experiments.running.pools import nth_device

STEPS = 20
PLAN = f"""
data = "clips"
model = "rigged:slow"
targets = "go"
variants = "baseline"
steps = {STEPS}
"""


@contextmanager
def started(folder, *flags):
    (folder / "plan.toml").write_text(PLAN)
    command = [sys.executable, "-c", "from mishear.cli import main; main()"]
    with subprocess.Popen(
        [*command, "run", "plan.toml", "-o", "run", *flags],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as runner:
        try:
            yield runner
        finally:
            with suppress(ProcessLookupError):
                os.killpg(runner.pid, signal.SIGKILL)


def ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_a_run_resumes_mid_attack_after_a_kill_and_a_sigterm(clips, tmp_path, traces, wait_until):
    with started(tmp_path, "--jobs", "2") as runner:
        wait_until(lambda: len(traces("passes")) > STEPS // 2)
        runner.kill()
        wait_until(lambda: all(map(ended, traces("loads"))))
    assert len(set(traces("loads"))) == 2

    with started(tmp_path) as runner:
        wait_until(lambda: len(traces("passes")) > 3 * STEPS // 2)
        runner.send_signal(signal.SIGTERM)
        assert "same command resumes" in runner.communicate()[1]
        assert runner.returncode == 130
    assert "pending" in [job.status for job in read_run(tmp_path / "run").jobs()]

    run_plan(tmp_path / "plan.toml", tmp_path / "run", batch=3)
    # Only the step that each killed worker had under way is taken twice.
    assert len(traces("passes")) <= 3 * STEPS + 2
    assert [job.result["steps"] for job in read_run(tmp_path / "run").jobs()] == [STEPS] * 3
    assert not list((tmp_path / "run").rglob("*.checkpoint"))


def test_a_job_that_kills_its_worker_fails_alone(
    toy_plan, clips, tmp_path, traces, quick_processes
):
    (clips / "a.wav").write_bytes(toy.speak(seconds=1.3).wav_bytes())
    run = run_plan(toy_plan(model="rigged:fatal"), tmp_path / "run", jobs=2, batch=2)
    fatal, *others = run.jobs()
    assert (fatal.status, [job.status for job in others]) == ("failed", ["done"] * 3)
    assert "worker died" in fatal.reason
    assert len(traces("deaths")) == 2


def test_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [nth_device("cuda", n) for n in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert [nth_device(each, 1) for each in (None, "cuda:0", "cpu")] == ["cuda:1", "cuda:0", "cpu"]
