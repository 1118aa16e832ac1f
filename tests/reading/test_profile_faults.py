"""What real tracers do that misleads a plain reading, each on a built profile."""

import pytest
from command import report, run, text
from profiles import US, Profile, by, column

LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


def launch(profile, number, at, start, duration, name="gemm", **stats):
    """A GPU kernel with its launch. Either is left out if its time is None."""
    if at is not None:
        profile.host(name, at, 5, correlation_id=number, device_id=0)
    if start is not None:
        of_op = {"hlo_op": name, "hlo_module": "jit_train", "program_id": 3} | stats
        profile.gpu().kernel(name, start, duration, correlation_id=number, **of_op)


def budget(path, *options):
    rows = report("steps", path, *options)["budget"]
    return {(row["name"], row["cause"] or row["kind"]): row["per_step_ps"] / US for row in rows}


def step_time(path):
    (row,) = report("steps", path)["step_time"]
    return row["steps"], row["counted"], row["median_ps"] / US


def test_jitter_between_busy_devices_is_not_idle_time(tmp_path):
    profile = Profile()
    for ordinal in range(2):
        bounds = [1000 * k + 200 * ((k + ordinal) % 2) * (0 < k < 9) for k in range(10)]
        for start, end in zip(bounds, bounds[1:], strict=False):  # noqa: RUF007
            profile.tpu(ordinal).add("XLA Modules", "jit_step(1)", start, end - start)
            profile.tpu(ordinal).op("fusion", start, end - start)
    result = report("steps", profile.save(tmp_path))
    assert [row["kind"] for row in result["budget"]] == ["compute"]
    assert all(row["busy_ps"] == row["period_ps"] for row in result["steps"] if row["counted"])


def test_a_loader_inside_an_annotation_is_input(tmp_path):
    profile = Profile()
    for step in range(6):
        profile.step(step, 1000 * step, 1000)
        profile.host("next_batch", 1000 * step, 800)
        profile.host(LOADER, 1000 * step + 1, 798)
        profile.gpu().kernel("k", 1000 * step + 800, 200)
    path = profile.save(tmp_path)
    expected = {("next_batch", "input"): 798, ("next_batch", "host"): 2, ("k", "compute"): 200}
    assert budget(path) == expected
    assert report("summary", path)["advice"][0]["code"] == "input_bound"


def test_a_busy_worker_is_no_wait(tmp_path):
    profile = Profile()
    for step in range(5):
        profile.step(step, 1000 * step, 990)
        launch(profile, step + 1, 1000 * step + 600, 1000 * step + 610, 380)
        profile.host("MapDatasetIterator", 1000 * step, 999, thread="worker", _ipl_stage_id=3)
    assert {cause for _, cause in budget(profile.save(tmp_path))} == {
        "compute",
        "dispatch",
        "unexplained",
    }


def test_a_wait_for_input_before_the_first_op(tmp_path):
    profile = Profile()
    profile.tpu().op("%infeed = f32[8]{0} infeed(token[] %t)", 0, 900)
    profile.tpu().op("fusion", 900, 100)
    assert column(report("idle", profile.save(tmp_path))["idle"], "total_ps") == {"input": 900}


def test_a_steps_line_with_an_event_for_each_program(tmp_path):
    profile = Profile()
    for step in range(8):
        for place, (module, start, duration) in enumerate((("split", 0, 20), ("step", 50, 900))):
            when = 1000 * step + start, duration
            profile.tpu().add("XLA Modules", f"jit_{module}({place + 1})", *when)
            profile.tpu().op(f"fusion.{place}", *when, program_id=place + 1)
            profile.tpu().add("Steps", str(2 * step + place), *when)
    assert step_time(profile.save(tmp_path)) == (8, 7, 1000)


def test_a_program_that_starts_with_a_loop_is_one_call(tmp_path):
    profile = Profile()
    for call in range(4):
        profile.host("jit_train:XLA GPU module", 2000 * call, 1010)
        for turn in range(100):
            at, number = 2000 * call + 10 * turn + 1, 100 * call + turn + 1
            launch(profile, number, at, at + 4, 2, f"fusion_{turn % 2}", scope_range_id=number)
    path = profile.save(tmp_path)
    assert column(report("calls", path)["calls"], "count") == {"jit_train": 4}
    assert step_time(path) == (4, 3, 2000)


def test_a_device_clock_that_runs_ahead_is_shifted(tmp_path):
    profile = Profile()
    for step in range(1, 9):
        link = {"_pt": 12, "_p": step}
        profile.host("TpuLoadedExecutable::Execute", 10_000 * step, 20, **link)
        when = 10_000 * step - 580, 300
        profile.tpu().add("XLA Modules", "jit_step(1)", *when, _ct=12, _c=step, run_id=step)
        profile.tpu().op("fusion", *when)
    result = report("steps", profile.save(tmp_path))
    assert "580 µs" in result.message("device_clock_shifted")
    assert result["steps"][0]["start_ps"] == 10_000 * US


def test_work_launched_before_the_capture_belongs_to_no_step(tmp_path):
    profile = Profile()
    for number in range(8):
        at = 10 * number if number >= 3 else None
        if at:
            profile.step(number, at, 10)
        launch(profile, number + 1, at, 35 + 1000 * number, 1000)
    steps = report("steps", profile.save(tmp_path))["steps"]
    assert column([row for row in steps if row["counted"]], "period_ps", "step") == dict.fromkeys(
        range(3, 7), 1000
    )


def test_a_kernel_that_starts_early_only_waits(tmp_path):
    profile = Profile()
    launch(profile, 1, None, 0, 100)
    launch(profile, 2, None, 10, 95, "reduce")
    ops = report("ops", profile.save(tmp_path))["ops"]
    assert column(ops, "self_ps") == {"gemm": 100, "reduce": 5}
    assert column(ops, "total_ps") == {"gemm": 100, "reduce": 95}


def test_lines_count_by_what_they_hold(tmp_path):
    profile = Profile()
    profile.tpu().op("fusion", 0, 100)
    profile.tpu(1).add("Tensor Core Sync Flag", "SyncWait:51", 0, 5000)
    assert list(by(report("ops", profile.save(tmp_path / "tpu"))["ops"])) == ["fusion"]
    profile = Profile()
    profile.gpu().add("CUPTI overhead", "gemm", 0, 200, kernel_details="regs:32")
    assert list(by(report("ops", profile.save(tmp_path / "gpu"))["ops"])) == ["gemm"]


def test_a_collective_that_a_sparsecore_runs(tmp_path):
    profile, name = Profile(), "%all-gather.3.cloned.1"
    start = f"{name}.call-start = (bf16[8]{{0}}) call-start(bf16[4]{{0}} %p)"
    done = f"{name}.call-done = bf16[8]{{0}} call-done((bf16[8]{{0}}) {name}.call-start)"
    start += ', async_execution_thread="sparsecore"'
    profile.tpu().op(start, 0, 10, hlo_category="async-start")
    profile.tpu().op("fusion", 10, 390)
    profile.tpu().op(done, 400, 600, hlo_category="async-done")
    own = f"{name} = bf16[8]{{0}} all-gather(bf16[4]{{0}} %p), replica_groups={{{{0,1}}}}"
    profile.plane("/device:TPU:0 SparseCore 0").add("Sparse Core Ops", own, 10, 980)
    path = profile.save(tmp_path)
    core = by(report("devices", path)["devices"], "device")["/device:TPU:0"]
    assert (core["compute_ps"] / US, core["exposed_comm_ps"] / US) == (390, 610)
    (row,) = report("collectives", path)["collectives"]
    assert (row["kind"], row["hidden"]) == ("all-gather", pytest.approx(0.39))
    assert report("idle", path)["idle"] == []


def test_another_librarys_collective_inside_a_graph(tmp_path):
    profile = Profile()
    kernel = "void stream_executor::gpu::RaggedAllToAllKernelImpl<16l>(void const*)"
    launch(profile, 1, None, 0, 500, kernel, hlo_op="command_buffer_1")
    (device,) = report("devices", profile.save(tmp_path))["devices"]
    assert device["exposed_comm_ps"] == 500 * US


def training(lost=()):
    profile = Profile()
    for step in range(10):
        start = 10_000 * (step + 1)
        profile.step(step, start, 9999)
        launch(profile, step + 1, start + 20, None if step in lost else start + 100, 9000)
    return profile


def test_launches_without_kernels_fail_the_check(tmp_path):
    run("check", training().save(tmp_path / "whole"))
    path = training(lost={4, 5}).save(tmp_path)
    assert "lost_kernels" in report("check", path, status=1).codes
    assert budget(path)["jit_train: gemm", "compute"] == 9000
    assert report("summary", path)["advice"] == []


@pytest.mark.parametrize("lost", [False, True])
def test_a_launch_that_is_recorded_into_a_graph_is_not_lost(tmp_path, lost):
    profile = Profile()
    for step in range(6):
        start, number = 10_000 * (step + 1), 10 * (step + 1)
        profile.step(step, start, 9999)
        launch(profile, number, start + 10, None, 0, f"cuGraphCreate (CudaGraph:{number})")
        launch(profile, number + 1, start + 20, None, 0)
        launch(profile, number + 2, start + 30, None, 0, "cuGraphLaunch (CudaGraph:1)")
        launch(profile, number + 2, None, start + 100, 8000)
        launch(profile, number + 3, start + 40, None if lost and step == 3 else start + 8200, 900)
    check = report("check", profile.save(tmp_path), status=int(lost))
    assert not lost or "lost 1 kernel " in check.message("lost_kernels")


def test_a_kernel_without_a_time_is_left_out(tmp_path):
    profile = training()
    launch(profile, 999, None, 0, 0, "unstamped")
    result = report("devices", profile.save(tmp_path))
    assert result["devices"][0]["window_ps"] == 99_000 * US
    assert "unstamped_kernels" in result.codes


def test_the_cpu_never_stands_in_for_gpus_whose_tracer_failed(tmp_path):
    profile = Profile()
    profile.proto.errors.append("Failed to load libcupti")
    profile.gpu()
    for step in range(5):
        profile.step(step, 1000 * step, 990)
        profile.host("EagerExecute", 1000 * step, 900)
        profile.host("model/dense/MatMul:MatMul", 1000 * step + 10, 5, thread="tf_Compute")
    path = profile.save(tmp_path)
    result = report("summary", path)
    assert (result["budget"], result["advice"]) == ([], [])
    for command in ("summary", "steps", "ops", "idle", "roofline"):
        assert "no_device_data" in text(command, path).partition("\n\n")[0]


def test_launches_that_the_profiler_slows_get_no_advice(tmp_path):
    def advice(*more):
        profile = Profile()
        for step in range(5):
            profile.step(step, 1000 * step, 990)
            for name in ("PjitFunction(step)", *more):
                profile.host(name, 1000 * step + 1, 980)
            for turn in range(96):
                at = 1000 * step + 10 * turn + 5
                launch(profile, 100 * step + turn + 1, at, at + 6, 2, f"fusion_{turn}")
        result = report("summary", profile.save(tmp_path))
        return [row["code"] for row in result["advice"]], result.codes

    assert advice() == (["dispatch_bound"], set())
    assert advice("WARNING: CommandBuffer disabled when profiling") == ([], {"command_buffers_off"})
    assert "healthy" not in text("summary", tmp_path)


def test_a_dense_python_tracer_is_named(tmp_path):
    for calls in (5, 2000):
        profile = training()
        for step in range(10):
            for call in range(calls):
                profile.host("$model.py:3 f", 10_000 * (step + 1) + 30 + 4 * call, 3)
        codes = report("summary", profile.save(tmp_path)).codes
        assert ("python_tracer_overhead" in codes) == (calls == 2000)


def test_a_program_from_the_compilation_cache_keeps_its_names(workload, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    runs = [workload("jax_train.py", "--steps", steps, "--layers", 1) for steps in (5, 6)]
    compiled, cached = (
        {row["name"] for row in report("ops", path, "--by", "scope")["ops"]} for path in runs
    )
    assert cached == compiled
    assert any("mlp" in name for name in cached)


@pytest.mark.parametrize("sign_of_gpu", [None, "send", "allocator", "no products"])
def test_tensorflow_on_the_cpu_beside_a_gpu_whose_tracer_failed(tmp_path, sign_of_gpu):
    profile = Profile()
    profile.proto.errors.append("Failed to load libcupti")
    profile.gpu()
    op = "GatherV2:GatherV2" if sign_of_gpu == "no products" else "model/dense/MatMul:MatMul"
    for step in range(5):
        at = 1000 * step
        profile.step(step, at, 990)
        profile.host("ExecutorState::Process", at + 5, 950, thread="tf_Compute")
        profile.host(op, at + 10, 900, thread="tf_Compute")
        if sign_of_gpu == "send":
            profile.host("IteratorGetNext/_1:_Send", at + 920, 10, thread="tf_Compute")
        if sign_of_gpu == "allocator":
            profile.host("MemoryAllocation", at + 920, 0, allocator_name="GPU_1_bfc")
    result = report("summary", profile.save(tmp_path))
    refusal = {"no_device_data", "producer_error"}
    assert result.codes & refusal == (refusal if sign_of_gpu else set())
    if not sign_of_gpu:
        assert "ran on the CPU" in result.message("producer_warning")
        assert result["budget"][0]["per_step_ps"] == 900 * US
