"""`trace` and `measure`, with real JAX and TensorFlow in one process with the package."""

import subprocess
import sys
import textwrap

import pytest
from command import ROOT
from twins import JAX, TORCH

import xplainer


def python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True, timeout=300)


@pytest.mark.parametrize(
    ("order", "allocator"),
    [("xplainer tensorflow jax", ""), ("jax tensorflow xplainer", "libtcmalloc_minimal.so.4")],
)
def test_it_works_before_and_after_the_frameworks(order, allocator, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", allocator)
    script = ROOT / "tests" / "support" / "beside_frameworks.py"
    subprocess.run([sys.executable, script, *order.split()], check=True, timeout=300)


def test_it_imports_nothing_heavy_and_says_what_tracing_needs():
    said = python("""
import sys, xplainer
print({"duckdb", "fsspec", "jax", "numpy", "pandas", "pyarrow", "tensorflow"} & sys.modules.keys())
try:
    with xplainer.trace():
        pass
except xplainer.UsageError as error:
    print(error)
""")
    assert said.startswith("set()\nimport JAX, PyTorch or TensorFlow")


@pytest.fixture(scope="module")
def jax():
    import jax

    return jax


def test_a_trace_holds_the_blocks_work_and_no_other(jax):
    def before(x):
        return x @ x @ x

    def inside(x):
        with jax.named_scope("square"):
            return x @ x

    x = jax.numpy.ones((512, 512))
    before, inside = jax.jit(before), jax.jit(inside)
    jax.block_until_ready(inside(x))
    x = before(x)
    with xplainer.trace() as traced:
        for _ in range(5):
            x = inside(x)
        with pytest.raises(xplainer.UsageError, match="once the `with` block has ended"):
            traced.profile.ops()
    (calls,) = traced.profile.calls().to_pylist()
    assert (calls["name"], calls["count"]) == ("jit_inside", 5)
    assert traced.profile.ops(by="scope").to_pylist()[0]["name"] == "square"


def test_an_error_in_the_block_stops_the_profiler(jax):
    with pytest.raises(ZeroDivisionError), xplainer.trace():
        _ = 1 / 0
    with xplainer.trace(python=True) as traced:
        python("pass")
    assert traced.profile.events(match=r"^\$subprocess.py:\d+ check_output").to_pylist()


def test_measure_gives_device_time_per_call(jax):
    x = jax.numpy.ones((256, 256))
    square, grow = jax.jit(lambda y: y @ y), jax.jit(jax.numpy.exp)
    one = xplainer.measure(square, x, repeats=7)
    (row,) = one.to_pylist()
    assert (row["count"], row["median_ps"]) == (7, one.per_call_ps)
    events = one.profile.events(match="^(dot|ynn_fusion)").to_pylist()
    assert sum(each["count"] for each in events) == 7

    several = xplainer.measure(lambda y: grow(square(square(y))), x, repeats=3)
    medians = {row["count"]: row["median_ps"] for row in several.to_pylist()}
    assert several.per_call_ps == 2 * medians[6] + medians[3]

    nothing = xplainer.measure(lambda: None)
    assert nothing.per_call_ps is None
    assert "no_calls" in {finding.code for finding in nothing.findings}


def test_measure_takes_keywords_and_leaves_donated_arguments_usable(jax):
    def update(weights, batch, *, rate):
        return {"w": weights["w"] - rate * batch @ batch}

    weights, batch = {"w": jax.numpy.ones((128, 128))}, jax.numpy.ones((128, 128))
    jitted = jax.jit(update, donate_argnames="weights", static_argnames="rate")
    for function in (jitted, lambda **given: jitted(**given)):
        measured = xplainer.measure(function, weights=weights, batch=batch, rate=0.5, repeats=4)
        assert [(row["name"], row["count"]) for row in measured.to_pylist()] == [("jit_update", 4)]
        assert weights["w"].sum() == 128 * 128


def test_work_whose_result_is_dropped_is_recorded_on_every_device(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=2")
    said = python("""
import jax, xplainer

@jax.jit
def cube(x):
    return x @ x @ x

def drop(x):
    cube(x)

def calls(result):
    print([(row["name"], row["count"]) for row in result.to_pylist()])

both = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "rows"), jax.P("rows"))
for place in (*jax.devices(), both):
    x = jax.device_put(jax.numpy.ones((1024, 1024)), place)
    cube(x)
    with xplainer.trace() as traced:
        cube(x)
    calls(traced.profile.calls())
    print([row["name"] for row in traced.profile.ops(by="module").to_pylist()])
calls(xplainer.measure(drop, x, repeats=3))
""")
    once = ["[('jit_cube', 1)]", "['jit_cube']"]
    assert said.splitlines() == [*once * 3, "[('jit_cube', 3)]"]


NOTEBOOK = """
import sys, time, xplainer
{framework}

def load():
    time.sleep(0.02)

with xplainer.trace() as traced:
    for _ in range(8):
        load()
        step()
assert sys.gettrace() is None
summary = traced.profile.summary()
assert summary["advice"].to_pylist()[0]["name"].endswith(" load"), summary
"""
IN_PYTORCH = """
assert "Sequential/Linear_0" in {row["name"] for row in summary["scopes"].to_pylist()}
assert not hasattr(nn.Module.__call__, "__wrapped__")
measured = xplainer.measure(net, torch.ones(8, 16), repeats=6)
assert measured.per_call_ps > 0
assert "Sequential/Linear_" in repr(measured), measured
assert "load" in xplainer.measure(lambda: [load(), step()])["advice"].to_pylist()[0]["name"]

def collate(rows):
    load()

with xplainer.trace() as traced:
    for _ in torch.utils.data.DataLoader(range(8), collate_fn=collate):
        step()
(advice, *_) = traced.profile.summary()["advice"].to_pylist()
assert " load)" in advice["evidence"] and "`num_workers` is 0" in advice["action"], advice
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "more"), [(TORCH, IN_PYTORCH), (JAX + "    step()", "")], ids=["torch", "jax"]
)
def test_a_block_gets_the_names_that_run_gives(tmp_path, framework, more):
    path = tmp_path / "notebook.py"
    path.write_text(NOTEBOOK.format(framework=textwrap.dedent(framework)) + more)
    subprocess.run([sys.executable, path], check=True, timeout=300)
