"""Real Dask schedulers and workers, on loopback."""

import os
import shutil
import signal
import socket
import textwrap

import dask
import distributed
import numpy as np
import pytest
import toy
from distributed.core import Status

from mishear import Audio
from mishear.errors import InputError
from mishear.experiments import run_plan
from mishear.experiments.running import cluster, plugins

STEPS = 3
SIGN_DESCENT = """
    from helper import RATE

    def method(problem):
        delta = problem.original * 0
        while True:
            feedback = yield delta
            delta = feedback.delta - RATE * feedback.gradient.sign()
"""


def local_cluster(folder, **keys):
    usual = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0, "protocol": "tcp://"}
    return distributed.LocalCluster(
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=folder / "dask",
        **usual | keys,
    )


@pytest.fixture
def scheduler(traces, tmp_path, quick_processes):
    with local_cluster(tmp_path) as local:
        yield local.scheduler_address


def test_a_cluster_without_our_disk_survives_a_killed_worker(
    scheduler, toy_plan, traces, tmp_path, monkeypatch
):
    rooms = tmp_path / "rooms"
    rooms.mkdir()
    echo = np.float32(0.5 * np.exp(-np.arange(800) / 20) * np.cos(np.arange(800) ** 2))
    (rooms / "echo.wav").write_bytes(Audio(echo, toy.RATE).wav_bytes())
    keys = {
        **{"variants": "robust", "steps": STEPS, "trials": 2},
        **{"rooms": str(rooms), "overrides": {"air": {"devices": str(rooms)}, "copies": 1}},
        "conditions": {"measured": {"rooms": str(rooms), "trials": 1}},
    }
    share, killed = cluster.ClusterWorkers.start, []

    def share_and_hide(workers, *shared):
        share(workers, *shared)
        shutil.move(rooms, tmp_path / "hidden")

    def kill_one(now):
        if now.done == 1 and not killed:
            killed.append(traces("passes")[-1])
            os.kill(killed[0], signal.SIGKILL)

    monkeypatch.setattr(cluster, "SLICE_S", 0)
    monkeypatch.setattr(cluster.ClusterWorkers, "start", share_and_hide)
    plan = toy_plan(model="rigged:slow", **keys)
    remote = list(run_plan(plan, tmp_path / "far", scheduler=scheduler, progress=kill_one).jobs())

    assert killed
    assert [job.status for job in remote] == ["done"] * 3
    assert len(traces("loads")) == len(set(traces("loads"))) >= 2
    assert len(traces("passes")) <= 3 * STEPS + 1  # A slice is one step, and one may be lost.
    assert not list((tmp_path / "far").rglob("*.checkpoint"))
    assert {job.result["rooms"] for job in remote} == {str(rooms)}
    shutil.move(tmp_path / "hidden", rooms)
    local = run_plan(plan, tmp_path / "near").jobs()
    assert [job.example.read_bytes() for job in remote] == [j.example.read_bytes() for j in local]


def test_a_result_that_dies_with_its_worker_is_made_again(
    toy_plan, one_clip, tmp_path, monkeypatch
):
    """Dask loses a batch after it is finished, and before the runner has fetched it."""
    gather, lost, seen = distributed.Scheduler.gather, [], []

    async def lose_the_first(scheduler, keys, **more):
        if keys and not lost and any(scheduler.extensions["events"]._events):
            lost.extend(keys)
            scheduler.transitions(dict.fromkeys(keys, "released"), "lost")
        return await gather(scheduler, keys, **more)

    monkeypatch.setattr(distributed.Scheduler, "gather", lose_the_first)
    with local_cluster(tmp_path, processes=False) as local:
        address = local.scheduler_address
        run = run_plan(toy_plan(), tmp_path / "r", scheduler=address, progress=seen.append)
    assert lost
    assert any("worker died" in (now.note or "") for now in seen)
    assert [job.status for job in run.jobs()] == ["done"]


def test_a_fatal_job_costs_two_workers(scheduler, toy_plan, one_clip, traces, tmp_path):
    one_clip.with_name("a.wav").write_bytes(toy.speak(seconds=1.3).wav_bytes())
    seen, plan = [], toy_plan(model="rigged:fatal", steps=1)
    fatal, other = run_plan(plan, tmp_path / "r", scheduler=scheduler, progress=seen.append).jobs()
    assert (fatal.status, other.status, len(traces("deaths"))) == ("failed", "done", 2)
    assert any("worker died" in (now.note or "") for now in seen)


def test_methods_are_sliced_and_own_code_is_sent_anew(
    scheduler, toy_plan, one_clip, tmp_path, monkeypatch
):
    code, start, slices = tmp_path / "code", cluster.ClusterWorkers.start, []
    code.mkdir()
    (code / "mine.py").write_text(textwrap.dedent(SIGN_DESCENT))

    def start_unseen(workers, *shared):
        with monkeypatch.context() as patch:  # The workers find nothing at the runner's path.
            real = distributed.Client.register_plugin
            hide = lambda *both: (code.rename(tmp_path / "hidden"), real(*both))  # noqa: E731
            patch.setattr(distributed.Client, "register_plugin", hide)
            start(workers, *shared)

    def counted(workers, folder, batch, real=cluster.ClusterWorkers.run_batch):
        slices.extend(order.job.entry.setting for order in batch)
        return real(workers, folder, batch)

    monkeypatch.setattr(cluster, "SLICE_S", 0)
    monkeypatch.setattr(cluster.ClusterWorkers, "start", start_unseen)
    monkeypatch.setattr(cluster.ClusterWorkers, "run_batch", counted)
    settings = {"own": {"method": "mine:method"}, "pgd": {"method": "pgd"}}
    plan, examples = toy_plan(settings=settings, steps=STEPS), []
    for rate in ("0.001", "0.0001"):
        (code / "helper.py").write_text(f"RATE = {rate}")
        own, pgd = run_plan(plan, tmp_path / "run", base=code, scheduler=scheduler).jobs()
        (tmp_path / "hidden").rename(code)
        examples.append(own.example.read_bytes())
    assert (own.result["steps"], pgd.result["steps"]) == (STEPS, STEPS)
    assert (slices.count("own"), slices.count("pgd")) == (2, STEPS)
    assert examples[0] != examples[1]


def test_a_waiting_run_says_why(toy_plan, one_clip, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "POLL_S", 0.05)
    notes, unwatched = [], {"distributed.worker.memory.monitor-interval": "1h"}
    keys = {"n_workers": 0, "processes": False, "memory_limit": "100MB"}
    with dask.config.set(unwatched), local_cluster(tmp_path, **keys) as local:

        def mend(now):
            notes.append(now.note or "")
            if "no workers" in notes[-1]:
                local.scale(1)
            elif "paused" in notes[-1]:
                local.loop.add_callback(setattr, local.workers[0], "status", Status.running)
            elif now.stage == "jobs" and not now.done:
                local.loop.add_callback(setattr, local.workers[0], "status", Status.paused)

        run = run_plan(toy_plan(), tmp_path / "r", scheduler=local.scheduler_address, progress=mend)
    assert [job.status for job in run.jobs()] == ["done"]
    assert any("no workers" in note for note in notes)
    assert any("paused" in note and "--memory-limit 0" in note for note in notes)


def test_workers_of_a_machine_get_the_lowest_free_numbers(tmp_path):
    seats = [plugins.take_seat(tmp_path) for _ in range(3)]
    assert [number for number, _ in seats] == [0, 1, 2]
    seats[1][1].release()
    assert plugins.take_seat(tmp_path)[0] == 1


def test_an_absent_scheduler_is_one_line(toy_plan, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_S", 0.2)
    with socket.socket() as ours:  # Bound and not listening, so nobody else can be at this port.
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
            run_plan(toy_plan(), tmp_path / "r", scheduler=f"127.0.0.1:{ours.getsockname()[1]}")
