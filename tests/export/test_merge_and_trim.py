"""`merge` and `trim`, read back by xplainer, protobuf, JAX and XProf."""

import json
from collections import Counter

import hlo_protos
import pytest
from command import refusal, report, run
from profiles import US, Profile, XSpace, column

EPOCH_NS = 1_790_000_000 * 10**9
QUESTIONS = (["events"], ["events", "--list"], ["ops"], ["devices"], ["steps"])


def written(command, folder, *arguments):
    out = folder / command / "out.xplane.pb"
    out.parent.mkdir(exist_ok=True)
    run(command, *arguments, "-o", out)
    return out


def assert_same_answers(made, *arguments, questions=QUESTIONS):
    for question in questions:
        assert report(*question, made) == report(*question, *arguments), question


def events_seen_by_jax(path):
    from jax.profiler import ProfileData

    planes = ProfileData.from_file(str(path)).planes
    return [
        (event.name, event.start_ns, event.duration_ns)
        for plane in planes
        for line in plane.lines
        for event in line.events
    ]


def assert_jax_agrees(path):
    rows = report("events", path, "--list")["events"]
    assert rows
    assert Counter(
        (name, round(start * 1000), round(duration * 1000))
        for name, start, duration in events_seen_by_jax(path)
    ) == Counter((row["name"], row["start_ps"], row["duration_ps"]) for row in rows)


def xprof(path, tool):
    from xprof.convert.raw_to_tool_data import xspace_to_tool_data

    return json.loads(xspace_to_tool_data([str(path)], tool, {"use_saved_result": False})[0])


def test_merged_ranks_answer_like_their_parts(workload, tmp_path):
    ranks = workload("jax_two_hosts.py")
    merged = written("merge", tmp_path, ranks)
    assert_same_answers(merged, ranks)
    assert_jax_agrees(merged)
    before, after = (report("info", path)["hosts"] for path in (ranks, merged))
    for name in ("host", "capture_start_epoch_ns", "capture_start_ps", "capture_end_ps"):
        assert [row[name] for row in after] == [row[name] for row in before]
    starts = column(before, "capture_start_ps", "host")
    assert max(starts.values()) > 0

    again = tmp_path / "again.xplane.pb.gz"
    run("merge", merged, "-o", again)
    assert_same_answers(again, ranks)
    one = max(starts, key=starts.get)
    assert_same_answers(written("trim", tmp_path, merged, "--host", one), ranks, "--host", one)


def test_four_files_with_one_host_name_keep_eight_devices(tmp_path):
    for rank in range(4):
        profile = Profile("worker", EPOCH_NS + rank * 1000, 100)
        for core in range(2):
            profile.tpu(core).proto.id = core
            profile.tpu(core).op("%fusion = f32[] fusion()", 10, 1 + rank)
        profile.save(tmp_path / "run", f"rank{rank}.xplane.pb")
    merged = written("merge", tmp_path, tmp_path / "run")
    assert len(report("devices", merged)["devices"]) == 8
    assert_same_answers(merged, tmp_path / "run")
    planes = XSpace.FromString(merged.read_bytes()).planes
    assert len({plane.id for plane in planes if "TPU" in plane.name}) == 8
    assert sorted(start for _, start, _ in events_seen_by_jax(merged)) == sorted(
        [10_000, 11_000, 12_000, 13_000] * 2
    )


def test_absolute_unsorted_and_aggregated_lines_survive(tmp_path):
    for host, late_ns in (("a", 0), ("b", 7000)):
        profile = Profile(host, EPOCH_NS + late_ns, 100)
        profile.gpu().line("Stream #1", timestamp_ns=EPOCH_NS + 20_000)
        profile.gpu().kernel("second", 5, 1)
        profile.gpu().kernel("first", 1, 1)
        profile.host("summed", 0, 9).num_occurrences = 3
        profile.plane("/host:__ScopeRangeCallStack__").proto.stats.add(metadata_id=1, int64_value=4)
        profile.proto.errors.append(f"trouble at {host}")
        profile.save(tmp_path / "run", f"{host}.xplane.pb")
    merged = written("merge", tmp_path, tmp_path / "run")
    assert_same_answers(merged, tmp_path / "run")
    assert events_seen_by_jax(merged).count(("first", 21_000, 1000)) == 2
    assert "on b: trouble at b" in report("ops", merged).message("producer_error")


def test_other_producers_merge_and_open_in_xprof(corpus, tmp_path):
    source = corpus / "xplane" / "amd-mi300-gemm" / "host.xplane.pb"
    for name in ("a", "b"):
        (tmp_path / f"{name}.xplane.pb").write_bytes(source.read_bytes())
    merged = written("merge", tmp_path, tmp_path / "a.xplane.pb", tmp_path / "b.xplane.pb")

    def kernels(path):
        table = xprof(path, "kernel_stats")
        ids = [heading["id"] for heading in table["cols"]]
        counts = Counter()
        for row in table["rows"]:
            counts[row["c"][ids.index("kernel_name")]["v"]] += row["c"][ids.index("occurrences")][
                "v"
            ]
        return counts

    alone = kernels(written("trim", tmp_path, source))
    assert alone
    assert kernels(merged) == alone + alone

    names = ("tpu-inference-4dev", "tf-macos-cpu-2020", "amd-te-fused-attn")
    mixed = [corpus / "xplane" / name / "host.xplane.pb" for name in names]
    assert_same_answers(written("merge", tmp_path, *mixed), *mixed)


def test_xprof_draws_real_runs_merged_and_trimmed(workload, jax_run, tmp_path):
    def steps_drawn(path):
        events = xprof(path, "trace_viewer")["traceEvents"]
        return {int(e["args"]["step_num"]) for e in events if "step_num" in e.get("args", {})}

    merged = written("merge", tmp_path, workload("jax_two_hosts.py"))
    assert steps_drawn(merged) == set(range(20))
    assert steps_drawn(written("trim", tmp_path, jax_run(), "--step", "5:8")) == {5, 6, 7, 8}


def test_trimmed_steps_keep_their_numbers_and_times(jax_run, tmp_path):
    small = written("trim", tmp_path, jax_run(), "--step", "5:8")
    assert small.stat().st_size < next(jax_run().rglob("*.xplane.pb")).stat().st_size / 2
    assert_same_answers(small, jax_run(), "--step", "5:8", questions=[["ops"]])
    # With --step the window is the steps', and in a file of its own it is that of the ops.
    trimmed, chosen = report("devices", small), report("devices", jax_run(), "--step", "5:8")
    for name in ("busy_ps", "compute_ps", "exposed_comm_ps", "exposed_copy_ps"):
        assert column(trimmed["devices"], name, "device") == column(
            chosen["devices"], name, "device"
        )
    assert_jax_agrees(small)
    before = column(report("steps", jax_run())["steps"], "period_ps", "step")
    after = column(report("steps", small)["steps"], "period_ps", "step")
    assert after == {5: before[5], 6: before[6], 7: before[7], 8: None}


def test_steps_on_a_lagging_device_keep_their_launches(tmp_path):
    profile = Profile(start_ns=EPOCH_NS, length_us=2000)
    for step in range(10):
        profile.step(step, 10 * step, 9)
        profile.host("launch", 10 * step + 1, 1, correlation_id=step)
        profile.gpu().kernel("work", 5 + 100 * step, 90 + step, correlation_id=step)
    out = tmp_path / "small.pb"
    answer = report("trim", profile.save(tmp_path), "--step", "4:6", "-o", out)
    assert "kept_launches" in answer.codes
    steps = report("steps", out)["steps"]
    assert column(steps, "busy_ps", "step") == {4: 94, 5: 95, 6: 96}
    assert not any(step["partial"] for step in steps)


def test_the_tail_of_a_step_on_a_late_core_is_no_step_of_its_own(tmp_path):
    profile = Profile()
    for core in range(2):
        for step in range(6):
            start = 100 * step + 20 * core
            profile.tpu(core).add("XLA Modules", "jit_step(1)", start, 95)
            profile.tpu(core).op("%f = f32[] fusion()", start, 95)
    small = written("trim", tmp_path, profile.save(tmp_path), "--step", "2:4")
    assert column(report("steps", small)["steps"], "period_ps", "step") == {0: 100, 1: 100, 2: None}


def test_a_cut_in_time_clips_as_the_filter_does(tmp_path):
    profile = Profile(start_ns=EPOCH_NS, length_us=500)
    for step in range(4):
        profile.step(step, 100 * step, 100)
        own = {"device_offset_ps": 200 * step * US, "device_duration_ps": 160 * US}
        profile.tpu().add("XLA Ops", "%f = f32[] fusion()", 100 * step + 10, 80, **own)
    path = profile.save(tmp_path)
    cut = ("--from", "50us", "--to", "330us")
    small = written("trim", tmp_path, path, *cut)
    assert_same_answers(small, path, *cut, questions=[["events"], ["ops"], ["devices"]])
    assert column(report("ops", small)["ops"], "total_ps") == {"f": 80 + 320 + 40}
    partial = column(report("steps", small)["steps"], "partial", "step")
    assert partial == {0: True, 1: False, 2: False, 3: True}


def test_a_cpu_op_stays_with_the_marker_of_its_end(tmp_path):
    profile = Profile()
    for number, (name, start, end) in enumerate([("a", 0, 30), ("b", 40, 90), ("c", 91, 92)]):
        profile.host(name, start, 1, hlo_op=name, hlo_module="m", _p=number)
        profile.host(f"end: {name}", end - 0.5, 0.5, thread="pool", _c=number)
    path = profile.save(tmp_path)

    def kept(*options):
        return column(report("ops", written("trim", tmp_path, path, *options))["ops"], "total_ps")

    assert kept("--from", "20us", "--to", "60us") == {"a": 10, "b": 20}
    assert kept("--min-duration", "10us") == {"a": 30, "b": 50}
    assert kept("--match", "^b$") == {"b": 50}


def test_only_the_metadata_in_use_is_kept(tmp_path):
    profile = Profile(start_ns=EPOCH_NS)
    for number, name in enumerate(("kept", "secret"), 1):
        dot = hlo_protos.instruction(1, "dot", "dot", scope=f"{name}_scope")
        profile.program(f"jit_{name}", number, hlo_protos.module(dot))
        stats = {"hlo_op": "dot", "program_id": number, f"{name}_stat": 1}
        event = profile.gpu().kernel(f"{name}_kernel", 10 * number, 5 / number, **stats)
        text = profile.gpu().stat(f"{name}_text", 0)["metadata_id"]
        event.stats.add(metadata_id=profile.gpu().stat("note", 0)["metadata_id"], ref_value=text)
        entry = profile.gpu().proto.event_metadata[event.metadata_id]
        entry.child_id.append(profile.gpu().type(f"{name}_child"))
    small = written("trim", tmp_path, profile.save(tmp_path), "--min-duration", "3us")
    assert b"secret" not in small.read_bytes()
    assert b"kept_child" in small.read_bytes()
    ops = report("ops", small)
    assert [op["scope"] for op in ops["ops"]] == ["kept_scope"]
    assert "left out events" in ops.message("producer_warning")
    assert report("events", small, "--list")["events"][0]["stats"]["note"] == "kept_text"


@pytest.mark.parametrize(
    ("options", "planes"),
    [
        (["--plane", "GPU:1"], ["Task Environment", "/device:GPU:1"]),
        (["--device", "GPU:1"], ["Task Environment", "/host:CPU", "/device:GPU:1"]),
    ],
)
def test_planes_and_devices(options, planes, tmp_path):
    profile = Profile(start_ns=EPOCH_NS)
    profile.host("main", 0, 9)
    for gpu in range(2):
        profile.gpu(gpu).kernel("k", 1, 1)
    small = written("trim", tmp_path, profile.save(tmp_path), *options)
    assert [plane.name for plane in XSpace.FromString(small.read_bytes()).planes] == planes


def test_mistakes_and_damage(tmp_path):
    profile = Profile()
    for gpu in range(2):
        profile.gpu(gpu).kernel("k", 1, 1)
    path = profile.save(tmp_path / "run")
    out = tmp_path / "out.pb"
    assert "--plane" in refusal("trim", path, "--plane", "TPU", "-o", out)
    assert "input too" in refusal("merge", path.parent, "-o", path)
    assert "empty_output" in report("trim", path, "--from", "1s", "-o", out).codes
    beside = report("merge", path.parent, "-o", path.parent / "all.xplane.pb")
    assert "output_among_inputs" in beside.codes

    path.write_bytes(path.read_bytes()[:-12])
    assert "truncated" in refusal("merge", path, "-o", out)
    assert report("merge", path, "--salvage", "-o", out)["written"][0]["events"] == 1
    assert "cut off" in report("ops", out).message("producer_error")
