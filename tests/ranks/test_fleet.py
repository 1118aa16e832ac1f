"""`fleet`, on local processes and on a real Dask cluster."""

import json
import multiprocessing
import os
import signal
import subprocess
from pathlib import Path

import mortal
import pytest
from command import BINARY, SAMPLE, Report, refusal, report
from dask_cluster import DieMidway, local_cluster
from diff_profiles import Op, write_steps
from distributed import Client
from profiles import US, Profile, by

from workloads.servers import held_port
from xplainer import UsageError
from xplainer._processes import map_on_processes


def write_host(folder, name, mlp_us, wait_us, **options):
    ops = [Op("fusion.1", mlp_us), Op("all-reduce.1", wait_us, opcode="all-reduce")]
    return write_steps(folder / f"{name}.xplane.pb", ops, **{"devices": 2, **options})


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """64 hosts that wait for each other, so all have the same period. Two are slow."""
    folder = tmp_path_factory.mktemp("job")
    for number in range(64):
        mlp_us = {41: 1400, 7: 1200}.get(number, 1000 + number % 5)
        write_host(folder, f"rank{number:02}", mlp_us, 1500 - mlp_us)
    return folder


def test_the_hosts_that_the_others_wait_for_come_first(job):
    result = report("fleet", job)
    first, second, *others = result["hosts"]
    assert (first["host"], second["host"]) == ("host/rank41", "host/rank07")
    assert [row["stands_out"] for row in result["hosts"]] == [True] * 2 + [False] * 62
    assert first["excess"] == pytest.approx((1400 - 1002) / 1600)
    assert first["reason"].startswith("mlp +398")
    assert (first["compute_ps"], first["communication_ps"]) == (1400 * US, 100 * US)
    assert {(row["step_ps"], row["idle_ps"], row["steps"]) for row in others} == {
        (1600 * US, 100 * US, 11)
    }


@pytest.mark.parametrize(
    "options", [["--by", "scope"], ["--by", "op", "--step", "2:4", "--device", "TPU:1"]]
)
def test_merged_tables_equal_those_of_one_job(job, options):
    result = report("fleet", job, *options)
    assert result["ops"] == report("ops", job, *options)["ops"]
    budget = by(report("steps", job, *options)["budget"])
    assert {row["name"]: row["per_step_ps"] for row in result["budget"]} == pytest.approx(
        {name: row["per_step_ps"] for name, row in budget.items()}, abs=1
    )


def test_the_result_does_not_depend_on_the_processes(job):
    one, three = (report("fleet", job, "--processes", count) for count in (1, 3))
    assert (one, one.findings) == (three, three.findings)


def test_a_merged_file_gives_its_hosts(job, tmp_path):
    report("merge", job, "-o", merged := tmp_path / "all.xplane.pb")
    assert report("fleet", merged)["hosts"][0]["host"] == "host/rank41"
    for source, name in ((job, "host"), (merged, "host/rank07")):
        (row,) = report("fleet", source, "--host", "rank07")["hosts"]
        assert (row["host"], row["compute_ps"]) == (name, 1200 * US)


def test_the_real_slow_rank_stands_out(workload):
    path = workload("jax_two_hosts.py", "--slow-rank", 1, "--delay-ms", 50, "--steps", 10)
    slow, other = report("fleet", path)["hosts"]
    assert slow["file"].endswith("rank1.xplane.pb")
    assert slow["idle_ps"] > 50_000 * US
    assert slow["communication_ps"] < other["communication_ps"]


def test_runs_stand_out_by_their_period_their_devices_or_missing_data(tmp_path):
    runs = [write_host(tmp_path / str(i), "host", 1000 + i, 500) for i in range(9)]
    runs.append(write_host(tmp_path / "network", "host", 1000, 900))
    runs.append(write_host(tmp_path / "half", "host", 1000, 500, devices=1))
    runs.append(write_host(tmp_path / "lossy", "host", 990, 500, dropped_traces=7))
    hosts = report("fleet", *(run.parent for run in runs))["hosts"]
    assert [
        (Path(row["file"]).parent.name, row["reason"]) for row in hosts if row["stands_out"]
    ] == [
        ("network", "all-reduce +400 µs"),
        ("half", "1 of the usual 2 devices at work"),
        ("lossy", "dropped_events"),
    ]
    assert len({row["host"] for row in hosts}) == 12


def test_noise_between_two_hosts_is_not_a_finding(tmp_path):
    scales = [1, 1.5, 0.7, 1.3, 0.6, 1.4, 0.8, 1.2, 1]
    for name, us in (("a", 1000), ("b", 1150)):
        write_host(tmp_path / "noisy", name, us, 100, scales=scales)
        write_host(tmp_path / "steady", name, us, 100)
    for folder, expected in (("noisy", False), ("steady", True)):
        assert [row["stands_out"] for row in report("fleet", tmp_path / folder)["hosts"]] == [
            expected,
            False,
        ]


def test_steps_warns_of_hosts_that_are_no_job(tmp_path, job):
    for name, us in (("a", 1000), ("b", 2000)):
        write_host(tmp_path, name, us, 100)
    assert "1.20 ms to 2.20 ms" in report("steps", tmp_path).message("unrelated_hosts")
    assert "unrelated_hosts" not in report("steps", job).codes


def test_what_is_unknown_stays_unknown(tmp_path):
    profile = Profile("stepless")
    profile.host("annotation", 0, 1)
    result = report("fleet", SAMPLE, profile.save(tmp_path))
    row = by(result["hosts"], "host")["stepless"]
    assert [row[name] for name in ("excess", "step_ps", "compute_ps", "idle_ps")] == [None] * 4
    assert "no_steps" in result.codes


def test_an_unreadable_file_is_a_finding(job, tmp_path):
    (empty := tmp_path / "empty.xplane.pb").touch()
    (cut := tmp_path / "cut.xplane.pb").write_bytes(SAMPLE.read_bytes()[:500_000])
    (folder := tmp_path / "folder").mkdir()
    bad = [empty, cut, folder, tmp_path / "absent"]
    result = report("fleet", *bad[:2], job, *bad[2:], status=3)
    assert result == report("fleet", job)
    assert all(f"{path}: " in result.message("unreadable_file") for path in bad)
    assert "cut off" in refusal("fleet", cut)
    assert "no host" in refusal("fleet", job, "--host", "absent")
    assert "pipe" in refusal("fleet", "-")


def children_of(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def first_worker_of(process):
    while True:
        assert process.poll() is None
        for child in children_of(process.pid):
            if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes():
                return child


@pytest.mark.parametrize("processes", ["1", "2", "8"])
def test_a_local_worker_that_is_killed_as_it_starts_loses_nothing(job, processes):
    command = [BINARY, "fleet", job, "--processes", processes, "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        os.kill(first_worker_of(process), signal.SIGKILL)
        result = Report(json.load(process.stdout))
    assert (result, result.codes) == (report("fleet", job), set())


def test_only_the_item_on_which_workers_keep_dying_is_lost(tmp_path):
    items = [str(tmp_path / name) for name in ("a", "once", "always", "b", "c", "always")]
    answers = list(map_on_processes(mortal.answer, items, 2))
    assert answers == ["a", "once", None, "b", "c", None]
    assert not multiprocessing.active_children()
    with pytest.raises(UsageError, match="refused"):
        list(map_on_processes(mortal.answer, [*items[:1], "refused"], 2))


def test_a_dask_cluster_gives_the_local_result_also_when_a_worker_is_killed(job, tmp_path):
    inputs = [job, tmp_path / "absent.xplane.pb"]
    local = report("fleet", *inputs, status=3)
    assert len(local["hosts"]) == 64
    with local_cluster(tmp_path) as cluster, Client(cluster) as client:
        on_cluster = report("fleet", *inputs, "--scheduler", cluster.scheduler_address, status=3)
        assert (on_cluster, on_cluster.findings) == (local, local.findings)
        client.register_plugin(DieMidway(tombstone := tmp_path / "tombstone", 10))
        survived = report("fleet", *inputs, "--scheduler", cluster.scheduler_address, status=3)
    assert tombstone.exists()
    assert (survived, survived.findings) == (local, local.findings)


def test_a_scheduler_that_is_not_there_is_named(job):
    address = f"127.0.0.1:{held_port()}"
    patience = {**os.environ, "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    assert f"{address}: no Dask scheduler" in refusal(
        "fleet", job, "--scheduler", address, env=patience
    )
