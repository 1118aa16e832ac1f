"""The commands beside the plain reference, on random jobs of every producer."""

import itertools
import os
import statistics
from collections import Counter

import pytest
from command import report
from profiles import US, by
from reference import figures, jobs, producers

SEEDS = int(os.environ.get("XPLAINER_SEEDS", 24))


@pytest.fixture(
    scope="module",
    params=itertools.product(jobs.PRODUCERS, range(SEEDS)),
    ids=lambda case: f"{case[0]}-{case[1]}",
)
def captured(request, tmp_path_factory):
    """A job and its profile. Two of three are cut at both ends."""
    producer, seed = request.param
    job = jobs.play(producer, seed)
    job = jobs.cut(job, seed) if seed % 3 else job
    return job, producers.write(job, tmp_path_factory.mktemp(producer), seed)


def near(expected):
    """Launch times are kept to seven digits, which moves a cause's edge by under a nanosecond."""
    if isinstance(expected, dict):
        expected = {key: float(value) for key, value in expected.items() if value >= 0.01}
        return pytest.approx(expected, abs=0.01)
    return pytest.approx(float(expected), abs=0.01)


def totals(rows, key, column):
    summed = Counter()
    for row in rows:
        summed[key(row)] += row[column] / US
    return {name: time for name, time in summed.items() if time >= 0.01}


def reason(row):
    return row["cause"], row["name"] if row["name"] in jobs.ANNOTATIONS else None


def devices_of(job):
    return [(host, number, ops) for host in job.hosts for number, ops in enumerate(host.devices)]


def ordinal(row):
    return int(row["device"].rpartition(":")[2])


def test_devices(captured):
    job, path = captured
    rows = {(row["host"], ordinal(row)): row for row in report("devices", path)["devices"]}
    assert len(rows) == len(devices_of(job))
    for host, number, ops in devices_of(job):
        start, end = figures.window(ops)
        times, _ = figures.device_times(job, host, ops, start, end)
        expected = {
            "start_ps": start - job.captured[0],
            "window_ps": end - start,
            "compute_ps": times["compute"],
            "exposed_comm_ps": times["communication"],
            "exposed_copy_ps": times["copy"],
            "idle_ps": times["idle"],
        }
        assert {name: rows[host.name, number][name] / US for name in expected} == expected


def test_idle_time(captured):
    job, path = captured
    expected = Counter()
    for host, _, ops in devices_of(job):
        expected += figures.device_times(job, host, ops, *figures.window(ops))[1]
    assert totals(report("idle", path)["idle"], reason, "total_ps") == near(expected)


def test_steps_and_their_budget(captured):
    job, path = captured
    result = report("steps", path)
    whole = [step for step in figures.steps(job) if step.whole and step.period]
    rows = [row for row in result["steps"] if row["counted"] or row["warm_up"]]
    assert [row["start_ps"] / US + job.captured[0] for row in rows] == [s.start for s in whole]
    for row, step in zip(rows, whole, strict=True):
        assert row["period_ps"] / US == near(step.period)
        assert row["busy_ps"] / US == near(step.busy)
        assert row["inferred"] != figures.is_marked(job)
        assert row["inferred"] or row["step"] == step.marked_number

    slow = figures.slow_outliers([step.period for step in whole])
    assert rows[0]["warm_up"] or not slow[0]
    for row in itertools.compress(rows, slow):
        assert row["outlier"] or row["warm_up"] or row["kind"].endswith(" with checkpoint")
    counted = [step for row, step in zip(rows, whole, strict=True) if row["counted"]]
    (step_time,) = result["step_time"]
    assert step_time["mean_ps"] / US == near(statistics.mean(s.period for s in counted))
    assert step_time["median_ps"] / US == near(statistics.median(s.period for s in counted))

    def key(row):
        return (
            ("idle", *reason(row))
            if row["kind"] == "idle"
            else (row["kind"], row["name"] * (row["kind"] != "copy"))
        )

    budget = sum((step.budget for step in counted), Counter())
    expected = {row: time / len(counted) for row, time in budget.items()}
    assert totals(result["budget"], key, "per_step_ps") == near(expected)


def test_collectives(captured):
    job, path = captured
    result = report("collectives", path)
    expected, caused = figures.collectives(job)
    assert {
        name: figures.Collective(
            row["count"], row["total_ps"] / US, row["exposed_ps"] / US, row["wait_ps"] / US
        )
        for name, row in by(result["collectives"]).items()
    } == expected
    assert all(row["skew_ps"] == 0 for row in result["clock_skew"])
    for row in result["stragglers"]:
        # Of devices that arrive last together, any may be blamed.
        least = caused[row["host"], ordinal(row)]
        assert least <= row["caused_wait_ps"] / US <= least + caused[None]
    assert len(result["stragglers"]) == (len(devices_of(job)) if expected else 0)


def test_a_sound_capture_is_trusted(captured):
    _, path = captured
    findings = report("summary", path).findings
    assert [finding for finding in findings if finding["severity"] == "error"] == []
