"""`hlo --text`, what a copy is, and what fills a program's memory."""

import re

import pytest
from command import refusal, report, text
from hlo_protos import computation, instruction, module, shape, tuple_of
from profiles import Profile, by, column

from benchmarks.wire import message

TILE = (8, 128)


def saved(folder, hlo_proto):
    profile = Profile()
    profile.program("jit_step", 1, hlo_proto)
    profile.tpu().op("op", 0, 10)
    return profile.save(folder)


def comparable(hlo):
    """XLA numbers stack frames where we give their place, and it sorts a backend's settings."""
    hlo = re.sub(r' ?(stack_frame_id=\d+|source_file="[^"]*" source_line=\d+)', "", hlo)
    hlo = re.sub(r", metadata=\{\}|, backend_config=.*", "", hlo)
    return [line for line in hlo.splitlines() if re.match(r" *(ROOT |ENTRY )?%", line)]


@pytest.mark.parametrize(
    ("run", "name"), [("train", "jit_train"), ("decode-donated", "jit_decode")]
)
def test_a_real_module_is_printed_as_xla_prints_it(workload, run, name):
    folder = workload("jax_memory.py") / run
    theirs = (folder / "hlo.txt").read_text()
    ours = text("hlo", folder, "--text", "--module", name)
    assert len(comparable(theirs)) > 40
    assert set(comparable(theirs)) <= set(comparable(ours))
    assert theirs.partition(", allow_spmd")[0] in ours


def test_a_tpus_instructions_are_printed_as_it_names_them(corpus):
    path = corpus / "xplane/tpu-torchxla-train-gz/real_profile.pb.gz"
    names = {row["name"] for row in report("events", path)["events"] if " = " in row["name"]}
    printed = [line for line in text("hlo", path, "--text", "--match", ".").splitlines() if line]
    assert len(names) > 100
    assert [name for name in names if not any(line.startswith(name) for line in printed)] == []


def test_an_instruction_is_printed_with_its_fusion_tiling_and_sharding(tmp_path):
    array = shape("bf16", 8, 256, order=(0, 1), tile=TILE, space=1)
    sharding = (
        40,
        message((1, 3), (3, 2), (3, 1), (3, 2), (6, 1), (9, 2), (9, 2), (10, 1), (10, 0)),
    )
    body = computation(
        2, instruction(21, "p", "parameter", array), instruction(22, "t", "tanh", array, [21])
    )
    fusion = instruction(2, "op", "fusion", array, [1], more=[(11, "kLoop"), (38, 2), sharding])
    path = saved(tmp_path, module(instruction(1, "x", "parameter", array), fusion, called=[body]))
    laid_out = "bf16[8,256]{0,1:T(8,128)S(1)}"
    assert text("hlo", path, "--text", "--instruction", "%op").splitlines() == [
        "// jit_step(1)",
        "%computation.2 (p: bf16[8,256]) -> bf16[8,256] {",
        f"  %p = {laid_out} parameter(0)",
        f"  ROOT %t = {laid_out} tanh(%p)",
        "}",
        "",
        f"%op = {laid_out} fusion({laid_out} %x), kind=kLoop, calls=%computation.2, "
        "sharding={devices=[2,1,2]<=[2,2]T(1,0) last_tile_dim_replicate}",
    ]
    by_name = text(
        "hlo", path, "--text", "--instruction", "%computation.2", "--module", "jit_step(1)"
    )
    assert "ROOT %t" in by_name
    assert "'nothing'" in refusal("hlo", path, "--text", "--instruction", "%nothing")


def test_a_name_cannot_act_on_the_terminal(tmp_path):
    path = saved(tmp_path, module(instruction(1, "x\x1b[2J", "parameter")))
    assert "\x1b" not in text("hlo", path, "--text")


ROWS = shape("f32", 8, 256, order=(1, 0), tile=TILE)
COLUMNS = shape("f32", 8, 256, order=(0, 1), tile=TILE)
ON_HOST = shape("f32", 8, 256, order=(1, 0), tile=TILE, space=5)


@pytest.mark.parametrize(
    ("source", "copies", "change"),
    [
        (ROWS, [("copy", COLUMNS)], "layout {1,0:T(8,128)} to {0,1:T(8,128)}"),
        (ROWS, [("copy", ROWS)], "duplicate"),
        (ON_HOST, [("copy-start", tuple_of(ROWS, ON_HOST)), ("copy-done", ROWS)], "host to HBM"),
    ],
)
def test_a_copy_says_what_it_changes_and_whom_it_serves(tmp_path, source, copies, change):
    parts = [instruction(1, "x", "parameter", source, more=[(7, message((2, "cache[\\'k\\']")))])]
    parts += [instruction(i, name, name, to, [i - 1]) for i, (name, to) in enumerate(copies, 2)]
    parts += [instruction(8, "flat", "bitcast", ROWS, [len(parts)])]
    path = saved(tmp_path, module(*parts, instruction(9, "op", "add", ROWS, [8, 8], "mlp")))
    for name, _ in copies:
        assert report("hlo", path, "--instruction", name)["copy"] == [
            {
                "change": change,
                "size_bytes": 8192,
                "argument": "cache['k']",
                "serves": "op",
                "source": "model.py:12",
            }
        ]
    assert report("hlo", path, "--instruction", "op")["copy"] == []


def test_only_what_comes_back_updated_is_donatable(workload):
    out = workload("jax_memory.py")
    rows = report("memory", out / "decode-kept", "--match", "decode")["donatable"]
    assert column(rows, "size_bytes") == {"cache": 2**26}
    # Here the module of the run before is in the profile too.
    donated = report("ops", out / "decode-donated")["ops"][0]["program_id"]
    rows = report("memory", out / "decode-donated")["donatable"]
    assert donated not in {row["program_id"] for row in rows}
    assert set(by(report("memory", out / "train", "--match", "train")["donatable"])) == {
        "params['embedding']",
        "params['filter']",
        "params['layers']",
    }


def test_a_real_peak_is_split_by_scope_and_found_in_the_order(workload):
    result = report("memory", workload("jax_memory.py") / "train", "--match", "jit_train")
    peak_bytes = result["modules"][0]["peak_bytes"]
    assert sum(row["size_bytes"] for row in result["peak"]) == peak_bytes
    assert max(row["live_bytes"] for row in result["program_order"]) == peak_bytes
    sizes = {(row["scope"], row["role"]): row["size_bytes"] for row in result["peak"]}
    assert sizes["params", "parameter"] == 4 * (100 * 256 + 9 + 3 * 128 * 128)
    assert any(scope.endswith("layer") and role == "temporary" for scope, role in sizes)


def test_use_over_the_programs_order(tmp_path):
    """`whole` is made of the two slices, where they lie."""
    places = {"a": (0, 100), "b": (100, 100), "whole": (0, 200), "c": (200, 50), "d": (0, 30)}
    ids = {name: i for i, name in enumerate(places, 1)}
    events = ["a", "b", "whole", "-a", "-b", "c", "-whole", "d"]
    trace = [(1, message((1, int(e[0] == "-")), (2, ids[e.lstrip("-")]))) for e in events]
    assigned = [(9, message((1, ids[n]), (2, at), (3, size))) for n, (at, size) in places.items()]
    assignment = message(
        *((1, message((1, i), (2, places[n][1]), (3, message((4, i))))) for n, i in ids.items()),
        (3, message((2, 250), *assigned)),
        (3, message((2, 1000), (5, 1))),
        (4, message(*trace)),
    )
    hlo = module(*(instruction(i, name, "iota") for name, i in ids.items())) + message(
        (3, assignment)
    )
    result = report("memory", saved(tmp_path, hlo))
    assert [(row["name"], row["live_bytes"]) for row in result["program_order"]] == [
        ("a", 1100),
        ("b", 1200),
        ("whole", 1200),
        ("c", 1250),
        ("d", 1080),
    ]
    assert result["modules"][0]["peak_bytes"] == 1250


def test_use_over_time_keeps_a_brief_peak_in_few_rows(tmp_path):
    profile = Profile()
    for at in range(2000):
        in_use = 900 if at == 777 else 100 + at % 2
        profile.host(
            "MemoryAllocation", at, 0, allocator_name="bfc", bytes_allocated=in_use, addr=at
        )
    path = profile.save(tmp_path)
    rows = report("memory", path)["timeline"]
    assert len(rows) <= 500
    assert [row["at_ps"] for row in rows if row["in_use_bytes"] > 101] == [777_000_000]
    assert text("memory", path).count("█") == 1
    late = report("memory", path, "--from", "1ms")["timeline"]
    assert (late[0]["at_ps"] >= 10**9, max(row["in_use_bytes"] for row in late)) == (True, 101)


def test_instructions_join_to_ops_in_sql(workload):
    query = """
        SELECT i.opcode, i.bytes, o.count FROM instructions i
        JOIN analysis.ops o USING (name, program_id) ORDER BY i.bytes DESC LIMIT 1
    """
    result = report("sql", workload("jax_memory.py") / "decode-kept", query)
    assert result["result"] == [{"opcode": "copy", "bytes": 2**27, "count": 6}]
