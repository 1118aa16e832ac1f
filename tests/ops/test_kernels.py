"""What kernels' names say, and which op and pass a kernel is of."""

from collections import Counter

import pytest
from command import report
from kineto import AUTOGRAD, NCCL, Trace, shapes
from profiles import US, Profile, by

BF16, F8 = "c10::BFloat16", "c10::Float8_e4m3fn"


def self_us(path, *options):
    sums = Counter()
    for row in report("ops", path, *options)["ops"]:
        sums[row["name"]] += row["self_ps"] / US
    return sums


@pytest.mark.parametrize("autograd", [False, True])
def test_an_optimizers_closure_is_the_models(tmp_path, autograd):
    def number(sequence):
        return {"sequence": sequence} if autograd else {}

    trace = Trace().annotate("[pl]Net.optimizer_step", 0, 600)
    trace.annotate("Optimizer.step#AdamW.step", 2, 500).annotate("mlp", 5, 100)
    trace.run("aten::mm", 10, 20, 50, **number(1)).run("aten::gelu", 30, 70, 40, **number(2))
    if autograd:
        trace.node("MmBackward0", 200, 50, 1).run("aten::mm", 210, 220, 30, tid=AUTOGRAD)
    path = trace.run("aten::_fused_adamw_", 300, 310, 4).save(tmp_path)
    passes = {"forward": 90, "optimizer": 4} | ({"backward": 30} if autograd else {})
    assert self_us(path, "--by", "pass") == passes
    assert self_us(path, "--by", "scope") == {
        "[pl]Net.optimizer_step/mlp": 120 if autograd else 90,
        "[pl]Net.optimizer_step/Optimizer.step#AdamW.step": 4,
    }


def test_an_optimizer_may_multiply(tmp_path):
    trace = Trace().annotate("Optimizer.step#Muon.step", 2, 500).run("aten::mm", 10, 20, 50)
    assert self_us(trace.save(tmp_path), "--by", "pass") == {"optimizer": 50}


@pytest.mark.parametrize("launch", [28, 31, 54], ids=["in another", "before", "after"])
@pytest.mark.parametrize("ids_hold", [True, False])
def test_a_launch_outside_its_op_goes_by_its_id(tmp_path, launch, ids_hold):
    trace = Trace()
    for k in range(4):
        at = 1000 * k
        for i, (op, start, call) in enumerate((("aten::relu", 10, 15), ("aten::mm", 33, launch))):
            number = 2 * k + i + 1
            trace.op(op, at + start, 20, args={"External id": number})
            correlation = trace.call("cudaLaunchKernel", at + call, 1)
            # Some versions write other numbers there, of which one may fit an op by chance.
            trace.events[-1]["args"]["External id"] = number if ids_hold else 50 * number - 98
            trace.work(f"kernel_{i}", at + 100 + 100 * i, 50 + 750 * i, correlation)
    nested = {"aten::relu": 3400} if launch == 28 else {"aten::relu": 200, "kernel_1": 3200}
    expected = {"aten::relu": 200, "aten::mm": 3200} if ids_hold else nested
    assert self_us(trace.save(tmp_path)) == expected


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        ("void flashinfer::allreduce_fusion_kernel_oneshot_lamport<1, half>(P)", "all-reduce"),
        ("void rdxn_on_stream_kernel<float, (rdxn_ops)2>(int)", "all-reduce"),
        ("void serving::internode_ll::dispatch<true, 7168>(void*)", "all-to-all"),
    ],
)
def test_kernels_that_bypass_nccl_communicate_for_every_producer(tmp_path, kernel, kind):
    xla = Profile()
    xla.gpu().kernel(kernel, 10, 30)
    for path in (Trace().kernel(kernel, 1, 10, 30).save(tmp_path), xla.save(tmp_path)):
        assert report("devices", path)["devices"][0]["exposed_comm_ps"] == 30 * US
        assert [row["kind"] for row in report("collectives", path)["collectives"]] == [kind]


def test_a_kernel_has_one_readable_row_in_however_many_graphs(tmp_path):
    gemm = "_ZN7cutlass13device_kernelINS_4gemm6kernel13GemmUniversalIfEEEEvNT_6ParamsE"
    attention = "void cutlass::device_kernel<flash::enable_sm90<flash::FlashAttnFwd<int> > >(P)"
    trace = Trace()
    for k in range(3):
        graph = trace.call("cudaGraphLaunch", 1000 * k)
        for i, name in enumerate((gemm, attention, f"norm_{k}")):
            trace.work(name, 1000 * k + 10 + 100 * i, 90 - 30 * i, graph)
    rows = report("ops", trace.save(tmp_path))["ops"]
    assert [(row["name"], row["count"], row["category"]) for row in rows[:2]] == [
        ("GemmUniversal", 3, "matrix product"),
        ("FlashAttnFwd", 3, "attention"),
    ]


def product(folder, board, op, arguments, kernel="kernel", duration=7300):
    trace = Trace().run(op, 10, 20, duration, args=shapes(*arguments), kernel=kernel)
    trace.header["deviceProperties"] = [{"id": 0, "name": board}]
    return report("roofline", trace.save(folder))


@pytest.mark.parametrize(
    ("board", "element", "kernel", "teraflops"),
    [
        ("NVIDIA A100-SXM4-40GB", "float", "ampere_sgemm_128x64_nn", 19.5),
        ("NVIDIA A100-SXM4-40GB", "float", "sm80_xmma_gemm_f32f32_tf32f32_f32_nn", 156),
        ("NVIDIA A100-SXM4-40GB", "float", "unknown", 156),
        ("Tesla T4", BF16, "void magma_sgemmEx_kernel<float, __nv_bfloat16>(int)", 8.1),
        ("Tesla T4", BF16, "unknown", None),
    ],
)
def test_a_product_is_held_to_the_peak_of_its_kernels_arithmetic(
    tmp_path, board, element, kernel, teraflops
):
    result = product(tmp_path, board, "aten::mm", [(element, [4096, 4096])] * 2, kernel, 50_000)
    (peak,) = result["peaks"]
    assert peak["peak_flops_per_second"] == (teraflops and pytest.approx(teraflops * 1e12, 0.01))


@pytest.mark.parametrize(
    ("op", "left", "right", "flops"),
    [
        ("aten::_scaled_mm_v2", (F8, [64, 32]), (F8, [32, 16]), 2 * 64 * 32 * 16),
        ("aten::_grouped_mm", (BF16, [64, 32]), (BF16, [8, 32, 16]), 2 * 64 * 32 * 16),
        ("aten::_grouped_mm", (BF16, [8, 64, 32]), (BF16, [32, 16]), 2 * 64 * 32 * 16),
        ("aten::_scaled_grouped_mm", (F8, [8, 64, 32]), (F8, [8, 32, 16]), 2 * 8 * 64 * 32 * 16),
    ],
)
def test_scaled_and_grouped_products_have_flops(tmp_path, op, left, right, flops):
    assert by(product(tmp_path, "H100", op, [left, right])["roofline"])[op]["flops"] == flops


def test_a_reduce_moves_its_whole_payload_over_the_bus(tmp_path):
    facts = {"Collective name": "reduce", "Out msg nelems": 250_000_000, "dtype": "Float"}
    trace = Trace(0).kernel(NCCL, 1, 10, 10_000, args=facts | {"Group size": 2})
    (row,) = report("collectives", trace.save(tmp_path))["collectives"]
    assert row["bus_bytes_per_second"] == pytest.approx(100e9)


def test_the_self_time_of_executions_counts_no_time_twice(tmp_path):
    loop = Profile()
    loop.tpu().op("%while.1 = f32[] while(f32[] %x)", 0, 100)
    for start in (10, 50):
        loop.tpu().op("%fusion.2 = f32[] fusion(f32[] %x)", start, 30)
    early = Trace().kernel("first", 1, 10, 20).kernel("second", 4, 25, 20)
    query = "SELECT name, sum(self_ps)::BIGINT AS ps FROM executions GROUP BY name"
    for path, expected in (
        (loop.save(tmp_path), {"while.1": 40, "fusion.2": 60}),
        (early.save(tmp_path), {"first": 20, "second": 15}),
    ):
        rows = report("sql", path, query)["result"]
        assert {row["name"]: row["ps"] / US for row in rows} == expected == self_us(path)
