"""Predictions on built traces whose answers are known, on random jobs, and on real runs."""

import itertools
import subprocess
import sys

import kineto
import pytest
from command import SAMPLE, refusal, report, text
from profiles import US, Profile, by, column
from reference import jobs, producers

MS = 1000 * US
STEPS = 12
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32"


class Loop:
    """One host and its GPU. Launches take no time, and a kernel starts as soon as it can."""

    def __init__(self, host="host", skew_us=0):
        self.profile = Profile(host, 10**18 + 1000 * skew_us)
        self.now = 100
        self.free = {}
        self.ids = itertools.count(1)

    def steps(self, count=STEPS):
        for number in range(count):
            start = self.now
            yield number
            self.profile.step(number, start, self.now - start)

    def work(self, name, duration):
        self.until(name, self.now + duration)

    def until(self, name, end):
        end = max(end, self.now + 0.001) if name == "cudaDeviceSynchronize" else max(end, self.now)
        if name:
            self.profile.host(name, self.now, end - self.now)
        self.now = end

    def launch(self, name, duration=None, stream=1, after=0, end=None):
        start, link = max(self.now, self.free.get(stream, 0), after), next(self.ids)
        self.free[stream] = end or start + duration
        self.profile.host("cuLaunchKernel", self.now, 0, correlation_id=link)
        named = {"hlo_op": f"{name}_op", "hlo_module": "jit_step", "program_id": 1}
        if name != ALL_REDUCE:
            named["name"] = f"jit(step)/{name}/dot_general"
        self.profile.gpu().kernel(
            name if name == ALL_REDUCE else f"{name}_kernel",
            start,
            self.free[stream] - start,
            stream=stream,
            correlation_id=link,
            **named,
        )
        return self.free[stream]

    def sync(self, name="cudaDeviceSynchronize"):
        self.until(name, max(self.free.values()))

    def save(self, folder):
        self.profile.save(folder, f"{self.profile.proto.hostnames[0]}.xplane.pb")
        return folder


def exactly(us):
    """A launch's time is kept to seven digits."""
    return pytest.approx(us, abs=0.01)


def prediction(path, *changes):
    options = [each if each.startswith("--") else f"--scale={each}" for each in changes]
    (row,) = report("whatif", path, *options)["prediction"]
    return row


def predicted(path, *changes):
    return prediction(path, *changes)["predicted_ps"] / US


def savings(path, *options):
    return column(report("whatif", path, *options)["levers"], "saving_ps")


def simple_loop(folder, host_us, sync=None, steps=STEPS):
    loop = Loop()
    for _ in loop.steps(steps):
        loop.work("preprocess", host_us)
        loop.launch("attention", 2000)
        loop.launch("mlp", 8000)
        if sync is not None:
            loop.sync(sync)
    return loop.save(folder)


def test_hidden_host_work_saves_nothing_until_it_is_the_limit(tmp_path):
    path = simple_loop(tmp_path, 6000)
    row = prediction(path)
    assert (row["base_ps"], row["replayed_ps"] / US) == (10_000 * US, exactly(10_000))
    assert (row["bound_by"], row["limit"]) == ("device", "mlp")
    levers = report("whatif", path)["levers"]
    assert [row["name"] for row in levers] == ["mlp", "attention", "preprocess"]
    assert column(levers, "saving_ps") == exactly({"mlp": 4000, "attention": 2000, "preprocess": 0})
    assert column(levers, "per_step_ps")["preprocess"] == exactly(6000)
    assert predicted(path, "preprocess=0") == exactly(10_000)
    assert predicted(path, "preprocess=2") == exactly(12_000)
    assert predicted(path, "mlp=0.1", "preprocess=0.25") == exactly(2800)
    row = prediction(path, "mlp=0.1")
    assert (row["predicted_ps"] / US, row["change"]) == exactly((6000, -0.4))
    assert (row["bound_by"], row["limit"]) == ("host", "preprocess")


def test_the_limit_moves_from_the_host_to_the_device(tmp_path):
    path = simple_loop(tmp_path, 15_000)
    assert savings(path) == exactly({"preprocess": 5000, "mlp": 0, "attention": 0})
    assert predicted(path, "preprocess=0.1") == exactly(10_000)
    assert predicted(path, "compute=3") == exactly(30_000)
    path_rows = report("whatif", path)["critical_path"]
    assert {row["name"] for row in path_rows} == {"preprocess"}


@pytest.mark.parametrize("sync", ["cudaDeviceSynchronize", "PjitFunction(step)", ""])
def test_a_wait_lasts_as_long_as_what_it_waits_for_even_if_nothing_names_it(tmp_path, sync):
    path = simple_loop(tmp_path, 6000, sync)
    assert predicted(path, "mlp=0.5") == exactly(12_000)
    assert predicted(path, "mlp=2", "preprocess=0") == exactly(18_000)
    result = report("whatif", path, "--step", 3)
    assert ("inferred_waits" in result.codes) == (sync != "cudaDeviceSynchronize")
    assert [
        (row["step"], row["lane"], row["name"], round(row["start_ps"] / US), row["op"])
        for row in result["critical_path"]
    ] == [
        (3, "host", "preprocess", 0, None),
        (3, "/device:GPU:0", "attention", 6000, "attention_op"),
        (3, "/device:GPU:0", "mlp", 8000, "mlp_op"),
    ]


def test_a_sync_that_did_not_block_does_once_the_device_is_slower(tmp_path):
    loop = Loop()
    for _ in loop.steps():
        loop.work("preprocess", 1000)
        loop.launch("mlp", 2000)
        loop.work("log", 5000)
        loop.sync()
    assert predicted(loop.save(tmp_path), "mlp=4") == exactly(9000)


def test_a_sync_at_the_start_of_a_capture_waits_for_the_step_before(tmp_path):
    loop = Loop()
    for _ in loop.steps(4):
        loop.until("cudaDeviceSynchronize", loop.free.get(1, 0))
        loop.work("preprocess", 1000)
        loop.launch("mlp", 2000)
        loop.work("log", 5000)
    assert predicted(loop.save(tmp_path), "mlp=4") == exactly(9000)


def test_a_slow_start_belongs_to_the_step_that_it_lengthens(tmp_path):
    """Without markers, a step starts with its program's first op."""
    loop = Loop()
    for step in range(6):
        loop.launch("mlp", 2000, after=loop.now + (4000 if step == 3 else 20))
        loop.work("PjitFunction(step)", 10)
        loop.sync()
    path = loop.save(tmp_path)
    replays = [prediction(path, f"--step={step}")["replayed_ps"] / US for step in range(1, 5)]
    assert replays == exactly([2020, 6000, 2020, 2020])


def test_host_code_that_happens_to_end_with_the_device_is_work(tmp_path):
    loop = Loop()
    for _ in loop.steps():
        loop.launch("attention", 1000)
        loop.sync()
        loop.launch("mlp", 5000)
        loop.work("callback", 5100)
    assert predicted(loop.save(tmp_path), "mlp=0.1") == exactly(6100)


@pytest.mark.parametrize("call", ["cudaFree", "cudaFreeHost", "hipFree"])
def test_freeing_memory_waits_for_the_device(tmp_path, call):
    trace = kineto.Trace()
    for step in range(5):
        start = 30_200 * step
        trace.step(step, start, 30_200).run("aten::mm", start + 8, start + 20, 10_000)
        trace.call(call, start + 20, 10_040)
        trace.run("aten::mm", start + 10_068, start + 10_080, 20_000)
        trace.call("cudaStreamSynchronize", start + 10_090, 20_000)
    assert predicted(trace.save(tmp_path), "compute=0.5") == exactly(15_200)


@pytest.mark.parametrize("staging_us", [10, 500])
def test_a_copy_from_pageable_memory_holds_its_caller(tmp_path, staging_us):
    """The call returns just before the copy ends, and the host then sets the pace."""
    trace = kineto.Trace()
    period = staging_us + 9000
    for step in range(6):
        start = period * step
        call = trace.step(step, start, period).call("cudaMemcpyAsync", start, staging_us + 3990)
        trace.work("Memcpy HtoD (Pageable -> Device)", start + staging_us, 4000, call)
        trace.run("aten::mm", start + staging_us + 4010, start + staging_us + 4020, 1000)
        trace.annotate("log", start + staging_us + 4020, 4980)
    assert predicted(trace.save(tmp_path), "copy=0.5") == pytest.approx(period - 2000, abs=30)


def test_a_loop_that_fetches_its_condition_waits_for_the_device(tmp_path):
    """XLA marks no wait there. Each turn launches 1,000 us of work, and then the fetch."""
    profile, ids = Profile(), itertools.count(1)
    op = {"hlo_module": "jit_generate", "program_id": 1}
    for step in range(6):
        profile.step(step, 4400 * step, 4400)
        profile.host("GpuExecutable::ExecuteThunks", 4400 * step, 4400)
        for turn in range(4400 * step, 4400 * (step + 1), 1100):
            for name, launch, start, us in (("dot", 10, 30, 1000), ("MemcpyD2H", 20, 1032, 3)):
                profile.host(name, turn + launch, 5, correlation_id=(number := next(ids)))
                profile.gpu().kernel(
                    name, turn + start, us, correlation_id=number, hlo_op=name, **op
                )
    assert predicted(profile.save(tmp_path), "compute=0.5") == pytest.approx(2400, rel=0.02)


def test_a_function_goes_by_its_bare_name_too(tmp_path):
    trace = kineto.Trace()
    for step in range(6):
        start = 10_000 * step
        trace.step(step, start, 10_000).frame("train.py(7): load_batch", start, 6000)
        trace.run("aten::mm", start + 6008, start + 6020, 3900)
        trace.call("cudaDeviceSynchronize", start + 6030, 3960)
    path = trace.save(tmp_path)
    assert predicted(path, "load_batch=0") == predicted(path, "train.py(7): load_batch=0")
    assert predicted(path, "load_batch=0") == pytest.approx(4000, abs=10)


@pytest.mark.parametrize("callee", ["function", "annotation"])
@pytest.mark.parametrize("callee_us", [3000, 5800])
def test_a_bare_name_is_refused_where_its_callees_would_keep_their_time(
    tmp_path, callee, callee_us
):
    trace = kineto.Trace()
    for step in range(6):
        start = 10_000 * step
        trace.step(step, start, 10_000).frame("train.py(7): prepare", start, 6000)
        if callee == "function":
            trace.frame("train.py(2): resize", start + 10, callee_us)
        else:
            trace.annotate("resize", start + 10, callee_us)
        trace.run("aten::mm", start + 6008, start + 6020, 3900)
        trace.call("cudaDeviceSynchronize", start + 6030, 3960)
    path = trace.save(tmp_path)
    assert "'train.py(7): prepare' for its own" in refusal("whatif", path, "--scale", "prepare=0")
    own_us = 6000 - callee_us
    assert predicted(path, "train.py(7): prepare=0") == pytest.approx(10_000 - own_us, abs=20)


@pytest.mark.parametrize("on_gpu", [True, False])
def test_a_functions_operators_are_its_own_unless_they_are_the_devices_work(tmp_path, on_gpu):
    trace = kineto.Trace()
    for step in range(6):
        start = 10_000 * step
        trace.step(step, start, 10_000).frame("train.py(7): prepare", start, 6000)
        trace.op("aten::mul", start + 200, 5800)
        if on_gpu:
            trace.run("aten::mm", start + 6008, start + 6020, 3900)
            trace.call("cudaDeviceSynchronize", start + 6030, 3960)
        else:
            trace.op("aten::mm", start + 6008, 3900)
    path = trace.save(tmp_path)
    if on_gpu:
        assert predicted(path, "prepare=0") == pytest.approx(4000, abs=20)
    else:
        assert "rows of their own" in refusal("whatif", path, "--scale", "prepare=0")


def test_a_function_does_not_hide_the_annotation_of_its_name(tmp_path):
    trace = kineto.Trace()
    for step in range(6):
        start = 10_000 * step
        trace.step(step, start, 10_000).frame("train.py(7): prepare", start, 6000)
        trace.annotate("prepare", start + 500, 5000)
        trace.run("aten::mm", start + 6008, start + 6020, 3900)
        trace.call("cudaDeviceSynchronize", start + 6030, 3960)
    assert predicted(trace.save(tmp_path), "prepare=0") == pytest.approx(5000, abs=10)


def test_ranks_that_meet_only_in_gloo_get_no_prediction(tmp_path):
    for rank in range(2):
        trace = kineto.Trace(rank)
        for step in range(6):
            start = 10_000 * step
            trace.step(step, start, 10_000).run("aten::mm", start + 8, start + 20, 1000)
            trace.annotate("gloo:all_reduce", start + 1100, 8800, tid=7)
        trace.save(tmp_path, f"rank{rank}.json")
    result = report("whatif", tmp_path, "--scale", "compute=0.5")
    assert "Gloo" in result.message("unknown_peers")
    assert result["prediction"][0]["predicted_ps"] is None


def test_a_prefetch_on_another_stream_does_not_start_its_step(tmp_path):
    loop = Loop()
    for step in loop.steps():
        loop.launch("permute", 100, stream=2, after=loop.free.get(1, 0) - 3000 * (step % 3))
        for _ in range(10):
            loop.launch("mlp", 1000, after=loop.free[2])
        loop.work("preprocess", 500)
    path = loop.save(tmp_path)
    periods = {row["period_ps"] / US for row in report("steps", path)["steps"] if row["counted"]}
    assert periods <= {10_000, 10_100}
    row = prediction(path, "--step=4")
    assert (row["base_ps"] / US, row["replayed_ps"] / US) == exactly((10_000, 10_000))


@pytest.mark.parametrize("loops", [False, True])
def test_collectives_inside_a_loop_are_not_the_loops_time(tmp_path, loops):
    """On a CPU, a loop's event encloses those of its body."""
    profile = Profile()
    for step, device in itertools.product(range(6), range(2)):
        run = {"hlo_module": "jit_step", "program_id": 1, "run_id": step, "device_ordinal": device}
        ops = [("while.1", 0, 4040)] * loops
        for turn in range(10, 4000, 1010):
            copy = 2 if loops else turn
            ops += [(f"dot.{copy}", turn, 200), (f"all-reduce.{copy}", turn + 200, 800)]
        for name, start, duration in ops:
            thread = f"tf_XLAPjRtCpuClient/{device}"
            profile.host(name, 4040 * step + start, duration, thread=thread, hlo_op=name, **run)
    path = profile.save(tmp_path)
    assert predicted(path, "communication=0") == exactly(840)
    levers = report("whatif", path)["levers"]
    assert sum(row["per_step_ps"] for row in levers) / US == exactly(4040)


def test_a_call_that_blocks_on_a_full_queue_is_no_work(tmp_path):
    loop, ends = Loop(), [0, 0, 0]
    for _ in loop.steps(20):
        loop.work("preprocess", 1000)
        loop.until("PjitFunction(step)", ends[-3])
        ends.append(loop.launch("mlp", 10_000))
    assert predicted(loop.save(tmp_path), "mlp=0.5") == exactly(5000)


def test_a_collective_on_its_own_stream(tmp_path):
    loop = Loop()
    for _ in loop.steps():
        gradients = loop.launch("attention", 4000)
        reduced = loop.launch(ALL_REDUCE, 3000, stream=2, after=gradients)
        loop.launch("mlp", 2000)
        loop.launch("optimizer", 1000, after=reduced)
        loop.sync()
    path = loop.save(tmp_path)
    assert savings(path) == exactly(
        {"attention": 4000, "all-reduce": 1000, "optimizer": 1000, "mlp": 0}
    )
    assert predicted(path, "communication=2") == exactly(11_000)
    assert predicted(path, "--overlap") == exactly(7000)
    assert predicted(path, "--overlap", "compute=0.1") == exactly(3000)
    assert "bound" in report("whatif", path, "--overlap").message("overlap_bound")


def test_the_second_half_of_an_asynchronous_op_is_a_wait(tmp_path):
    profile = Profile()
    for start in range(0, 10_000, 1000):
        profile.tpu().add("XLA Modules", "jit_step(1)", start, 1000)
        profile.tpu().op("all-reduce-start", start, 0.001)
        profile.tpu().op("fusion", start + 0.001, 699.999, tf_op="jit(step)/mlp/dot:")
        profile.tpu().op("all-reduce-done", start + 700, 200)
        profile.tpu().op("fusion.2", start + 900, 100, tf_op="jit(step)/head/dot:")
    path = profile.save(tmp_path)
    assert savings(path) == exactly({"all-reduce": 200, "head": 100, "mlp": 0})
    assert predicted(path, "mlp=2") == exactly(1500)
    assert "unknown_launches" in report("whatif", path).codes


@pytest.mark.parametrize("skew_us", [0, 300])
def test_a_late_rank_holds_the_others_up(tmp_path, skew_us):
    for rank, late_us in enumerate((0, 0, 5000)):
        loop = Loop(f"rank{rank}", skew_us * rank)
        for _ in loop.steps():
            start = loop.now
            loop.work("load_batch", 1000 + late_us)
            loop.launch("mlp", 4000)
            loop.launch(ALL_REDUCE, end=start + 12_000)
            loop.sync()
        loop.save(tmp_path)
    assert savings(tmp_path) == exactly({"load_batch": 6000, "mlp": 4000, "all-reduce": 2000})
    assert predicted(tmp_path, "--no-stragglers") == exactly(7000)
    assert predicted(tmp_path, "--no-stragglers", "communication=0.5") == exactly(6000)
    first, *_ = report("whatif", tmp_path)["critical_path"]
    assert (first["host"], first["name"]) == ("rank2", "load_batch")


def test_a_wait_that_seems_to_end_before_its_peer_comes_is_still_a_wait(tmp_path):
    """The clocks wander by more than the transfer takes."""
    for rank, late_us in enumerate((0, 5000)):
        loop = Loop(f"rank{rank}")
        for step in loop.steps():
            start = loop.now
            loop.work("load_batch", 1000 + late_us)
            loop.launch("mlp", 4000)
            loop.launch(ALL_REDUCE, end=start + 10_005 - (8 if (rank, step % 3) == (0, 1) else 0))
            loop.until("cudaDeviceSynchronize", start + 10_010)
        loop.save(tmp_path)
    assert predicted(tmp_path, "--no-stragglers") == pytest.approx(5010, abs=10)


def prefetching_loop(folder, load_us, take, annotated):
    loop, loaded, taken = Loop(), 0, [0, 0]
    for _ in loop.steps():
        start = max(loaded, taken[-2])
        loaded = start + load_us
        if annotated:
            loop.profile.host("load", start, load_us, thread="loader")
        loop.until(take, loaded)
        taken.append(loop.now)
        loop.launch("mlp", 10_000)
        loop.sync()
    return loop.save(folder)


@pytest.mark.parametrize(
    ("take", "annotated"),
    [
        ("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", False),
        ("$queue.py:154 get", False),
        ("Iterator::Root::Prefetch", False),
        ("$queue.py:154 get", True),
        ("next_batch", True),
    ],
)
def test_a_starved_queue_waits_for_its_loader(tmp_path, take, annotated):
    path = prefetching_loop(tmp_path, 30_000, take, annotated)
    # The first step waits for a whole batch, and the others for two thirds of one.
    later = "--step=1:10"
    assert predicted(path, later, "mlp=0.1") == exactly(30_000)
    assert prediction(path, later)["bound_by"] == "loader"
    for name in ("input", "load") if annotated else ("input",):
        assert predicted(path, later, f"{name}=0.5") == exactly(15_000)
        assert predicted(path, later, f"{name}=0.1") == exactly(10_000)


def test_host_code_behind_a_starved_queue_gets_no_advice(tmp_path):
    loop, loaded = Loop(), 0
    for _ in loop.steps():
        loaded += 80_000
        loop.until("$queue.py:154 get", loaded)
        loop.launch("mlp", 1000)
        loop.sync()
        loop.work("log_metrics", 40_000)
    advice = report("summary", loop.save(tmp_path), "--step=1:10")["advice"]
    assert [row["code"] for row in advice] == ["input_bound"]


def test_a_loader_in_the_loops_own_thread_is_work(tmp_path):
    take = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
    loop = Loop()
    for _ in loop.steps():
        loop.work(take, 20_000)
        loop.launch("mlp", 10_000)
        loop.sync()
    assert predicted(loop.save(tmp_path), "input=0.5", "mlp=0.1") == exactly(11_000)


def test_a_loader_that_keeps_up_becomes_the_limit(tmp_path):
    path = prefetching_loop(tmp_path, 7000, "next_batch", annotated=True)
    row = prediction(path, "--step=3:8", "mlp=0.1")
    assert (row["predicted_ps"] / US, row["bound_by"], row["limit"]) == (7000, "loader", "load")


def test_a_load_that_spans_several_steps_is_not_the_path_of_the_last(tmp_path):
    loop = Loop()
    for step in loop.steps():
        if step % 3 == 0:
            loop.profile.host("load", loop.now, 25_000, thread="loader")
        loop.launch("mlp", 10_000)
        loop.sync()
    result = report("whatif", loop.save(tmp_path), "--step=5")
    assert [row["name"] for row in result["critical_path"]] == ["mlp"]


def test_gaps_keep_their_length_without_launches(tmp_path):
    profile = Profile()
    for step in range(5):
        profile.step(step, 100 * step, 100)
        profile.host("log", 100 * step + 70, 30)
        profile.gpu().kernel("gemm", 100 * step + 10, 60)
    path = profile.save(tmp_path)
    assert predicted(path, "gemm=0.5") == 70
    assert predicted(path, "log=0", "unexplained=2") == 80


def test_a_name_is_a_scope_an_op_a_kernel_an_annotation_a_cause_or_a_kind(tmp_path):
    loop = Loop()
    for _ in loop.steps():
        loop.profile.host("host_side", loop.now, 3000)
        loop.work("tokenize", 2000)
        loop.work("head", 1000)
        loop.launch("layer/mlp", 8000)
        loop.launch("head", 4000)
        loop.sync()
    path = loop.save(tmp_path)
    saved = {"layer": 8, "mlp": 8, "layer/mlp_op": 8, "layer/mlp_kernel": 8, "compute": 12}
    saved |= {"tokenize": 2, "host_side": 3, "host": 3, "scope:head": 4, "annotation:head": 1}
    assert {name: 15 - predicted(path, f"{name}=0") / 1000 for name in saved} == exactly(saved)
    assert predicted(path, "mlp=0.5", " mlp = 0.5 ") == exactly(9000)
    assert "scope:head or annotation:head" in refusal("whatif", path, "--scale", "head=0")
    assert "nearest are tokenize," in refusal("whatif", path, "--scale", "tokenise=0")
    for wrong in ("mlp", "mlp=", "=2", "mlp=-1", "mlp=nan", "mlp=inf", "mlp=fast"):
        assert "NAME=FACTOR" in refusal("whatif", path, f"--scale={wrong}")


def test_advice_is_sorted_by_what_it_would_save(tmp_path):
    result = report("summary", simple_loop(tmp_path / "host", 15_000))
    assert [(row["name"], row["saving_ps"] / US) for row in result["advice"]] == [
        ("preprocess", exactly(5000))
    ]
    assert report("summary", simple_loop(tmp_path / "hidden", 6000))["advice"] == []

    # Each of two ranks has a wait of its own, and the shorter is hidden behind the longer.
    for rank, (name, us) in enumerate((("tokenize", 9000), ("log", 2000))):
        loop = Loop(f"rank{rank}")
        for _ in loop.steps():
            start = loop.now
            loop.work(name, us)
            loop.launch("mlp", 4000)
            loop.launch(ALL_REDUCE, end=start + 13_100)
            loop.sync()
        loop.save(tmp_path / "ranks")
    advice = report("summary", tmp_path / "ranks")["advice"]
    assert "log" not in by(advice)
    assert advice[0]["predicted_saving_ps"] / US == exactly(7000)


def test_a_sample_keeps_a_rare_stall_at_its_weight(tmp_path):
    loop = Loop()
    for step in loop.steps(601):
        for _ in range(10):
            loop.launch("mlp", 100)
        loop.sync()
        if step == 333:
            loop.work("checkpoint", 300_000)
    advice = report("summary", loop.save(tmp_path))["advice"]
    assert column(advice, "predicted_saving_ps") == exactly({"checkpoint": 500})


def test_nothing_is_predicted_from_missing_data(tmp_path):
    profile = Profile()
    profile.gpu()
    for step in range(5):
        profile.step(step, 100 * step, 90)
    result = report("whatif", profile.save(tmp_path))
    assert (result["levers"], result["prediction"]) == ([], [])
    assert "no_device_data" in result.codes


def test_a_replay_that_misses_says_so(tmp_path):
    """The host launched the first steps at once, and then needed longer for each than the GPU."""
    loop = Loop()
    for step in loop.steps():
        loop.work("preprocess", 10 if step < 6 else 1900)
        loop.launch("mlp", 1000)
    result = report("whatif", loop.save(tmp_path), "--step", "6:9")
    (row,) = result["prediction"]
    assert (row["base_ps"] / US, row["replayed_ps"] / US) == exactly((1000, 1900))
    assert "used up a lead" in result.message("replay_mismatch")
    changed = [tmp_path, "--step=6:9", "--scale=mlp=0.5"]
    result = report("whatif", *changed)
    assert (result["levers"], result["critical_path"]) == ([], [])
    (row,) = result["prediction"]
    assert {row[key] for key in ("predicted_ps", "change", "bound_by", "limit")} == {None}
    assert "Nothing can be predicted" in text("whatif", *changed)


@pytest.mark.parametrize("producer", jobs.PRODUCERS)
@pytest.mark.parametrize("seed", range(8))
def test_random_jobs_played_again_with_the_change(tmp_path, producer, seed):
    """Each is played for long enough that its start does not matter."""

    def period(job):
        ends = [max(op.end for op in job.ops() if op.step == k) for k in (0, job.steps - 1)]
        return (ends[1] - ends[0]) / (job.steps - 1)

    job = jobs.play(producer, seed, steps=40, stalls=False)
    path = producers.write(job, tmp_path, seed)
    assert prediction(path)["replayed_ps"] / US == pytest.approx(period(job), rel=0.01)
    for name, factor in ("compute", 0.25), ("compute", 3), ("log", 20):
        changed = jobs.play(producer, seed, steps=40, stalls=False, scale={name: factor})
        assert predicted(path, f"{name}={factor}") == pytest.approx(period(changed), rel=0.03)


def test_real_jax_steps_that_wait_for_each_result(jax_run):
    path = jax_run("--input-ms", 20)
    result = report("whatif", path, "--scale", "load_batch=0")
    (row,) = result["prediction"]
    assert row["replayed_ps"] == pytest.approx(row["base_ps"], rel=0.03)
    assert row["replayed_ps"] - row["predicted_ps"] >= 18 * MS
    assert by(result["levers"][:3])["load_batch"]["kind"] == "host"


def test_real_host_work_is_hidden_behind_asynchronous_dispatch(workload):
    path = workload("jax_loop.py", "run:lag=1,host=5,mlp=40,steps=10") / "run"
    levers = by(report("whatif", path, "--match", "^(mlp|preprocess)$")["levers"])
    assert levers["preprocess"]["per_step_ps"] >= 5 * MS > 2 * levers["preprocess"]["saving_ps"]
    assert levers["mlp"]["saving_ps"] >= levers["mlp"]["per_step_ps"] / 2


def test_a_real_late_rank(workload):
    path = workload("jax_two_hosts.py", "--slow-rank", 1, "--delay-ms", 50, "--steps", 10)
    row = prediction(path, "--no-stragglers")
    assert row["replayed_ps"] - row["predicted_ps"] >= 25 * MS


def test_real_tensorflow_behind_a_slow_pipeline(workload):
    result = report("whatif", workload("keras_slow_input.py"))
    assert result["levers"][0]["cause"] == "input"


def test_the_corpus_replays(corpus, subtests):
    traces = [corpus.glob(f"{part}/**/*.[gp][zb]") for part in ("xplane", "kineto", "field")]
    replayed = 0
    for folder in sorted({path.parent for path in itertools.chain(*traces)}):
        # These are kept for being broken, and have no steps to read.
        if folder.name == "invalid-json" or "damaged" in folder.name:
            continue
        with subtests.test(str(folder.relative_to(corpus))):
            for row in report("whatif", folder)["prediction"]:
                replayed += 1
                assert row["replayed_ps"] == pytest.approx(row["base_ps"], rel=0.03)
    assert replayed >= 31


def test_a_real_step_without_dispatch_is_as_fast_as_its_cuda_graph(corpus):
    pair = corpus / "field" / "cuda-graphs"
    graph_us = prediction(pair / "whole-step")["base_ps"] / US
    assert predicted(pair / "eager", "dispatch=0") == pytest.approx(graph_us, rel=0.05)


def test_the_path_of_a_real_tpu_that_is_always_busy_is_its_ops(corpus):
    result = report("whatif", corpus / "xplane" / "tpu-torchxla-train-gz", "--step", 1)
    assert {row["lane"] for row in result["critical_path"]} == {"/device:TPU:0"}


def test_every_face_has_it():
    (row,) = report("whatif", SAMPLE, "--scale", "mlp=0.5")["prediction"]
    assert row["predicted_ps"] < row["replayed_ps"]
    assert "With the change" in text("whatif", SAMPLE, "--scale", "mlp=0.5")
    script = (
        "import sys, xplainer; profile = xplainer.open(sys.argv[1]);"
        "print(profile.whatif(scale=['mlp=0.5'])['prediction'].to_pylist()[0]['predicted_ps'])"
    )
    assert (
        int(subprocess.check_output([sys.executable, "-c", script, SAMPLE])) == row["predicted_ps"]
    )
    (best,) = report("sql", SAMPLE, "select max(saving_ps) as ps from analysis.levers")["result"]
    assert best["ps"] == report("whatif", SAMPLE)["levers"][0]["saving_ps"]
