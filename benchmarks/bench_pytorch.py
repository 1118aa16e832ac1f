"""`summary` of a PyTorch trace, beside one bare pass of simdjson and beside HTA."""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.inputs import CORPUS, SIZE_BYTES, tiled_trace
from benchmarks.timing import (
    WORK,
    XPLAINER,
    Timing,
    at_least,
    at_most,
    time_in_turns,
    time_once,
    yardstick,
)

SOURCE = CORPUS / "kineto" / "v100-epoch-ns-2024" / "trace.json.gz"
HTA_PACKAGES = ("HolisticTraceAnalysis==0.5.0", "pandas<3")
HTA_SUMMARY = """
import sys
from hta.trace_analysis import TraceAnalysis
TraceAnalysis(trace_files={0: sys.argv[1]}).get_temporal_breakdown(visualize=False)
"""


def time_hta(trace: Path) -> Timing:
    environment = WORK / "hta"
    if not any(environment.glob("lib/*/site-packages/hta")):
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin" / "pip", "install", "-q", *HTA_PACKAGES], check=True)
    return time_once([environment / "bin" / "python", "-c", HTA_SUMMARY, trace])


def check_memory(label: str, timing: Timing, trace: Path) -> None:
    at_most(f"{label} peak MB", timing.peak_bytes / 1e6, round(100 + trace.stat().st_size / 4e6))


def gzipped_ranks(count: int = 16, json_bytes: float = 490e6) -> None:
    text = tiled_trace("torch-rank", SOURCE, json_bytes / count).read_bytes()
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        for rank in range(count):
            place = b'{"distributedInfo": {"rank": %d, "world_size": %d},' % (rank, count)
            own = text.replace(b'"distributedInfo"', b'"unused"').replace(b"{", place, 1)
            Path(folder, f"rank{rank}.pt.trace.json.gz").write_bytes(gzip.compress(own, 6))
        one, two = time_in_turns([[XPLAINER, "summary", folder, "--threads", n] for n in "12"], 5)
    print(f"\n{count} gzipped ranks, {count * len(text) / 1e6:.0f} MB of JSON: summary {two}")
    at_least("two threads over one", one.seconds / two.seconds, 1.85)
    # The converted profiles are written there, and are far smaller than their text.
    at_most(
        "written to the temp folder, over the JSON", two.written_bytes / count / len(text), 0.25
    )


def main() -> None:
    if not SOURCE.exists():
        print(f"no input: it is tiled from {SOURCE}; set XPLAINER_CORPUS")
        return
    WORK.mkdir(parents=True, exist_ok=True)
    trace = tiled_trace("torch", SOURCE, SIZE_BYTES)
    subprocess.run(["gzip", "--keep", "--force", trace], check=True)
    floor, plain, packed, listing = time_in_turns(
        [
            [yardstick(Path(__file__).with_name("json_floor.cc"), "-lsimdjson"), trace],
            [XPLAINER, "summary", trace],
            [XPLAINER, "summary", f"{trace}.gz"],
            [XPLAINER, "events", trace, "--list", "--format", "csv", "-o", "/dev/null"],
        ]
    )
    pass_s = float(floor.output.split()[0])
    print(f"{trace.stat().st_size / 1e6:.0f} MB: a pass of simdjson takes {pass_s:.3f} s")
    at_most(f"summary ({plain}), in passes", plain.seconds / pass_s, 3)
    at_most(f"summary of gzip ({packed}), in passes", packed.seconds / pass_s, 5)
    at_most(f"events --list as CSV ({listing}), in summaries", listing.seconds / plain.seconds, 2.5)
    check_memory("summary", plain, trace)
    check_memory("summary of gzip", packed, trace)
    hta = time_hta(trace)
    print(f"     HTA: {hta}")
    at_least("summary, times as fast as HTA", hta.seconds / plain.seconds, 35)

    gzipped_ranks()

    huge = tiled_trace("torch-huge", SOURCE, 25 * SIZE_BYTES)
    (large,) = time_in_turns([[XPLAINER, "summary", huge]], 1)
    growth = huge.stat().st_size / trace.stat().st_size
    print(f"\n{huge.stat().st_size / 1e9:.1f} GB: summary {large}")
    at_most("time per byte over that at 200 MB", large.seconds / plain.seconds / growth, 1.25)
    check_memory("summary", large, huge)
