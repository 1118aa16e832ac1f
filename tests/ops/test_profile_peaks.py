"""What products cost, and the peak that each is held against."""

import json

import pytest
from command import report
from hlo_protos import computation, instruction, module, shape, tuple_of
from profiles import Profile

from benchmarks.wire import message

H100 = {
    "device_vendor": "Nvidia",
    "gpu_device_name": "NVIDIA H100 80GB HBM3",
    "clock_rate": 1_980_000,
    "core_count": 132,
    "memory_bandwidth": 3_352_320_000_000,
    "compute_cap_major": 9,
    "compute_cap_minor": 0,
}
DOT = (30, message((1, 1), (2, 0)))


@pytest.fixture
def roofline(tmp_path):
    """Runs the instruction `op` for 1 ms, and gives the report."""

    def run(*instructions, called=(), board=H100):
        profile = Profile()
        profile.program("jit_step", 1, module(*instructions, called=called))
        profile.gpu().stats(**board)
        profile.gpu().kernel("k", 0, 1000, hlo_op="op", hlo_module="jit_step", program_id=1)
        return report("roofline", profile.save(tmp_path))

    return run


def op_on(opcode, result, operands, *fields):
    inputs = [instruction(i, f"p{i}", "parameter", each) for i, each in enumerate(operands, 1)]
    return [*inputs, instruction(9, "op", opcode, result, range(1, len(operands) + 1), more=fields)]


def matmul(element_type, *fields, opcode="dot"):
    square = shape(element_type, 4096, 4096)
    return op_on(opcode, square, [square, square], DOT, *fields)


def library_call(target, settings):
    return [(28, target), (43, settings if isinstance(settings, str) else json.dumps(settings))]


def cublas(precision, algorithm="ALG_UNSET"):
    return library_call(
        "__cublas$lt$matmul",
        {
            "selected_algorithm": "0",
            "dot_dimension_numbers": {"lhs_contracting_dimensions": ["1"]},
            "precision_config": {"operand_precision": [precision] * 2, "algorithm": algorithm},
        },
    )


@pytest.mark.parametrize(
    ("instructions", "teraflops"),
    [
        (matmul("bf16"), 989.4),
        (matmul("f8e4m3fn"), 1978.9),
        (matmul("f32"), 494.7),
        (matmul("f32", (51, message((1, 2), (1, 2)))), 66.9),
        (matmul("f32", *cublas("DEFAULT"), opcode="custom-call"), 494.7),
        (matmul("f32", *cublas("HIGHEST"), opcode="custom-call"), 66.9),
        (matmul("f32", *cublas("DEFAULT", "ALG_DOT_F32_F32_F32"), opcode="custom-call"), 66.9),
        (matmul("f32", (51, message((2, 7)))), 989.4 / 3),
    ],
    ids=["bf16", "f8", "tf32", "highest", "cublas", "cublas highest", "algorithm", "bf16 x3"],
)
def test_the_peak_is_the_boards_for_the_precision(roofline, instructions, teraflops):
    (row,) = roofline(*instructions)["roofline"]
    assert row["flops"] == 2 * 4096**3
    assert row["flops_per_second"] / row["utilization"] == pytest.approx(teraflops * 1e12)


@pytest.mark.parametrize(
    ("name", "element_type", "teraflops"),
    [
        ("NVIDIA GB300", "bf16", 2500),
        ("NVIDIA A10G", "f32", 35),
        ("NVIDIA X9", "bf16", None),
        ("NVIDIA L4", "f64", None),
    ],
)
def test_a_peak_is_by_the_boards_name_or_said_to_be_unknown(
    roofline, name, element_type, teraflops
):
    result = roofline(
        *matmul(element_type), board=H100 | {"gpu_device_name": name, "core_count": 160}
    )
    (peaks,) = result["peaks"]
    assert peaks["peak_flops_per_second"] == (teraflops and teraflops * 1e12)
    assert ("unknown_peaks" in result.codes) == (teraflops is None)


def test_a_rate_above_the_peak_is_doubted(roofline):
    assert "above_peak" in roofline(*matmul("f64")).codes
    assert "above_peak" not in roofline(*matmul("bf16")).codes


def attention(target, mask="NO_MASK", **settings):
    heads = shape("bf16", 2, 1024, 8, 64)
    scores = {"element_type": "BF16", "dimensions": ["2", "8", "1024", "1024"]}
    call = library_call(
        target, {"intermediate_tensor_shape": scores, "mask_type": mask, **settings}
    )
    return op_on("custom-call", tuple_of(heads, shape("s8", 16)), [heads] * 3, *call)


ATTENTION_FLOPS = 4 * 2 * 8 * 1024 * 1024 * 64
EXPERTS = [shape("bf16", 4096, 1024), shape("bf16", 8, 1024, 2048), shape("s32", 8)]
EXPERTS_RESULT = shape("bf16", 4096, 2048)
EXPERTS_FLOPS = 2 * 4096 * 1024 * 2048
GROUPED = {
    "lhs_contracting_dimensions": ["1"],
    "rhs_contracting_dimensions": ["1"],
    "rhs_batch_dimensions": [],
    "rhs_group_dimensions": ["0"],
}
RAGGED = (90, message((1, message((1, 1), (2, 1))), (2, 0), (3, 0)))
TRANSFORMER_ENGINE = (
    "{attn_heads = 8 : i64, input_batch = 2 : i64, kv_max_seqlen = 1024 : i64, mask_type = 2 : i64,"
    " q_max_seqlen = 1024 : i64, qk_head_dim = 64 : i64, v_head_dim = 64 : i64,"
    " window_size_left = -1 : i64}"
)


@pytest.mark.parametrize(
    ("instructions", "flops"),
    [
        (matmul("f8e4m3fn", opcode="scaled-dot"), 2 * 4096**3),
        (op_on("ragged-dot", EXPERTS_RESULT, EXPERTS, RAGGED), EXPERTS_FLOPS),
        (
            op_on(
                "custom-call",
                EXPERTS_RESULT,
                EXPERTS,
                *library_call("__cublas$lt$groupedMatmul", GROUPED),
            ),
            EXPERTS_FLOPS,
        ),
        (attention("__cudnn$fmhaSoftmax"), ATTENTION_FLOPS),
        (attention("__cudnn$fmhaSoftmax", "CAUSAL"), ATTENTION_FLOPS / 2),
        (attention("__cudnn$fmhaSoftmaxBackward"), ATTENTION_FLOPS * 2),
        (
            attention("__cudnn$fmhaSoftmax", "CAUSAL", sliding_window_length=512),
            ATTENTION_FLOPS * 3 / 8,
        ),
        (attention("__cudnn$fmhaSoftmax", max_seg_per_batch=4), None),
        (
            op_on(
                "custom-call",
                shape("bf16", 8),
                [shape("bf16", 8)] * 2,
                *library_call("te_fused_attn_forward_ffi", TRANSFORMER_ENGINE),
            ),
            ATTENTION_FLOPS / 2,
        ),
    ],
    ids=[
        "scaled",
        "ragged",
        "grouped",
        "attention",
        "causal",
        "backward",
        "window",
        "packed",
        "te",
    ],
)
def test_flops_of_special_products(roofline, instructions, flops):
    result = roofline(*instructions)
    assert result["roofline"][0]["flops"] == flops
    assert ("unknown_cost" in result.codes) == (flops is None)


@pytest.mark.parametrize(("mask", "flops"), [("select", EXPERTS_FLOPS), ("multiply", None)])
def test_a_ragged_dot_that_was_made_dense_costs_what_the_model_asked_for(roofline, mask, flops):
    copies = shape("bf16", 8, 4096, 1024)
    masking = computation(
        2,
        instruction(21, "tokens", "parameter", EXPERTS[0]),
        instruction(22, "copies", "broadcast", copies, [21]),
        instruction(23, "mine", "iota", shape("pred", 8, 4096, 1024)),
        instruction(24, "masked", mask, copies, [23, 22, 22]),
    )
    name = (7, message((2, "jit(step)/ragged_dot_general")))
    result = roofline(
        instruction(1, "x", "parameter", EXPERTS[0]),
        instruction(2, "w", "parameter", shape("bf16", 8192, 2048)),
        instruction(3, "mask", "fusion", copies, [1], more=[(38, 2)]),
        instruction(4, "flat", "bitcast", shape("bf16", 4096, 8192), [3]),
        instruction(5, "op", "dot", EXPERTS_RESULT, [4, 2], more=[DOT, name]),
        called=[masking],
    )
    assert result["roofline"][0]["flops"] == flops
