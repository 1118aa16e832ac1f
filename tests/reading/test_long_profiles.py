"""Long profiles are swept in pieces, read in parts and kept on disk, with the same answers."""

import os
import resource

import pytest
from command import SAMPLE, refusal, report
from profiles import US, Profile, column

import xplainer
from benchmarks import tiling

PERIOD_US = 1000
STEPS = 8300


def add_step(profile, number):
    """Seven kernels, so that the sweep's cuts fall on each in turn; the second GPU runs later."""
    start = number * PERIOD_US
    profile.step(number, start, PERIOD_US)
    profile.host("log", start + 900, 100)
    for ordinal, late in enumerate((0, 35)):
        gpu, launch = profile.gpu(ordinal), 2 * number + ordinal
        profile.host("cuLaunchKernel", start + 10, 5, correlation_id=launch)
        for name, at, duration, stream in (
            ("a", 150, 100, 1),
            ("ncclDevKernel_AllReduce", 200, 200, 2),
            ("b", 240, 60, 1),
            ("c", 350, 100, 1),
            ("d", 560, 40, 1),
            ("e", 660, 40, 1),
            ("f", 830, 20, 1),
        ):
            gpu.kernel(name, start + at + late, duration, stream=stream, correlation_id=launch)


@pytest.fixture(scope="module")
def periodic(tmp_path_factory):
    """The same step, ten times and very often."""
    paths = []
    for steps in (10, STEPS):
        profile = Profile()
        for number in range(steps):
            add_step(profile, number)
        paths.append(profile.save(tmp_path_factory.mktemp("periodic")))
    return paths


def budget(result):
    return {(row["name"], row["cause"]): row["per_step_ps"] / US for row in result["budget"]}


@pytest.mark.parametrize("threads", [1, 5])
def test_no_cut_of_the_sweep_shows_in_a_long_jobs_steps(periodic, threads):
    short, long = (report("steps", path, "--threads", threads) for path in periodic)
    assert budget(long) == budget(short)
    assert budget(long)["all-reduce", None] == 125
    assert budget(long)["dispatch", "dispatch"] == 65
    assert {row["busy_ps"] for row in long["steps"]} == {400 * US}
    for row in report("devices", periodic[1], "--threads", threads)["devices"]:
        assert (row["compute_ps"], row["exposed_comm_ps"]) == (STEPS * 350 * US, STEPS * 50 * US)


def test_chosen_steps_have_the_budget_of_all(periodic):
    some = report("summary", periodic[1], "--step", "4000:5500")
    assert budget(some) == budget(report("steps", periodic[0]))
    assert set(column(some["ops"], "count").values()) == {2 * 1501}


@pytest.fixture(scope="module", params=["cpu", "tpu-inference-4dev", "amd-mi300-conv-jax08"])
def tiled(request, tmp_path_factory):
    """A real profile, repeated until each of its busy lines has many chunks."""
    source = SAMPLE
    if request.param != "cpu":
        source = request.getfixturevalue("corpus") / "xplane" / request.param / "host.xplane.pb"
    path = tmp_path_factory.mktemp("tiled") / "host.xplane.pb"
    tiling.tile(source, path, 16e6)
    return path


def test_reading_only_the_chosen_time_again_changes_nothing(tiled):
    profile = xplainer.open(tiled)
    steps = profile.summary() and profile.steps()["steps"].to_pylist()
    for first in (1, len(steps) // 3, len(steps) - 4):
        start, end = (steps[k]["start_ps"] + 7 * US for k in (first, first + 2))
        fresh = report("ops", tiled, "--from", f"{start}ps", "--to", f"{end}ps")
        again = profile.ops(**{"from": f"{start}ps", "to": f"{end}ps"})
        assert fresh["ops"]
        assert {name: again[name].to_pylist() for name in again.tables} == fresh
        assert again.findings == fresh.findings


@pytest.mark.parametrize("command", ["summary", "steps", "ops", "devices", "info", "whatif"])
def test_an_answer_after_the_summary_is_the_fresh_one(tiled, command):
    profile = xplainer.open(tiled)
    profile.summary()
    second, fresh = getattr(profile, command)(), report(command, tiled)
    assert {name: second[name].to_pylist() for name in second.tables} == fresh
    assert second.findings == fresh.findings


def test_a_kept_answer_serves_no_other_question(periodic):
    profile = xplainer.open(periodic[0])
    profile.summary()
    for command, options in (
        ("steps", {"by": "module"}),
        ("steps", {"device": "1"}),
        ("ops", {"sort": "name"}),
        ("ops", {"match": "nccl"}),
        ("summary", {"step": "2:3"}),
    ):
        kept = getattr(profile, command)(**options)
        flags = [word for key, value in options.items() for word in (f"--{key}", value)]
        fresh = report(command, periodic[0], *flags)
        assert {name: kept[name].to_pylist() for name in kept.tables} == fresh


@pytest.fixture(scope="module")
def millions_of_ops(tmp_path_factory):
    """Its timeline alone takes 290 MB."""
    profile = Profile()
    for number in range(8):
        profile.tpu().add("XLA Modules", "jit_step(1)", 20_000 * number, 10_000)
        for op in range(1000):
            profile.tpu().op(f"fusion.{op % 10}", 20_000 * number + 10 * op, 9)
    folder = tmp_path_factory.mktemp("millions")
    tiling.repeat_lines(profile.save(folder, "short"), folder / "host.xplane.pb", 1500)
    yield folder / "host.xplane.pb"
    (folder / "host.xplane.pb").unlink()


def limited(kind, size_bytes):
    return lambda: resource.setrlimit(kind, (size_bytes, size_bytes))


def test_memory_does_not_follow_a_profiles_length(millions_of_ops, tmp_path):
    command = ("summary", millions_of_ops, "--threads", 1)
    small = limited(resource.RLIMIT_DATA, 220 << 20)
    result = report(*command, preexec_fn=small, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert set(column(result["ops"], "count").values()) == {1_200_000}
    assert result["devices"][0]["busy_ps"] == 12_000_000 * 9 * US
    assert list(tmp_path.iterdir()) == []

    # Without room in the temp folder, it takes the memory instead.
    nowhere = os.environ | {"TMPDIR": str(tmp_path / "absent")}
    assert report(*command, env=nowhere) == result
    assert report(*command, preexec_fn=limited(resource.RLIMIT_FSIZE, 150 << 20)) == result
    assert "memory" in refusal(*command, preexec_fn=small, env=nowhere)


def test_the_first_damaged_host_is_named_on_any_number_of_threads(periodic, tmp_path):
    for name, source in zip("abc", (periodic[0], periodic[1], periodic[0]), strict=True):
        content = bytearray(source.read_bytes())
        if name != "a":
            at = content.rindex(b"\x22\x04\x08", 0, content.index(b"/device:GPU:1"))
            content[at + 1] = 0x7F
        (tmp_path / f"{name}.xplane.pb").write_bytes(content)
    messages = {refusal("summary", tmp_path, "--threads", threads) for threads in (1, 3)}
    assert len(messages) == 1
    assert "b.xplane.pb" in messages.pop()
