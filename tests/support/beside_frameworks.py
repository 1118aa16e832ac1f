"""Imports the modules named, in that order, and has each of them work with protobuf."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

assert os.environ.get("LD_PRELOAD", "") in Path("/proc/self/maps").read_text()
for name in sys.argv[1:]:
    importlib.import_module(name)
xplainer, tf = sys.modules["xplainer"], sys.modules["tensorflow"]

LISTING = b"""
local_device { name: "/device:GPU:0" device_type: "GPU" memory_limit: 7
               locality { links { link { device_id: 1 type: "NV2" strength: 400 } } } }
local_device { name: "/device:GPU:1" device_type: "GPU" }
"""
with tempfile.TemporaryDirectory() as folder:
    for form in ("pb", "pbtxt", "json"):
        xplainer.topology(LISTING).export(path := Path(folder, f"devices.{form}"))
        assert xplainer.topology(path)["links"].to_pylist()[0]["strength"] == 400
results = b'{"entries": {"entry": [{"name": "step", "iters": "1", "wallTime": 2}]}}'
assert xplainer.benchmarks(results).to_pylist()[0]["name"] == "step"

square = tf.function(lambda x: tf.matmul(x, x))
x = square(tf.ones((64, 64)))
with xplainer.trace() as traced:
    for _ in range(3):
        square(x)
ops = traced.profile.ops(match="MatMul").to_pylist()
assert [row["count"] for row in ops] == [3], ops
assert not traced.profile.events(match="SyncDevice").to_pylist(), "waiting added an op"

if "jax" in sys.argv:
    jax = sys.modules["jax"]
    assert xplainer.measure(jax.jit(lambda y: y @ y), jax.numpy.ones((64, 64))).per_call_ps > 0
    # With both at work, the profile is that of the one that the block used.
    with xplainer.trace() as traced:
        square(x)
    ops = traced.profile.ops(match="MatMul")
    assert [row["count"] for row in ops.to_pylist()] == [1], ops
    assert "of tensorflow" in ops.findings[0].message
    compiled = tf.function(lambda x: tf.matmul(x, x), jit_compile=True)
    assert xplainer.measure(compiled, x, repeats=4).to_pylist()[0]["count"] == 4
