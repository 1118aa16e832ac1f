"""The Python package, timed after its imports, and the cost of `fleet` for each host."""

import os
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb  # noqa: F401
import jax
import pandas

import xplainer
from benchmarks.inputs import SMALL, large_profiles
from benchmarks.timing import (
    WORK,
    XPLAINER,
    at_least,
    at_most,
    seconds_of,
    time_in_turns,
    time_once,
)

GROUP_BY = "SELECT plane, name, count(*), sum(duration_ps), sum(self_ps) FROM events GROUP BY ALL"


def frame_by_jax(profile: Path) -> int:
    rows = [
        (plane.name, line.name, event.name, event.start_ns, event.duration_ns)
        for plane in jax.profiler.ProfileData.from_file(str(profile)).planes
        for line in plane.lines
        for event in line.events
    ]
    return len(pandas.DataFrame(rows))


def frame(profile: Path) -> int:
    return len(xplainer.open(profile).all_events().to_pandas())


def group_by(profile: Path) -> object:
    return xplainer.open(profile).sql(GROUP_BY).to_pylist()


def compare_with_peers(shape: str, profile: Path) -> None:
    turns = [
        (
            seconds_of(partial(frame, profile)),
            seconds_of(partial(group_by, profile)),
            time_once([XPLAINER, "events", profile]).seconds,
        )
        for _ in range(5)
    ]
    ours, sql, events = map(statistics.median, zip(*turns, strict=True))
    loop = seconds_of(partial(frame_by_jax, profile))
    at_least(f"{shape}: data frame {ours:.2f} s, ProfileData {loop:.1f} s", loop / ours, 20)
    at_most(f"{shape}: group-by {sql:.2f} s, events {events:.2f} s", sql / events, 4)


def time_fleet(shape: str, profile: Path, few: int, many: int) -> None:
    """The difference between two sizes leaves the start-up out."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        hosts = [Path(folder, f"{number}.xplane.pb") for number in range(many)]
        hosts[0].write_bytes(profile.read_bytes())
        for host in hosts[1:]:
            os.link(hosts[0], host)
        command: list[str | Path] = [XPLAINER, "fleet"]
        small, large = time_in_turns([[*command, *hosts[:few]], [*command, *hosts]], repeats=1)
    each = (large.seconds - small.seconds) / (many - few)
    print(f"     fleet of {shape}: {each * 1000:.1f} ms a host; {many} hosts take {large}")


def main() -> None:
    os.environ["XPLAINER_PYTHON"] = sys.executable
    profiles = large_profiles()
    time_fleet("1 MB", SMALL, 64, 4096)
    for shape, profile in profiles.items():
        time_fleet(shape, profile, 8, 64)
    for shape, profile in profiles.items():
        compare_with_peers(shape, profile)
