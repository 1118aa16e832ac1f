"""Records that are missing, repeated or impossible never pass for a sound capture."""

import pytest
from command import report, run, text
from kineto import Trace
from profiles import US, Profile

DAYS_40 = 3_456_000_000_000
STEPS = range(8)


def loop(silent=(), ops=4, marked=True, device=0):
    """Steps of 10 ms. In those that are `silent`, the profiler kept only the host's ops."""
    trace = Trace()
    for step in STEPS:
        at = 100 + 10_000 * step
        if marked:
            trace.step(step, at, 9990)
        for k in range(ops):
            trace.op("aten::mm", at + 10 + 20 * k, 10)
            if step not in silent:
                trace.kernel("gemm", at + 12 + 20 * k, at + 100 + 2400 * k, 2300, device=device)
    return trace


def of(trace, category):
    return [event for event in trace.events if event["cat"] == category]


def busy_us(path):
    (device,) = report("devices", path)["devices"]
    return device["busy_ps"] / US


def assert_distrusted(path, code, sound):
    """`check`, `summary` and a gate agree."""
    assert code in report("check", path, status=1).codes
    summary = text("summary", path)
    assert code in summary
    assert "healthy" not in summary
    for gate in ("--fail-above=1000%", "--fail-on=launches=1000%"):
        run("diff", sound, path, gate, status=3)


@pytest.fixture
def sound(tmp_path):
    path = loop().save(tmp_path / "sound")
    assert "Nothing is missing" in text("check", path)
    return path


@pytest.mark.parametrize("silent", [{4, 5, 6, 7}, {0, 1, 2}, {3}, {1, 2, 5}])
@pytest.mark.parametrize("ops", [1, 4])
def test_steps_whose_launches_were_dropped_too_are_lost(tmp_path, sound, silent, ops):
    path = loop(silent, ops).save(tmp_path)
    assert_distrusted(path, "dropped_events", sound)
    steps = report("steps", path)["steps"]
    assert {row["step"] for row in steps if row["partial"]} == silent


def test_work_from_before_the_capture_does_not_hide_a_loss(tmp_path):
    trace = Trace()
    for k in range(20):
        trace.work("queued", 400 * k, 390)
    for step in STEPS:
        trace.step(step, 100 * step, 99).op("aten::mm", 100 * step + 10, 10)
        if step < 2:
            trace.kernel("gemm", 100 * step + 12, 8000 + 400 * step, 390)
    assert "dropped_events" in report("check", trace.save(tmp_path), status=1).codes


def test_dropped_launches_show_without_steps_and_after_convert(tmp_path):
    path = loop({3, 4, 5}, marked=False).save(tmp_path)
    run("convert", path, "-o", tmp_path / "x.xplane.pb")
    for each in (path, tmp_path / "x.xplane.pb"):
        assert "12 calls" in report("check", each, status=1).message("dropped_events")
        assert report("devices", each)["devices"][0]["lost_ps"] > 29_000 * US


def server(*turns):
    trace = Trace()
    for k, (requests, recorded) in enumerate(turns):
        at = 100 + 5000 * k
        trace.annotate(f"execute_context_0(0)_generation_{requests}({requests})", at, 4000)
        trace.op("aten::fill_", at + 2, 5)
        if recorded:
            trace.work("gemm", at + 80, 3800, trace.call("cudaGraphLaunch", at + 10))
    return trace


def test_a_servers_empty_turns_are_no_loss_but_its_busy_ones_are(tmp_path):
    busy, empty, lost = (1, True), (0, False), (1, False)
    run("check", server(empty, busy, empty, busy, busy, *[empty] * 20).save(tmp_path))
    path = server(busy, empty, busy, lost, lost).save(tmp_path)
    assert "2 calls" in report("check", path, status=1).message("dropped_events")


@pytest.mark.parametrize(("silent_us", "status"), [(100, 1), (60, 0), (900, 0)])
def test_an_annotation_that_takes_as_long_without_its_launches_lost_them(
    tmp_path, silent_us, status
):
    trace = Trace()
    for step in STEPS:
        at = 100 + 1000 * step
        trace.step(step, at, 990).annotate("mlp", at + 5, 100 if step < 4 else silent_us)
        for k in range(10 if step < 4 else 0):
            trace.work(
                "gemm", at + 20 + 90 * k, 85, trace.call("cudaLaunchKernel", at + 10 + 9 * k, 4)
            )
    codes = report("check", trace.save(tmp_path), status=status).codes
    assert ("dropped_events" in codes) == bool(status)


@pytest.mark.parametrize("around", ["frame", "annotation"])
def test_a_graphs_replay_without_its_launch_is_lost(tmp_path, around):
    trace = Trace()
    for step in STEPS:
        at = 100 + 1000 * step
        trace.step(step, at, 990)
        if around == "frame":
            trace.frame("torch/cuda/graphs.py(86): replay", at + 5, 40)
        else:
            trace.annotate("replay", at + 5, 40)
        if step < 5:
            trace.work("gemm", at + 50, 900, trace.call("cudaGraphLaunch", at + 10, 30))
    assert "3 calls" in report("check", trace.save(tmp_path), status=1).message("dropped_events")


def test_equal_turns_that_may_launch_nothing_are_no_loss(tmp_path):
    trace = Trace()
    for step in STEPS:
        at = 100 + 1000 * step
        trace.step(step, at, 990).annotate("turn", at + 5, 980)
        if step in {0, 1, 4}:
            trace.work("gemm", at + 50, 900, trace.call("cudaGraphLaunch", at + 10, 30))
    run("check", trace.save(tmp_path))


@pytest.mark.parametrize(("silent", "status"), [({5, 6, 7}, 1), ({3, 4}, 1), ({0, 1, 2}, 0)])
def test_xlas_tracer_may_start_late_but_not_stop(tmp_path, silent, status):
    profile = Profile()
    for k in STEPS:
        profile.step(k, 1000 * k, 990)
        profile.host("jit_f:XLA GPU module", 1000 * k + 5, 20)
        if k not in silent:
            profile.host("gemm", 1000 * k + 10, 5, correlation_id=k + 1, device_id=0)
            profile.gpu().kernel("gemm", 1000 * k + 40, 900, correlation_id=k + 1)
    path = profile.save(tmp_path)
    assert ("dropped_events" in report("check", path, status=status).codes) == bool(status)
    assert {row["step"] for row in report("steps", path)["steps"] if row["partial"]} == silent


def test_ops_that_really_run_on_the_cpu_are_no_loss(tmp_path):
    each_step = loop()
    for step in STEPS:
        for k in range(10):
            each_step.op("aten::mm", 5000 + 10_000 * step + 20 * k, 10)
    run("check", each_step.save(tmp_path))
    slow = loop().step(8, 80_100, 9990)
    for k in range(10):
        slow.op("aten::mm", 80_200 + 900 * k, 800)
    run("check", slow.save(tmp_path))


@pytest.mark.parametrize("place", [0, 13, -1])
@pytest.mark.parametrize("name", ["gemm", "Memcpy DtoD (Device -> Device)"])
def test_work_that_lasts_for_days_gets_its_usual_length(tmp_path, sound, place, name):
    trace = loop()
    for event in of(trace, "kernel"):
        event.update(name=name, cat="kernel" if name == "gemm" else "gpu_memcpy")
    [event for event in trace.events if event["name"] == name][place]["dur"] = DAYS_40
    path = trace.save(tmp_path)
    assert_distrusted(path, "impossible_times", sound)
    assert busy_us(path) == busy_us(sound)
    assert report("summary", path)["summary"] == report("summary", sound)["summary"]


def test_a_kernel_cannot_outlast_the_later_ones_of_its_stream(tmp_path, sound):
    trace = loop()
    of(trace, "kernel")[5]["dur"] = 30_000
    assert "impossible_times" in report("check", trace.save(tmp_path), status=1).codes
    assert busy_us(trace.save(tmp_path)) == busy_us(sound)


def test_long_or_overlapping_kernels_can_be_true(tmp_path):
    trace = loop()
    of(trace, "kernel")[5]["dur"] = 2300 + 2400 + 500
    graph = trace.call("cudaGraphLaunch", 80_000)
    for start, duration in ((80_100, 9000), (80_200, 10), (80_300, 10)):
        trace.work(f"branch_{start}", start, duration, graph)
    for k in range(5):
        trace.kernel("long", 80_010 + 5 * k, 90_000 + 2_000_000 * k, 2_000_000)
    trace.call("cudaDeviceSynchronize", 80_100, 10_010_000)
    assert not report("check", trace.save(tmp_path)).findings


@pytest.mark.parametrize("shift", [DAYS_40, -DAYS_40, 5_000_000])
def test_a_kernel_far_from_the_capture_is_left_out(tmp_path, sound, shift):
    trace = loop()
    of(trace, "kernel")[13]["ts"] += shift
    path = trace.save(tmp_path)
    assert_distrusted(path, "impossible_times", sound)
    assert report("summary", path)["summary"][0]["span_ps"] < 81_000 * US
    assert busy_us(path) == busy_us(sound) - 2300


@pytest.mark.parametrize("key", ["ts", "dur"])
def test_the_hosts_times_can_be_impossible_too(tmp_path, key):
    trace = Trace(gpu=False)
    for k in range(10):
        trace.op("aten::mm", 1000 * k, 900)
    trace.events[4][key] += DAYS_40
    path = trace.save(tmp_path)
    assert "impossible_times" in report("check", path, status=1).codes
    assert report("devices", path)["devices"][0]["window_ps"] == 9900 * US


def xla(place=None, start=0, duration=900):
    profile = Profile()
    for k in STEPS:
        profile.step(k, 1000 * k, 990)
        profile.host("gemm", 1000 * k + 10, 5, correlation_id=k + 1, device_id=0)
        times = (1000 * k + 40 + start, duration) if k == place else (1000 * k + 40, 900)
        profile.gpu().kernel("gemm", *times, correlation_id=k + 1, hlo_op="dot", hlo_module="jit_f")
    return profile


@pytest.mark.parametrize(("place", "duration"), [(2, DAYS_40), (7, DAYS_40), (2, 4000)])
def test_xlas_overlong_kernels_are_cut_alike(tmp_path, place, duration):
    sound, path = xla().save(tmp_path / "sound"), xla(place, duration=duration).save(tmp_path)
    assert_distrusted(path, "impossible_times", sound)
    for command in (["summary"], ["ops"], ["ops", "--step", "2"], ["steps"]):
        assert report(*command, path) == report(*command, sound)


def test_a_copy_may_begin_ahead_of_what_was_launched_before_it(tmp_path):
    profile = xla()
    profile.host("check", 9000, 5, correlation_id=20, device_id=0)
    profile.host("MemcpyOther", 9010, 4000, correlation_id=21, device_id=0)
    profile.gpu().kernel("MemcpyOther", 9015, 3990, correlation_id=21)
    profile.gpu().kernel("check", 9030, 30, correlation_id=20)
    assert not report("check", profile.save(tmp_path)).findings


def test_xlas_misplaced_and_negative_kernels_are_errors(tmp_path):
    path = xla(7, start=DAYS_40).save(tmp_path)
    assert "impossible_times" in report("check", path, status=1).codes
    assert report("devices", path)["devices"][0]["window_ps"] == 6900 * US
    path = xla(3, duration=-900).save(tmp_path)
    assert "missing_durations" in report("check", path, status=1).codes


@pytest.mark.parametrize("first", [0, 20])
def test_kernels_that_take_no_time_in_bulk_have_lost_it(tmp_path, sound, first):
    trace = loop()
    for kernel in of(trace, "kernel")[first:]:
        kernel["dur"] = 0
    assert "missing_durations" in report("check", trace.save(tmp_path), status=1).codes
    run("diff", sound, trace.save(tmp_path), "--fail-above=1000%", status=3)


def test_tiny_kernels_may_round_to_no_time(tmp_path):
    trace = loop()
    for k in range(24):
        at = 100 + 10_000 * (k // 3)
        trace.kernel("fill", at + 90 + 3 * (k % 3), at + 9700 + 5 * (k % 3), k % 2)
    assert "Nothing is missing" in text("check", trace.save(tmp_path))


@pytest.mark.parametrize("duration", ["absent", None, -5])
def test_a_kernel_without_a_duration_spoils_its_step(tmp_path, sound, duration):
    trace = loop()
    kernel = of(trace, "kernel")[13]
    kernel["dur"] = duration
    if duration == "absent":
        del kernel["dur"]
    path = trace.save(tmp_path)
    assert_distrusted(path, "missing_durations", sound)
    assert [row["step"] for row in report("steps", path)["steps"] if row["partial"]] == [3]


@pytest.mark.parametrize(
    ("key", "code"),
    [("dur", "missing_durations"), ("ts", "invalid_json"), ("pid", "unplaced_events")],
)
def test_a_host_op_that_lacks_a_member_is_an_error(tmp_path, key, code):
    trace = loop()
    del of(trace, "cpu_op")[13][key]
    assert code in report("check", trace.save(tmp_path), status=1).codes


@pytest.mark.parametrize("spell", [float, str, lambda n: f"{n}.00", lambda n: f"{n:e}"])
@pytest.mark.parametrize("every", [1, 3])
def test_ids_mean_the_same_however_they_are_spelt(tmp_path, spell, every):
    trace = loop(device=1)
    expected = report("summary", trace.save(tmp_path))
    for event in trace.events[1::every]:
        event.update(pid=spell(event["pid"]), tid=spell(event["tid"]))
    result = report("summary", trace.save(tmp_path))
    assert (result, result.findings) == (expected, expected.findings)
    assert result["devices"][0]["device"] == "/device:GPU:1"


def test_work_without_ids_goes_by_its_args(tmp_path):
    trace = loop(device=1)
    for event in of(trace, "kernel"):
        event["args"] |= {"device": event.pop("pid"), "stream": event.pop("tid")}
    assert report("devices", trace.save(tmp_path))["devices"][0]["device"] == "/device:GPU:1"


@pytest.mark.parametrize("part", [slice(None), slice(5, 40), slice(None, None, 3)])
def test_repeated_events_count_once(tmp_path, part):
    trace = loop().allocate(50, 64, 1, 64)
    expected = [report(command, trace.save(tmp_path)) for command in ("summary", "events")]
    trace.events += trace.events[part]
    path = trace.save(tmp_path)
    assert [report(command, path) for command in ("summary", "events")] == expected
    assert "repeated_events" in report("check", path).codes
    assert "Nothing is missing" not in text("check", path)


def test_ops_that_nest_with_equal_times_are_no_repeats(tmp_path):
    trace = Trace(gpu=False).op("aten::empty", 50, 0).op("aten::empty", 50, 0)
    for number in (99, 100):
        trace.op("aten::sum", 10, 5, args={"External id": number})
    result = report("events", trace.save(tmp_path))
    assert [row["count"] for row in result["events"]] == [2, 2]
    assert not result.findings


def test_devices_that_were_not_recorded_fail_the_check_and_a_gate(tmp_path):
    profile = xla()
    profile.gpu(1)
    profile.host("MemoryAllocation", 5, 1, allocator_name="GPU_1_bfc")
    assert_distrusted(profile.save(tmp_path), "unrecorded_devices", xla().save(tmp_path / "sound"))
