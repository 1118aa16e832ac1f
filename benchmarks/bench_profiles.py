"""Profile commands beside a bare pass and xprof-rs, on one and two threads, at any size."""

import gzip
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import xplainer
from benchmarks import inputs, tiling
from benchmarks.peers import released, time_peer
from benchmarks.timing import (
    ROOT,
    WORK,
    XPLAINER,
    Command,
    Timing,
    at_least,
    at_most,
    medians_in_turns,
    time_in_turns,
    time_once,
    yardstick,
)

# Each command's counterpart, and how many times as fast as xprof-rs's it should be.
COUNTERPARTS = {
    "events": ("aggregate_xplane_events", 2.5),
    "ops": ("get_hlo_stats", 4),
    "summary": ("get_overview", 4),
    "steps": ("get_overview", 6),
}
NAMES_YARDSTICK = "886a1cc"


def median_of(runs: list[Timing]) -> Timing:
    seconds = statistics.median(run.seconds for run in runs)
    return Timing(seconds, max(run.peak_bytes for run in runs), b"")


def beside_peer(command: str, profile: Path, repeats: int) -> tuple[Timing, Timing | None]:
    """Ours and theirs take turns, until theirs has had no answer or ten seconds in all."""
    ours: list[Timing] = []
    theirs: list[Timing] = []
    for _ in range(repeats):
        ours.append(time_once([XPLAINER, command, profile]))
        asks = len(theirs) + 1 == len(ours) and sum(run.seconds for run in theirs) < 10
        if asks and (run := time_peer("xprof-rs", COUNTERPARTS[command][0], profile)):
            theirs.append(run)
    return median_of(ours), median_of(theirs) if theirs else None


def bare_pass(profile: Path) -> Command:
    """The least that reading every event takes. Its source is kept beside the corpus."""
    return [yardstick(inputs.CORPUS.parent / "tools" / "floor.cc"), profile, "2"]


def check_memory(label: str, timing: Timing, most_mb: int = 100) -> None:
    at_most(f"{label} peak MB", timing.peak_bytes / 1e6, most_mb)


def beside_the_pass(profile: Path, most_passes: float) -> None:
    names = ("events", "ops", "summary", "steps")
    whole: Command = [XPLAINER, "summary", profile]
    plain: list[Command] = [[XPLAINER, name, profile] for name in names]
    floor, *ours, some_steps, report, whatif = time_in_turns(
        [
            bare_pass(profile),
            *plain,
            [*whole, "--step", "3:5"],
            [XPLAINER, "report", profile, "-o", WORK / "report.html"],
            [XPLAINER, "whatif", profile],
        ],
        5,
    )
    print(f"     the bare pass: {floor.seconds:.3f} s")
    for name, timing in zip(names, ours, strict=True):
        at_most(f"{name} ({timing}), in bare passes", timing.seconds / floor.seconds, most_passes)
    summary = ours[names.index("summary")]
    check_memory("summary", summary, 80)
    # GNU time's own note is a page.
    at_most("summary spills, MB", summary.written_bytes // 10**5 / 10, 0)
    at_most("summary --step 3:5, in times summary", some_steps.seconds / summary.seconds, 1)
    at_most("report, in times summary", report.seconds / summary.seconds, 2)
    at_most("whatif, in times summary", whatif.seconds / summary.seconds, 3)


def second_analyses(profile: Path) -> None:
    """In Python. The viewer shares its open profile in the same way."""
    names = ("summary", "steps", "ops", "devices", "summary")
    rounds = []
    for _ in range(5):
        opened = xplainer.open(profile)
        instants = [time.perf_counter()]
        for name in names:
            getattr(opened, name)()
            instants.append(time.perf_counter())
        rounds.append([end - start for start, end in pairwise(instants)])
    first, *later = map(statistics.median, zip(*rounds, strict=True))
    for name, seconds in zip(names[1:], later, strict=True):
        at_most(f"{name} after summary, as a share of it", seconds / first, 0.1)


def compressed(profile: Path) -> None:
    inflate = yardstick(Path(__file__).with_name("inflate_floor.cc"), "-lisal")
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        packed = Path(folder) / "host.xplane.pb.gz"
        with profile.open("rb") as plain, gzip.open(packed, "wb", compresslevel=1) as out:
            shutil.copyfileobj(plain, out)
        commands: list[Command] = [[XPLAINER, "summary", path] for path in (packed, profile)]
        both, reading, inflating = time_in_turns([*commands, [inflate, packed]], 5)
    ratio = both.seconds / (inflating.seconds + reading.seconds)
    at_most(f"summary of gzip ({both}), over ISA-L and the plain file", ratio, 1.3)


def compare(shape: str, profile: Path) -> None:
    print(f"\n{shape}: {profile.stat().st_size / 1e6:.0f} MB")
    beside_the_pass(profile, 3 if shape == "hlo" else 1.5)
    second_analyses(profile)
    compressed(profile)
    for command, (_, target) in COUNTERPARTS.items():
        ours, theirs = beside_peer(command, profile, 5)
        print(f"     {command}: {ours}; xprof-rs: {theirs or 'no answer'}")
        if theirs:
            at_least(f"{command}, times as fast as xprof-rs", theirs.seconds / ours.seconds, target)
        if command != "summary":
            check_memory(command, ours)
    for command in ("events", "ops", "summary"):
        one, two = time_in_turns([[XPLAINER, command, profile, "--threads", n] for n in "12"], 5)
        at_least(f"{command}, two threads over one", one.seconds / two.seconds, 1.7)


def spawn(command: list[str]) -> None:
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    os.waitpid(os.posix_spawn(command[0], command, {}, file_actions=quiet), 0)


def small_profile() -> None:
    ours, theirs = beside_peer("summary", inputs.SMALL, 51)
    print(f"\n1 MB: summary {ours.seconds * 1e3:.1f} ms")
    if theirs:
        at_least("summary, times as fast as xprof-rs", theirs.seconds / ours.seconds, 1.5)
    # With no parent to measure memory, whose own start would flatter the ratio.
    commands: list[list[str]] = [["/bin/true"], [str(XPLAINER), "--version"]]
    nothing, version = medians_in_turns([partial(spawn, each) for each in commands], 201)
    at_most(f"--version ({version * 1e3:.1f} ms), in times /bin/true", version / nothing, 3)


def huge_profile(profile: Path) -> None:
    huge = inputs.huge_profile(profile)
    growth = huge.stat().st_size / profile.stat().st_size
    print(f"\n{huge.name}: {huge.stat().st_size / 1e9:.1f} GB")
    for command in ("events", "ops", "summary"):
        small, large = time_in_turns([[XPLAINER, command, path] for path in (profile, huge)], 1)
        print(f"     {command}: {large}")
        at_most(
            f"{command}, time per byte over that at 200 MB",
            large.seconds / small.seconds / growth,
            1.25,
        )
        check_memory(command, large, 250 if command == "summary" else 100)


def many_names() -> None:
    profile = inputs.many_names_profile()
    print(f"\n2 million names: {profile.stat().st_size / 1e6:.0f} MB")
    with copies_of(profile, 1) as other:
        summary, earlier, diff = time_in_turns(
            [
                [XPLAINER, "summary", profile],
                [released(NAMES_YARDSTICK), "summary", profile],
                [XPLAINER, "diff", profile, other, "--by", "op"],
            ],
            1,
        )
    label = f"summary, times as fast as {NAMES_YARDSTICK} ({earlier})"
    at_least(label, earlier.seconds / summary.seconds, 5)
    check_memory(f"summary ({summary.seconds:.1f} s)", summary, 400)
    check_memory(f"diff --by op ({diff.seconds:.1f} s)", diff, 1000)
    at_most("diff --by op, in times summary", diff.seconds / summary.seconds, 3)


@contextmanager
def copies_of(profile: Path, hosts: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        for host in range(hosts):
            (Path(folder) / f"host{host}.xplane.pb").hardlink_to(profile)
        yield Path(folder)


def many_hosts(profile: Path) -> None:
    print(f"\n64 hosts, each {profile.name}")
    with copies_of(profile, 64) as folder:
        for command in ("summary", "collectives"):
            timing = time_once([XPLAINER, command, folder])
            check_memory(f"{command} ({timing.seconds:.1f} s)", timing, 250)


def serial_share(label: str, path: Path) -> None:
    """Two cores are too few to infer it, so serial_share.cc times the serial work itself."""
    build = ROOT / "build"
    subprocess.run(["ninja", "--quiet", "-C", build, "serial_share"], check=True)
    runs = []
    for _ in range(3):
        command: Command = [build / "serial_share", "summary", path]
        said = subprocess.run(command, capture_output=True, check=True).stderr
        serial_s, whole_s = map(float, said.split()[-2:])
        runs.append((serial_s / whole_s, serial_s))
    share, serial_s = statistics.median_low(runs)
    at_most(f"serial share of summary on {label} ({serial_s:.2f} s), %", 100 * share, 3)


def serial_shares(profile: Path) -> None:
    print(f"\nEvery core, on copies of {profile.name}")
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        tiling.repeat_lines(profile, longer := Path(folder) / "host.xplane.pb", 5)
        serial_share("1 GB", longer)
    with copies_of(profile, 16) as hosts:
        serial_share("16 hosts", hosts)


def main() -> None:
    profiles = inputs.large_profiles() | {"hlo": inputs.many_instructions_profile()}
    for shape, profile in profiles.items():
        compare(shape, profile)
    small_profile()
    many_names()
    first = next(iter(profiles.values()))
    huge_profile(first)
    many_hosts(profiles["cpu"])
    serial_shares(first)
