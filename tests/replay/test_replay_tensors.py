"""Comparing tensors. A fake master gives the answers that a real one would never get wrong."""

import ml_dtypes
import numpy as np
import pytest
from command import report
from live import Fake
from replay_logs import session_start, step, tf_message, write_log

SMALL_FLOATS = {
    "HALF": np.float16,
    "BFLOAT16": ml_dtypes.bfloat16,
    "FLOAT8_E5M2": ml_dtypes.float8_e5m2,
    "FLOAT8_E4M3FN": ml_dtypes.float8_e4m3fn,
    "FLOAT8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "FLOAT8_E4M3B11FNUZ": ml_dtypes.float8_e4m3b11fnuz,
    "FLOAT8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "FLOAT4_E2M1FN": ml_dtypes.float4_e2m1fn,
}
# Each type's NumPy type and typed field.
NUMBERS = {
    "FLOAT": (np.float32, "float_val"),
    "DOUBLE": (np.float64, "double_val"),
    "INT64": (np.int64, "int64_val"),
    "UINT32": (np.uint32, "uint32_val"),
    "UINT64": (np.uint64, "uint64_val"),
    **{
        name: (np.dtype(name.lower().removeprefix("q")), "int_val")
        for plain in ("INT8", "INT16", "INT32", "UINT8", "UINT16")
        for name in (plain, f"Q{plain}")
    },
    **{n: (getattr(ml_dtypes, n.lower()), "int_val") for n in ("INT4", "UINT4", "INT2", "UINT2")},
}


def escaped(data):
    return '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'


def tensor(dtype, data, *shape):
    dims = " ".join(f"dim {{ size: {size} }}" for size in shape)
    if isinstance(data, bytes):
        data = f"tensor_content: {escaped(data)}"
    return f"dtype: DT_{dtype} tensor_shape {{ {dims} }} {data}"


@pytest.fixture
def compare(tmp_path):
    """Replays (recorded, replayed) pairs, and gives each one's mismatch or None."""

    def run(pairs, *options, status=1):
        answers = iter(step(replayed).run_step_response for _, replayed in pairs)
        log = write_log(tmp_path / "log", [*session_start(), *(step(r) for r, _ in pairs)])
        with Fake(RunStep=lambda *_: next(answers).SerializeToString()) as master:
            run.report = report(
                "replay", "run", log, "--target", master.address, *options, status=status
            )
        rows = {row["index"] - 2: row for row in run.report["mismatches"]}
        return [rows.get(i) for i in range(len(pairs))]

    return run


def errors(row):
    return row and (row["max_abs_error"], row["max_rel_error"])


def test_every_number_type_agrees_across_encodings_and_differs_by_its_values(compare):
    pairs, expected = [], []
    for name, (dtype, field) in NUMBERS.items():
        last = 3 if "U" in name.replace("DOUBLE", "") else -2
        typed = tensor(name, f"{field}: [1, {last}]", 3)
        for values in ([1, last, last], [1, last, 1]):
            pairs.append((typed, tensor(name, np.array(values).astype(dtype).tobytes(), 3)))
        expected += [None, (abs(last - 1), abs(last - 1) / abs(last))]
    assert [errors(row) for row in compare(pairs)] == expected


def test_small_floats_have_the_values_that_ml_dtypes_gives(compare):
    pairs, expected = [], []
    for name, dtype in SMALL_FLOATS.items():
        bits, width = ml_dtypes.finfo(dtype).bits, np.dtype(dtype).itemsize
        sign = 1 << (bits - 1)
        for word in {1, 2, sign // 2, sign - 4, sign - 2, sign - 1, sign, sign + 5, 0x7C00 % sign}:
            data = word.to_bytes(width, "little")
            typed = f"half_val: {word}" if width == 2 else f"float8_val: {escaped(data)}"
            pairs.append((tensor(name, typed), tensor(name, (3).to_bytes(width, "little"))))
            with np.errstate(invalid="ignore"):
                expected.append(np.frombuffer(data, dtype).astype(np.float32)[0])
    np.testing.assert_array_equal([np.float32(row["recorded"]) for row in compare(pairs)], expected)


def test_complex_boolean_and_string_tensors(compare):
    rows = compare(
        [
            (
                tensor("COMPLEX64", "scomplex_val: [3, 4]"),
                tensor("COMPLEX64", np.complex64(3 + 4j).tobytes()),
            ),
            (
                tensor("COMPLEX128", "dcomplex_val: [3, 4]"),
                tensor("COMPLEX128", np.complex128(6 + 8j).tobytes()),
            ),
            (tensor("BOOL", "bool_val: [true, false]", 2), tensor("BOOL", b"\2\0", 2)),
            (tensor("BOOL", "", 2), tensor("BOOL", b"\0\1", 2)),
            (tensor("STRING", 'string_val: ["ab", ""]', 3), tensor("STRING", b"\2\0\0ab", 3)),
            (tensor("STRING", 'string_val: ["ab", ""]', 2), tensor("STRING", b"\1\1ab", 2)),
        ]
    )
    assert [errors(row) for row in rows] == [None, (5, 1), None, (None, None), None, (None, None)]
    assert (rows[5]["recorded"], rows[5]["replayed"], rows[5]["differing_elements"]) == (
        '"ab"',
        '"a"',
        2,
    )


def floats(*values):
    return tensor("DOUBLE", f"double_val: {list(values)}", len(values))


def test_exact_comparison_at_the_edges(compare):
    nan, inf = float("nan"), float("inf")
    rows = compare(
        [
            (floats(nan, inf), tensor("DOUBLE", np.array([-nan, inf]).tobytes(), 2)),
            (floats(0.0), floats(-0.0)),
            (floats(1.0, nan), floats(2.0, 1.0)),
            (floats(0.0), floats(2.0)),
            (tensor("INT64", f"int64_val: {2**62}"), tensor("INT64", f"int64_val: {2**62 + 1}")),
        ]
    )
    assert [errors(row) for row in rows] == [None, (0, 0), (None, None), (2, None), (1, 2**-62)]


def test_tolerances_add_up_and_never_cover_an_infinity(compare):
    pairs = [(100, 101.5), (100, 101.75), (0, 0.5), (0.0, -0.0), (float("inf"), 1e300)]
    rows = compare([(floats(a), floats(b)) for a, b in pairs], "--rtol", 0.01, "--atol", 0.5)
    assert [row is None for row in rows] == [True, False, True, True, False]


def test_a_huge_shape_with_few_values_is_compared_at_once(compare):
    shape = (2**30, 2**30)
    (row,) = compare(
        [(tensor("INT8", "int_val: [1, 2]", *shape), tensor("INT8", "int_val: 1", *shape))]
    )
    assert (row["first_element"], row["differing_elements"]) == (1, 2**60 - 1)


def test_other_causes_are_named(compare):
    one = tensor("FLOAT", "float_val: 1", 2)
    others = [tensor("INT32", "int_val: 1", 2), tensor("FLOAT", "float_val: 1", 1, 2)]
    rows = compare([(one, other) for other in [*others, tensor("FLOAT", b"123", 2)]])
    assert [(row["cause"], row["recorded"], row["replayed"]) for row in rows] == [
        ("dtype", "float32", "int32"),
        ("shape", "[2]", "[1,2]"),
        ("unreadable", None, "its content does not fit its shape"),
    ]


def test_variants_are_compared_by_the_tensors_in_them(compare):
    def typed(value):
        return f'type_name: "List" tensors {{ {floats(value)} }}'

    def packed(value):
        data = tf_message("VariantTensorDataProto", typed(value)).SerializeToString()
        return tensor("VARIANT", bytes([len(data)]) + data)

    recorded = tensor("VARIANT", f"variant_val {{ {typed(4)} }}")
    rows = compare([(recorded, packed(value)) for value in (4, 4.25, 6)], "--atol", 0.5)
    assert [errors(row) for row in rows] == [None, None, (2, 0.5)]


def test_resource_handles_are_not_passed_off_as_compared(compare):
    assert compare([(tensor("RESOURCE", b"\1a"), tensor("RESOURCE", b"\1b"))], status=0) == [None]
    assert "y:0" in compare.report.message("not_compared")
    assert compare.report["totals"][0]["tensors_compared"] == 0
