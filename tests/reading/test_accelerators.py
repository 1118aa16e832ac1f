"""An accelerator that is not traced or not understood is named, and the CPU does not stand in."""

import json

import pytest
from command import report, run, text
from kineto import Trace


def host_loop(*ops, gpu=False):
    """Each op is a name and a duration."""
    trace = Trace(gpu=gpu)
    for step in range(5):
        at = 100 + 10_000 * step
        trace.step(step, at, 9990)
        for name, duration in (("aten::addmm", 40), *ops):
            trace.op(name, at + 5, duration)
            at += duration + 5
    return trace


def with_event(category, name="work"):
    return host_loop().add(category, name, 200, 500, pid=9, tid=9)


def with_backend(backend):
    trace = host_loop()
    trace.header["distributedInfo"] = {"backend": backend, "rank": 0, "world_size": 1}
    return trace


def ascend():
    trace = host_loop().add("enqueue", "Enqueue", 110, 5, args={"correlation_id": 0})
    name = {"ph": "M", "name": "process_name", "pid": 800, "args": {"name": "Ascend Hardware"}}
    trace.events.append(name)
    return trace


UNREAD = {
    "an op of MPS": (host_loop(("aten::_scaled_dot_product_attention_math_for_mps", 9)), "MPS"),
    "memory of MPS": (host_loop().allocate(120, 64, 1, 64, device_type=13), "MPS"),
    "a wait": (host_loop(("aten::_local_scalar_dense", 9000)), "not traced"),
    "Ascend": (ascend(), "Ascend NPU"),
    "MTIA's calls": (with_event("mtia_runtime"), "MTIA"),
    "MTIA's work": (with_event("mtia_ccp_events"), "MTIA"),
    "HPU": (with_event("hpu_op"), "HPU"),
    "PrivateUse1": (with_event("privateuse1_runtime"), "PrivateUse1"),
    "an op of CUDA": (host_loop(("aten::cudnn_convolution", 30)), "ProfilerActivity.CUDA"),
    "NCCL": (with_backend("nccl"), "ProfilerActivity.CUDA"),
    "XCCL": (with_backend("xccl"), "ProfilerActivity.XPU"),
    "a GPU that nothing watched": (host_loop(gpu=True), "ProfilerActivity.CUDA"),
}


@pytest.mark.parametrize("case", UNREAD)
def test_the_accelerator_is_named_and_the_cpu_does_not_stand_in(tmp_path, case):
    trace, words = UNREAD[case]
    path = trace.save(tmp_path)
    message = report("check", path, status=1).message("no_device_data")
    assert words in message
    assert "CUPTI" not in message
    result = report("summary", path)
    assert (result["ops"], result["budget"], result["advice"]) == ([], [], [])
    assert report("ops", path, "--device", "CPU")["ops"]
    run("diff", path, path, "--fail-above", "5%", status=3)


def test_a_cpu_job_on_a_machine_with_a_gpu_is_read(tmp_path):
    watched = host_loop(gpu=True)
    watched.call("cudaDeviceSynchronize", 50_100)
    assert not report("check", watched.save(tmp_path)).findings
    for op in ("aten::mkldnn_convolution", "aten::resolve_conj"):
        path = host_loop((op, 5), gpu=True).save(tmp_path)
        assert report("check", path).codes == {"gpu_not_traced"}
        assert report("devices", path)["devices"][0]["device"] == "/device:CPU:0"


def test_a_job_that_states_that_it_started_no_gpu_is_the_cpus(tmp_path):
    path = host_loop(gpu=True).save(tmp_path)
    run("check", path, status=1)
    path.write_text(json.dumps({"accelerators_in_use": 0, **json.loads(path.read_text())}))
    assert not report("check", path).findings


def test_work_in_a_form_that_is_not_read_is_an_error_beside_kernels(tmp_path):
    trace = with_event("mtia_ccp_events").run("aten::mm", 1000, 1010, 500)
    assert "MTIA" in report("check", trace.save(tmp_path), status=1).message("unsupported_device")


@pytest.mark.parametrize("processes", [["CPU functions"], ["CPU functions", "CUDA functions"]])
def test_the_legacy_profiler_gets_pytorchs_remedy(tmp_path, processes):
    events = [
        {"name": "aten::conv1d", "ph": "X", "ts": 1000 * k, "dur": 300, "tid": 1, "pid": pid}
        for k in range(4)
        for pid in processes
    ]
    path = tmp_path / "trace.json"
    path.write_text(json.dumps(events))
    assert "torch.profiler" in report("check", path, status=1).message("no_device_data")
    assert "compiled step" not in text("summary", path)


def xpu(lost=()):
    trace = Trace()
    trace.header["deviceProperties"] = [{"id": 0, "name": "Intel(R) Data Center GPU Max 1550"}]
    for step in range(5):
        at = 100 + 1000 * step
        trace.step(step, at, 1000).op("aten::mm", at + 300, 10).op("aten::item", at + 320, 600)
        launch = trace.call("urEnqueueKernelLaunch", at + 302)
        trace.call("urEnqueueUSMMemcpy", at + 322)
        trace.call("urEventWait", at + 330, 585)
        if step not in lost:
            trace.work("gemm_kernel", at + 320, 500, launch)
    for event in trace.events:
        event["cat"] = event["cat"].replace("cuda", "xpu")
    return trace


def test_xpus_launches_and_waits_are_understood(tmp_path):
    path = xpu().save(tmp_path)
    run("check", path)
    assert "sync" in {row["cause"] for row in report("idle", path)["idle"]}
    assert "1 of 5" in report("check", xpu({2}).save(tmp_path), status=1).message("lost_kernels")
    message = report("check", xpu(range(5)).save(tmp_path), status=1).message("no_device_data")
    assert "XPU" in message
    assert "CUPTI" not in message


def test_a_gpu_job_that_communicates_through_gloo_has_collectives(tmp_path):
    trace = Trace(rank=0, world_size=1)
    for step in range(4):
        trace.step(step, 1000 * step, 990).run("aten::mm", 1000 * step + 10, 1000 * step + 20, 400)
        trace.annotate("gloo:all_reduce", 1000 * step + 500, 400, tid=300)
    result = report("collectives", trace.save(tmp_path))
    assert [(row["name"], row["count"]) for row in result["collectives"]] == [
        ("gloo:all_reduce", 4)
    ]
    assert "no_collectives" not in result.codes
