"""A real Dask scheduler and two worker processes, on loopback."""

import os
import shutil
import signal
import socket

import distributed
import pytest
import toy

from mishear.errors import InputError
from mishear.experiments import run_plan
from mishear.experiments.running import cluster

STEPS = 3


@pytest.fixture
def scheduler(traces, tmp_path):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path / "dask",
    ) as local:
        yield local.scheduler_address


def test_a_cluster_without_our_disk_survives_a_killed_worker(
    scheduler, toy_plan, traces, tmp_path, monkeypatch
):
    rooms = tmp_path / "rooms"
    rooms.mkdir()
    (rooms / "hum.wav").write_bytes(toy.speak("", 0.05).wav_bytes())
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


def test_an_absent_scheduler_is_one_line(toy_plan, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_S", 0.2)
    with socket.socket() as ours:  # Bound and not listening, so nobody else can be at this port.
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
            run_plan(toy_plan(), tmp_path / "r", scheduler=f"127.0.0.1:{ours.getsockname()[1]}")
