"""Profiles code in this process, with the profiler of the framework that it has imported."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

from xplainer._agent.block import Block
from xplainer._agent.waits import wait_for_jax, wait_for_tensorflow
from xplainer._donation import with_fresh_arguments
from xplainer._errors import UsageError, require
from xplainer._profile import Profile, open
from xplainer._results import Result
from xplainer._scratch import scratch_folder

Framework = Literal["jax", "tensorflow", "torch"]


def settle_jax(jax: Any) -> None:
    wait_for_jax()
    jax.block_until_ready(jax.live_arrays())  # Transfers are not programs.
    jax.effects_barrier()


@contextmanager
def profiling_jax(folder: Path, python: bool) -> Iterator[None]:
    jax = require("jax", "tracing")
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = int(python)
    # Work runs behind the code that launched it. The block's own, and no other, must be inside.
    settle_jax(jax)
    with jax.profiler.trace(folder, profiler_options=options):
        yield
        settle_jax(jax)


@contextmanager
def profiling_tensorflow(folder: Path, python: bool) -> Iterator[None]:
    tf = require("tensorflow", "tracing")
    options = tf.profiler.experimental.ProfilerOptions(python_tracer_level=int(python))
    wait_for_tensorflow()
    with tf.profiler.experimental.Profile(str(folder), options):
        yield
        wait_for_tensorflow()


def wait_for_torch(torch: Any) -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


@contextmanager
def profiling_torch(folder: Path, python: bool) -> Iterator[None]:
    torch = require("torch", "tracing")
    wait_for_torch(torch)
    with torch.profiler.profile(record_shapes=True, with_stack=python) as session:
        yield
        wait_for_torch(torch)
    folder.mkdir()
    from xplainer._agent.torch_profiler import as_frames

    session.export_chrome_trace(str(path := folder / "host.pt.trace.json"))
    path.write_bytes(as_frames(path.read_bytes()))


PROFILERS = {"jax": profiling_jax, "tensorflow": profiling_tensorflow, "torch": profiling_torch}


def frameworks_in_use() -> list[str]:
    imported = [name for name in PROFILERS if name in sys.modules]
    if not imported:
        raise UsageError(
            "import JAX, PyTorch or TensorFlow before tracing, or name one with framework="
        )
    # TensorFlow imports JAX where it can. Starting that JAX would take most of a GPU's memory.
    bridge = sys.modules.get("jax._src.xla_bridge")
    jax_is_dormant = not getattr(bridge, "backends_are_initialized", lambda: True)()
    awake = [name for name in imported if name != "jax" or not jax_is_dormant] or imported
    # A GPU takes one profiler at a time. Beside JAX, PyTorch mostly just loads data.
    if "torch" in awake and sys.modules["torch"].cuda.is_initialized():
        return ["torch"]
    return [name for name in awake if name != "torch" or "jax" not in awake]


def captured_in(folder: Path, block: Block | None) -> list[bytes]:
    files = [*folder.rglob("*.xplane.pb"), *folder.glob("*.pt.trace.json")]
    if block:
        for file in files:
            block.add_to(str(file))
    return [file.read_bytes() for file in files]


class Trace:
    """What `xplainer.trace` gives."""

    def __init__(self) -> None:
        self._profile: Profile | None = None
        #: The one whose profile it is, once the block has ended.
        self.framework: str | None = None

    @property
    def profile(self) -> Profile:
        if self._profile is None:
            raise UsageError(
                "the profile is ready once the `with` block has ended without an error"
            )
        return self._profile


@contextmanager
def trace(*, framework: Framework | None = None, python: bool = False) -> Iterator[Trace]:
    """Profiles a `with` block, and waits for the device work that it launched.

    The profile is kept in memory. `python` records Python calls too, which slows the block.
    """
    if framework is not None and framework not in PROFILERS:
        raise UsageError(f"framework takes one of {', '.join(PROFILERS)}, not {framework!r}")
    frameworks = [framework] if framework else frameworks_in_use()
    traced = Trace()
    with scratch_folder() as logs:
        block = None if python else Block(frameworks, str(logs))
        with ExitStack() as running:
            for name in frameworks:
                running.enter_context(PROFILERS[name](Path(logs, name), python))
            if block:
                running.callback(block.end)
                block.begin()
            yield traced
        profiles = {name: open(captured_in(Path(logs, name), block)) for name in frameworks}
    at_work = [name for name, each in profiles.items() if len(profiles) > 1 and has_ops(each)]
    kept = (at_work or frameworks)[0]
    traced._profile, traced.framework = profiles[kept], kept
    if framework is None and len(PROFILERS.keys() & sys.modules) > 1:
        said = f"several frameworks are imported; this profile is of {kept}, and framework= chooses"
        traced._profile._findings.append(("chosen_framework", 0, said))


def has_ops(profile: Profile) -> bool:
    return bool(profile.ops(by="module").to_pylist())


def median_busy_ps(profile: Profile) -> int | None:
    busy = [row["busy_ps"] for row in profile.steps().to_pylist() if row["busy_ps"]]
    return int(statistics.median(busy)) if busy else None


class Measurement(Result):
    """Table `calls`, with a row for each compiled program that the function ran.

    Eager PyTorch runs none, so it gets the tables of `summary`, with each call as a step.
    """

    def __init__(self, profile: Profile, repeats: int, marked: bool = False) -> None:
        super().__init__(profile._run("calls"), "calls")
        rows = self.to_pylist()
        total_ps = sum(row["median_ps"] * row["count"] for row in rows)
        #: The median device time of a call, summed over its programs. None if there were none.
        self.per_call_ps: int | None = total_ps // repeats if rows else None
        if marked:
            self.per_call_ps = median_busy_ps(profile)
        if marked and not rows:
            super().__init__(profile._run("summary"), "summary")
        #: For other questions about these calls.
        self.profile = profile


@contextmanager
def torch_step(number: int) -> Iterator[None]:
    torch = require("torch", "tracing")
    with torch.profiler.record_function(f"ProfilerStep#{number}"):
        yield
        wait_for_torch(torch)


def is_of_torch(*values: object) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and any(isinstance(each, (torch.nn.Module, torch.Tensor)) for each in values))


def measure(
    function: Callable[..., object],
    /,
    *arguments: object,
    repeats: int = 20,
    framework: Framework | None = None,
    **keywords: object,
) -> Measurement:
    """The device time per call of a compiled function, without dispatch and compilation.

    It is called once to compile, then `repeats` times. Arguments that it donates are copied
    for each call, so the caller's own stay usable.
    """
    if repeats < 1:
        raise UsageError(f"repeats takes 1 or more, not {repeats}")
    repeatable = with_fresh_arguments(function, arguments, keywords)

    def call() -> None:
        output = repeatable()
        if "jax" in sys.modules:
            sys.modules["jax"].block_until_ready(output)

    call()
    if framework is None and is_of_torch(function, *arguments, *keywords.values()):
        framework = "torch"
    # Eager PyTorch runs no program whose calls could be timed, so each call is marked as a step.
    marked = "torch" in ([framework] if framework else frameworks_in_use())
    with trace(framework=framework) as traced:
        for number in range(repeats):
            with torch_step(number) if marked else nullcontext():
                call()
    return Measurement(traced.profile, repeats, marked and traced.framework == "torch")
