"""Each command through each interface, in times `summary` through that interface.

No other benchmark reads these inputs, so that the code is not tuned to them.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import duckdb  # noqa: F401

import xplainer
from benchmarks import inputs, tiling
from benchmarks.bench_view import WHOLE_TIMELINE, first_reply, view
from benchmarks.timing import XPLAINER, at_most, medians_in_turns, time_once
from workloads.servers import free_port
from xplainer import _core

MOST_SUMMARIES = 3
LARGE_BYTES = 100e6
SOURCES = {
    "jax-gpu": "xplane/jax-nvidia-a10g-graph/host.xplane.pb",
    "tensorflow": "xplane/tf-8gpu-multiworker-2020/host.xplane.pb",
    "torch-memory": "kineto/a100-flops-memory-2024/batch256/trace.json.gz",
    "torch-stacks": "kineto/bert-stack-2025/h100/trace.json.gz",
}
ANALYSES = [command.name for command in _core.analyses()]
# These write out each event, so their time follows their output. They are shown, and not judged.
WRITERS = ("export --as perfetto", "export --as chrome", "events --list --format json", "merge")
COMMAND_LINES = (
    *ANALYSES, "ops --by source", "ops --by scope", "steps --by op", "diff", "report",
    "trim --min-duration 100us", "export --as pprof", "export --as folded", *WRITERS,
)  # fmt: skip

Works = Mapping[str, Callable[[], object]]


def profiles() -> Iterator[tuple[str, Path]]:
    for name, place in SOURCES.items():
        source = inputs.CORPUS / place
        if not source.exists():
            print(f"no {name} input: it is {source}; set XPLAINER_CORPUS")
            continue
        yield f"small {name}", source
        if source.suffix == ".gz":
            yield f"large {name}", inputs.tiled_trace(name, source, LARGE_BYTES)
        else:
            tile = partial(tiling.tile, source, size_bytes=LARGE_BYTES)
            yield f"large {name}", inputs.kept(name, tile)


def command_line(profile: Path) -> Works:
    def run(words: str) -> object:
        name, *options = words.split()
        sides = [profile] * (2 if name == "diff" else 1)
        return time_once([XPLAINER, name, *sides, *options, "-o", os.devnull], statuses=(0, 1, 3))

    return {words: partial(run, words) for words in COMMAND_LINES}


def python(profile: Path) -> Works:
    def call(name: str) -> object:
        return getattr(xplainer.open(profile), name)().to_pandas()

    return {name: partial(call, name) for name in ANALYSES}


def sql(profile: Path) -> Works:
    def ask(query: str) -> object:
        return xplainer.open(profile).sql(query).to_pylist()

    queries = {name: f"FROM analysis.{name} LIMIT 20" for name in ANALYSES} | {
        "all events": "SELECT name, sum(self_ps) FROM events GROUP BY name",
        "all executions": "SELECT name, sum(self_ps) FROM executions GROUP BY name",
    }
    return {name: partial(ask, query) for name, query in queries.items()}


def viewer(profile: Path) -> Works:
    def load(target: str) -> object:
        port = free_port()
        return first_reply(view(profile, port), port, target)

    targets = {name: f"/api/analysis?command={name}" for name in ANALYSES}
    return {
        name: partial(load, to) for name, to in (targets | {"timeline": WHOLE_TIMELINE}).items()
    }


def compare(label: str, works: Works) -> None:
    seconds = dict(zip(works, medians_in_turns([*works.values()], 3), strict=True))
    summary_s = seconds.pop("summary")
    ratios = {name: each / summary_s for name, each in seconds.items()}
    written = [f"{name} {ratios.pop(name):.1f}" for name in WRITERS if name in ratios]
    worst = max(ratios.values())
    for name, ratio in ratios.items():
        if ratio == worst or ratio > MOST_SUMMARIES:
            at_most(f"{label} (summary {summary_s * 1e3:.0f} ms): {name}", ratio, MOST_SUMMARIES)
    if written:
        print(f"     {'; '.join(written)}")


def main() -> None:
    os.environ["XPLAINER_PYTHON"] = sys.executable
    for name, profile in profiles():
        for interface in (command_line, python, sql, viewer):
            compare(f"{name}, {interface.__name__.replace('_', ' ')}", interface(profile))
