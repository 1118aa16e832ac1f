"""Ten times the input along each axis, for each command."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.made_up import Size, write
from benchmarks.timing import WORK, XPLAINER, Command, at_most, time_once

WIDEST_RATIO = 13  # Sorting takes a little more than ten times as long.
COMMANDS = (
    "summary", "steps", "ops", "idle", "calls", "collectives", "whatif", "roofline", "events",
    "report", "export --as perfetto", "diff", "diff --by op", "diff --calls .",
)  # fmt: skip


# The smaller input, and the fields that grow.
AXES = {
    "events": (Size(kernels=10_000), ["kernels"]),
    "steps, each with its own annotation": (Size(steps=2000), ["steps"]),
    "names": (Size(steps=4, kernels=10_000, names=10_000), ["kernels", "names"]),
    "programs": (Size(steps=4, kernels=2000, programs=2000), ["kernels", "programs"]),
    "overlapping kernels": (
        Size(kernels=1000, names=1000, streams=1000),
        ["kernels", "names", "streams"],
    ),
    "overlapping runs of one program": (Size(kernels=1000, streams=1000), ["kernels", "streams"]),
    "threads": (Size(threads=1000), ["threads"]),
    "devices": (Size(devices=100), ["devices"]),
    "hosts and files": (Size(hosts=100), ["hosts"]),
}


def command_on(words: str, folder: Path) -> Command:
    name, *options = words.split()
    inputs = [folder, folder.with_suffix(".again")] if name == "diff" else [folder]
    return [XPLAINER, name, *inputs, *options, "-o", folder.parent / "out", "--force"]


def main() -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    for axis, (small, growing) in AXES.items():
        large = replace(small, **{name: 10 * getattr(small, name) for name in growing})
        times, peaks = {}, {}
        with tempfile.TemporaryDirectory(dir=WORK) as work:
            folders = [Path(work, "small"), Path(work, "large")]
            for folder, size in zip(folders, (small, large), strict=True):
                write(folder, size)
                write(folder.with_suffix(".again"), size)
            for words in COMMANDS:
                less, more = (time_once(command_on(words, each)) for each in folders)
                times[f"{words} ({more})"] = more.seconds / less.seconds
                peaks[f"{words} ({more})"] = more.peak_bytes / less.peak_bytes
        for measure, ratios in ("time", times), ("memory", peaks):
            worst = max(ratios.values())
            for label, ratio in ratios.items():
                if ratio == worst or ratio > WIDEST_RATIO:
                    at_most(f"{axis}: {measure} of {label}", ratio, WIDEST_RATIO)
