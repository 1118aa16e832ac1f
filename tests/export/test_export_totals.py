"""`export --as pprof`, `--as folded` and `--as pgle`."""

import os
import re
import shutil
import subprocess
from collections import Counter

import hlo_protos
import pytest
from command import refusal, report, run, text
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from profiles import Profile
from tensorflow_classes import embedded_message

from benchmarks.wire import message


def pprof(*arguments):
    # Debian's Go has the tool built, where later releases would first compile it.
    go = shutil.which("go", path=os.defpath) or "go"
    command = [go, "tool", "pprof", "-nodefraction=0", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    assert not done.stderr
    return done.stdout


def flat(path, sample, *options):
    rows = pprof("-top", f"-sample_index={sample}", *options, path).split("cum%\n")[1]
    cells = [row.split(maxsplit=5) for row in rows.splitlines()]
    return +Counter({row[5]: int(re.match(r"\d+", row[0])[0]) for row in cells})


def folded(*arguments):
    lines = text("export", *arguments, "--as", "folded", "-o", "-").splitlines()
    stacks = dict(line.rsplit(" ", 1) for line in lines)
    assert len(stacks) == len(lines)
    return {stack: int(ns) for stack, ns in stacks.items()}


def totals(rows, name):
    sums = Counter()
    for row in rows:
        sums[row["name"]] += row[name]
    return +sums


@pytest.fixture
def two_gpus(tmp_path):
    profile = Profile()
    dot = hlo_protos.instruction(1, "dot.1", "dot", scope="layer/mlp")
    profile.program("jit_step", 1, hlo_protos.module(dot))
    for gpu, scale in ((0, 1), (1, 3)):
        for call in range(2):
            op = {"hlo_op": "dot.1", "hlo_module": "jit_step", "program_id": 1}
            op["scope_range_id"] = call
            profile.gpu(gpu).kernel("gemm<a;b>(int)", 100 * call, 10 * scale, **op)
            profile.gpu(gpu).kernel("epilogue", 100 * call + 50, 2 * scale, **op)
    return profile.save(tmp_path)


def test_pprof_reads_a_real_run_to_the_picosecond(jax_run, tmp_path):
    out = tmp_path / "ops.pprof"
    run("export", jax_run(), "--as", "pprof", "-o", out)
    ops = report("ops", jax_run())["ops"]
    assert flat(out, "exact_time") == totals(ops, "self_ps")
    assert flat(out, "events") == totals(ops, "count")
    assert re.search(r"jax_\w+\.py:\d+", pprof("-top", "-lines", out))

    run("export", jax_run(), "--as", "pprof", "--stacks", "events", "-o", out)
    events = report("events", jax_run())["events"]
    assert flat(out, "exact_time") == totals(events, "self_ps")
    assert flat(out, "events") == totals(events, "count")


def test_pprof_shows_time_by_default_and_filters_by_device(two_gpus, tmp_path):
    out = tmp_path / "ops.pprof"
    run("export", two_gpus, "--as", "pprof", "-o", out)
    assert "of 96us total" in pprof("-top", out)
    on_one = flat(out, "time", "-unit=us", "-tagfocus=device=/device:GPU:1")
    assert on_one == {"gemm<a;b>(int)": 60, "epilogue": 12}


def test_folded_stacks_run_from_module_to_kernel(two_gpus):
    assert folded(two_gpus) == {
        "jit_step;layer;mlp;dot.1;gemm<a,b>(int)": 80_000,
        "jit_step;layer;mlp;dot.1;epilogue": 16_000,
    }
    assert sum(folded(two_gpus, "--device", "GPU:0").values()) == 24_000


def test_a_profile_without_ops_gives_the_stacks_of_its_events(tmp_path):
    profile = Profile()
    profile.host("main", 0, 10)
    profile.host("two\nlines", 1, 4)
    profile.host("", 2, 1)
    profile.host("background", 6, 2, _a=1)
    profile.host("after", 10, 1)
    path = profile.save(tmp_path)
    assert folded(path) == {
        "/host:CPU;python;main": 6000,
        "/host:CPU;python;main;two\\x0alines": 3000,
        "/host:CPU;python;main;two\\x0alines;(unnamed)": 1000,
        "/host:CPU;python;background": 2000,
        "/host:CPU;python;after": 1000,
    }
    answer = report("export", path, "--as", "folded", "-o", tmp_path / "out")
    assert "stacks_of_events" in answer.codes


def test_endless_recursion_is_cut_and_keeps_its_time(tmp_path):
    profile = Profile()
    for depth in range(1500):
        profile.host("f", depth, 2 * (1500 - depth))
    path = profile.save(tmp_path)
    assert sum(folded(path).values()) == 3_000_000
    assert "deep_stacks" in report("export", path, "--as", "folded", "-o", tmp_path / "out").codes


@pytest.fixture(scope="module")
def costs_class():
    descriptor = embedded_message("ProfiledInstructionsProto", "libtensorflow_framework.so.2")
    pool = descriptor_pool.DescriptorPool()
    file = {"name": "pgle.proto", "package": "tensorflow.profiler", "syntax": "proto3"}
    pool.Add(descriptor_pb2.FileDescriptorProto(**file, message_type=[descriptor]))
    name = "tensorflow.profiler.ProfiledInstructionsProto"
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def costs(costs_class, data):
    return {cost.name: cost.cost_us for cost in costs_class.FromString(data).costs}


def pgle(path):
    return run("export", path, "--as", "pgle", "-o", "-").stdout


def test_a_cost_is_the_mean_over_executions_and_devices(costs_class, two_gpus, tmp_path):
    assert costs(costs_class, pgle(two_gpus)) == {"dot.1": 24}
    run("export", two_gpus, "--as", "pgle", "-o", tmp_path / "costs.pbtxt")
    parsed = text_format.Parse((tmp_path / "costs.pbtxt").read_text(), costs_class())
    assert parsed == costs_class.FromString(pgle(two_gpus))


def test_fingerprints_tell_programs_apart(costs_class, tmp_path):
    profile = Profile()
    renamed = hlo_protos.instruction(1, "add.1", "add", more=[(7, message((16, "add")))])
    entry = message((1, "main"), (2, renamed), (5, 1))
    attributes = message((1, message((1, "fingerprint_before_lhs"), (2, "f00d"))))
    profile.program("a", 1, message((1, message((1, "a"), (3, entry), (6, 1), (19, attributes)))))
    for number, name in enumerate("abc", 1):
        profile.gpu().kernel(
            "k", 10 * number, number, hlo_op="add.1", hlo_module=name, program_id=number
        )
    profile.gpu().kernel("no_instruction", 50, 1)
    path = profile.save(tmp_path)
    assert costs(costs_class, pgle(path)) == {"f00d::add": 1, "add.1": 3}
    answer = report("export", path, "--as", "pgle", "-o", tmp_path / "costs.pb")
    assert "add.1" in answer.message("ambiguous_costs")


def test_costs_agree_with_xlas_own_converter(costs_class, corpus):
    from jax.experimental.profiler import get_profiled_instructions_proto

    folder = corpus / "xplane" / "amd-te-fused-attn"
    theirs = costs(costs_class, get_profiled_instructions_proto(str(folder)))
    ours = {name.split("::")[1]: us for name, us in costs(costs_class, pgle(folder)).items()}
    assert ours.keys() == theirs.keys()
    # That converter averages kernels, not executions, which is the same only for a fusion.
    fusions = [name for name in theirs if "fusion" in name]
    assert fusions
    assert [ours[name] for name in fusions] == pytest.approx([theirs[name] for name in fusions])


def test_no_instructions_no_costs(tmp_path):
    profile = Profile()
    profile.host("main", 0, 1)
    out = tmp_path / "costs.pb"
    assert "no HLO" in refusal("export", profile.save(tmp_path), "--as", "pgle", "-o", out)
    assert not out.exists()
