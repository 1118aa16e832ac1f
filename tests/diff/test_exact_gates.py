"""Gates on totals that one run gives exactly, and the settings file."""

import pytest
from command import refusal, report, run
from kineto import Trace, shapes
from profiles import Profile, by


def job(folder, width=512, launches=1, held=1000, us=900):
    trace = Trace()
    product = shapes(("c10::BFloat16", [64, 512]), ("c10::BFloat16", [512, width]))
    for step in range(12):
        start = 1000 * step
        trace.step(step, start, 1000).annotate("mlp", start + 1, 50)
        trace.run("aten::mm", start + 5, start + 10, us, args=product)
        trace.allocate(start + 6, held, 1, held).allocate(start + 40, -held, 1, 0)
        for turn in range(launches):
            trace.run("aten::relu", start + 100 + 10 * turn, start + 910 + 10 * turn, 5)
    return trace.save(folder)


@pytest.mark.parametrize(
    ("name", "change", "base", "candidate", "mover"),
    [
        ("flops", {"width": 1024}, 2 * 64 * 512 * 512, 2 * 64 * 512 * 1024, "mlp"),
        ("launches", {"launches": 3}, 2, 4, "aten::relu"),
        ("peak_memory_bytes", {"held": 2000}, 1000, 2000, "mlp"),
    ],
)
def test_only_a_rise_fails(tmp_path, name, change, base, candidate, mover):
    old, new = job(tmp_path / "old"), job(tmp_path / "new", **change)
    row = by(report("diff", old, new, "--fail-on", f"{name}=5%", status=1)["totals"])[name]
    assert (row["base"], row["candidate"], row["gate"]) == (base, candidate, "failed")
    assert mover in row["moved_by"]
    run("diff", new, old, "--fail-on", f"{name}=5%")
    run("diff", old, new, "--fail-on", f"{name}=150%")


def test_alone_it_does_not_gate_on_time(tmp_path):
    old, new = Trace(), Trace()
    for trace, period in (old, 1000), (new, 5000):
        for step in range(12):
            trace.step(step, period * step, period)
            trace.run("aten::mm", period * step + 5, period * step + 10, period - 50)
    paths = old.save(tmp_path / "old"), new.save(tmp_path / "new")
    run("diff", *paths, "--fail-on", "launches=0%")
    run("diff", *paths, "--fail-on", "launches=0%", "--fail-above", "3%", status=1)


def test_an_unknown_total_never_passes(tmp_path):
    profile = Profile()
    for step in range(6):
        profile.step(step, 100 * step, 100)
        profile.gpu().kernel("k", 100 * step, 90)
    path = profile.save(tmp_path)
    run("diff", path, path, "--fail-on", "flops=5%", status=3)
    assert "flops" in refusal("diff", path, path, "--fail-on", "flop=5%")


@pytest.mark.parametrize("held", [1000, 2000])
@pytest.mark.parametrize("allocator", ["cpu", "gpu without totals"])
def test_a_peak_that_lacks_the_time_before_the_capture_is_unknown(tmp_path, allocator, held):
    def side(name, size):
        trace = Trace(gpu=allocator != "cpu")
        for step in range(6):
            trace.step(step, 1000 * step, 1000)
            if allocator == "cpu":
                trace.op("aten::mm", 1000 * step + 5, 900)
            else:
                trace.run("aten::mm", 1000 * step + 5, 1000 * step + 10, 900)
            for at, change, total in (6, size, size), (40, -size, 0):
                trace.allocate(1000 * step + at, change, 1, total, int(allocator != "cpu"))
                if allocator != "cpu":
                    del trace.events[-1]["args"]["Total Allocated"]
        return trace.save(tmp_path / name)

    sides = side("old", 1000), side("new", held)
    result = report("diff", *sides, "--fail-on", "peak_memory_bytes=5%", status=3)
    assert "before the capture" in result.message("incomplete_total")


def model(folder, *ops, gpu=True):
    """Each op is a name and the rows of its first operand, or None for no shapes."""
    trace = Trace(gpu=gpu)
    for step in range(6):
        trace.step(step, 1000 * step, 1000)
        for i, (name, rows) in enumerate(ops):
            operands = rows and shapes(("float", [rows, 64]), ("float", [64, 64]))
            start = 1000 * step + 200 * i + 10
            if gpu:
                trace.run(name, start, start + 10, 150, args=operands)
            else:
                trace.op("aten::matmul", start, 160, args=operands)
                trace.op(name, start + 5, 150, args=operands)
    return trace.save(folder)


MM, CUSTOM = ("aten::mm", 100), ("flash_attn::fwd", 100)


@pytest.mark.parametrize("gpu", [True, False])
@pytest.mark.parametrize(
    ("base", "candidate", "status"),
    [
        ([MM, MM], [("aten::mm", 130), CUSTOM], 3),
        ([MM, CUSTOM], [MM, MM], 3),
        ([MM, MM], [MM, ("aten::mm", None)], 3),
        ([MM, MM], [MM, ("aten::_some_new_mm", 100)], 3),
        ([MM, CUSTOM], [MM, ("flash_attn::fwd", 900)], 3),
        ([MM, CUSTOM], [MM, CUSTOM, CUSTOM], 3),
        ([MM], [MM, MM, CUSTOM], 1),
        ([MM, CUSTOM], [MM, MM, CUSTOM], 1),
        ([MM, CUSTOM], [("aten::mm", 50), CUSTOM], 0),
        ([MM], [MM, ("aten::relu", 100)], 0),
    ],
)
def test_flops_gate_only_if_the_same_part_is_unknown(tmp_path, base, candidate, status, gpu):
    sides = model(tmp_path / "old", *base, gpu=gpu), model(tmp_path / "new", *candidate, gpu=gpu)
    result = report("diff", *sides, "--fail-on", "flops=1%", status=status)
    assert status != 3 or "incomplete_total" in result.codes


@pytest.mark.parametrize(
    ("name", "head"), [("xplainer.toml", ""), ("pyproject.toml", "[tool.xplainer]\n")]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_hold_until_the_command_line_says_otherwise(tmp_path, name, head, encoding):
    old, new = job(tmp_path / "old"), job(tmp_path / "new", width=1024)
    settings = f'{head}fail-on = {{ flops = "5%" }}\n'
    (tmp_path / name).write_text(settings, encoding=encoding, newline="\r\n")
    run("diff", old, new, status=1, cwd=tmp_path / "old")
    run("diff", old, new, "--fail-on", "flops=200%", cwd=tmp_path)


def test_a_benchmark_has_its_own_threshold(tmp_path):
    for name, noisy in ("old", 100), ("new", 110):
        rows = [f"{b},{t + i / 100}" for b, t in (("noisy", noisy), ("b", 50)) for i in range(5)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["name,time (ms)", *rows]))
    compare = "bench", "compare", "old.csv", "new.csv"
    (tmp_path / "xplainer.toml").write_text('fail-above = "6%"\n')
    run(*compare, status=1, cwd=tmp_path)
    (tmp_path / "xplainer.toml").write_text('fail-above = "6%"\n[thresholds]\nnoisy = "20%"\n')
    run(*compare, cwd=tmp_path)


@pytest.mark.parametrize(
    ("settings", "said"),
    [('fail-abve = "3%"', "fail-above"), ('strict = "yes"', "true or false"), ("a = ", "toml:1")],
)
def test_a_wrong_setting_is_an_error(tmp_path, settings, said):
    (tmp_path / "xplainer.toml").write_text(settings)
    path = job(tmp_path / "job")
    assert said in refusal("diff", path, path, cwd=tmp_path)
