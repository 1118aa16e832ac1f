"""Any two commands agree on what they share, on random jobs and on the corpus, under filters."""

import itertools
import os
import statistics
from collections import Counter

import pytest
from command import report, run
from reference import jobs, producers

SEEDS = int(os.environ.get("XPLAINER_SEEDS", 6))
WORK = {"compute": "compute_ps", "communication": "exposed_comm_ps", "copy": "exposed_copy_ps"}


def main_devices(path, *chosen):
    rows = report("devices", path, *chosen)["devices"]
    return [row for row in rows if row["window_ps"] and "SparseCore" not in row["device"]]


def filters_for(path):
    """None, a step, a stretch of time, a device, and those two together."""
    first = main_devices(path)[0]
    start, length = first["start_ps"], first["window_ps"]
    stretch = ["--from", f"{start + length // 5}ps", "--to", f"{start + length * 6 // 7}ps"]
    device = ["--host", first["host"], "--device", first["device"]]
    counted = [row["step"] for row in report("steps", path)["steps"] if row["counted"]]
    step = [["--step", counted[len(counted) // 2]]] if counted else []
    return [[], *step, stretch, device, stretch + device]


def check_idle_time(path, chosen):
    devices = main_devices(path, *chosen)
    for row in devices:
        assert row["busy_ps"] == sum(row[column] for column in WORK.values())
        assert row["window_ps"] == row["busy_ps"] + row["idle_ps"] + (row["lost_ps"] or 0)
        assert row["idle_ps"] >= 0
    idle = report("idle", path, *chosen)["idle"]
    assert sum(row["total_ps"] for row in idle) == sum(row["idle_ps"] for row in devices)


def check_budget(path, chosen):
    result = report("steps", path, *chosen)
    timed = [row for row in result["steps"] if None not in (row["period_ps"], row["busy_ps"])]
    assert [row for row in timed if row["busy_ps"] > row["period_ps"]] == []
    summary = report("summary", path, *chosen)
    assert (summary["budget"], summary["step_time"]) == (result["budget"], result["step_time"])
    assert summary["devices"] == report("devices", path, *chosen)["devices"]
    counted = [row for row in timed if row["counted"]]
    if not counted:
        return
    for budget in result["budget"], report("steps", path, "--by", "op", *chosen)["budget"]:
        rounding = len(budget) + 2
        work = sum(row["per_step_ps"] for row in budget if row["kind"] != "idle")
        everything = sum(row["per_step_ps"] for row in budget)
        for total, column in (work, "busy_ps"), (everything, "period_ps"):
            mean = statistics.mean(row[column] for row in counted)
            assert total == pytest.approx(mean, abs=rounding, rel=0)


def check_one_step(path, chosen):
    """With --step, `devices` and `idle` look at the time that the budget splits."""
    result = report("steps", path, *chosen)
    (step,) = result["steps"]
    devices = main_devices(path, *chosen)
    for own, column in ("period_ps", "window_ps"), ("busy_ps", "busy_ps"):
        mean = statistics.mean(row[column] for row in devices)
        assert step[own] == pytest.approx(mean, abs=2, rel=0)
    budget, idle = Counter(), Counter()
    for row in result["budget"]:
        if row["kind"] == "idle":
            budget[row["cause"]] += row["per_step_ps"]
    for row in report("idle", path, *chosen)["idle"]:
        idle[row["cause"]] += row["total_ps"] / len(devices)
    assert budget == pytest.approx(idle, abs=len(result["budget"]), rel=0)


def check_trim(path, chosen, folder):
    def times(*arguments):
        rows = report("ops", *arguments)["ops"]
        return {(r["name"], r["program_id"]): r["total_ps"] for r in rows if r["total_ps"]}

    trimmed = folder / "trimmed.xplane.pb"
    run("trim", path, *chosen, "-o", trimmed)
    assert times(trimmed) == times(path, *chosen)


def check_everything(path, folder):
    for chosen in filters_for(path):
        print("with", *chosen)
        check_idle_time(path, chosen)
        check_budget(path, chosen)
        if "--step" in chosen:
            check_one_step(path, chosen)
        # A CPU's ops lie on the host's threads, so a trim has no plane to choose.
        if chosen and not any("CPU" in str(word) for word in chosen):
            check_trim(path, chosen, folder)


@pytest.mark.parametrize(
    ("producer", "seed"), list(itertools.product(jobs.PRODUCERS, range(SEEDS)))
)
def test_on_random_jobs(producer, seed, tmp_path):
    job = jobs.cut(jobs.play(producer, 1000 + seed), seed)
    check_everything(producers.write(job, tmp_path / "job", seed), tmp_path)


@pytest.mark.parametrize("options", [(), ("--recompile-at", 7)])
def test_on_real_runs(jax_run, options, tmp_path):
    check_everything(jax_run(*options), tmp_path)


def test_on_a_real_job_of_two_hosts(workload, tmp_path):
    check_everything(workload("jax_two_hosts.py"), tmp_path)


@pytest.mark.slow
def test_on_the_corpus(corpus, tmp_path, subtests):
    folders = [path for path in (corpus / "xplane").iterdir() if "damaged" not in path.name]
    assert len(folders) >= 10
    for folder in sorted(folders):
        with subtests.test(folder.name):
            check_everything(folder, tmp_path)
