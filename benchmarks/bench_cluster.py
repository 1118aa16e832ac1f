"""--scheduler: what a host sends, what merging it takes, and a whole run on a local cluster."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from distributed import LocalCluster

from benchmarks.inputs import CORPUS
from benchmarks.timing import WORK, XPLAINER, Command, at_most, medians_in_turns, time_in_turns
from xplainer import _core

COMMANDS = ("summary", "steps", "collectives", "whatif", "diff")
MAKE_JOB = CORPUS.parent / "tools" / "make_job.py"
REAL_JOBS = ("kineto/v100-dlrm-8rank-2023", "kineto/mi300-ddp-resnet", "xplane/tpu-inference-4dev")
LARGEST_JOB = 16_384


class Recorder:
    """Stands in for the workers. Asked again, it has their answers at once."""

    def __init__(self) -> None:
        self.answers: dict[tuple[bytes, bytes], bytes] = {}

    def __call__(self, orders: Sequence[tuple[bytes, bytes]]) -> Iterator[bytes]:
        for name, question in orders:
            if (name, question) not in self.answers:
                file = _core.WorkersFile(_core.Input(name), None, False, 2, [])
                self.answers[name, question] = file.fulfil(question)
            yield self.answers[name, question]


def sides_of(command: str, job: Path) -> list[Path]:
    return [job] * (2 if command == "diff" else 1)


def cost_of_a_host(command: str, job: Path) -> tuple[float, float]:
    """Its answers' bytes, and the seconds that the merging machine spends on it."""
    recorder = Recorder()
    files = [_core.Input(os.fsencode(side)) for side in sides_of(command, job)]
    merge = partial(_core.run, command, files, [(b"scheduler", b"none")], [], [], recorder)
    merge()
    (seconds,) = medians_in_turns([merge], 3)
    hosts = len({name for name, _ in recorder.answers})
    return sum(map(len, recorder.answers.values())) / hosts, seconds / hosts


def made_up_job(folder: Path, ranks: int) -> Path:
    job = folder / str(ranks)
    subprocess.run([sys.executable, MAKE_JOB, job, f"ranks={ranks}", "tp=8", "slow=5"], check=True)
    return job


def show(label: str, size_bytes: float, seconds: float) -> None:
    whole = f"{size_bytes * LARGEST_JOB / 1e9:.2f} GB and {seconds * LARGEST_JOB:.1f} s"
    each = f"{size_bytes / 1e3:.0f} KB and {seconds * 1e3:.2f} ms"
    print(f"     {label}: {each} a host, so {whole} for {LARGEST_JOB:,}")


def main() -> None:
    if not MAKE_JOB.exists():
        print(f"no input: {MAKE_JOB} makes it; set XPLAINER_CORPUS")
        return
    os.environ["XPLAINER_PYTHON"] = sys.executable
    for job in REAL_JOBS:
        show(f"summary of {job}", *cost_of_a_host("summary", CORPUS / job))
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        few, many = (made_up_job(Path(folder), ranks) for ranks in (128, 1024))
        for command in COMMANDS:
            less, more = (cost_of_a_host(command, job) for job in (few, many))
            show(f"{command} of 1,024 ranks", *more)
            at_most(f"{command}: a host's bytes, over those among 128", more[0] / less[0], 1.5)
            at_most(f"{command}: its merge, over that among 128", more[1] / less[1], 1.5)
        with LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            local_directory=folder,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster:
            whole: Command = [XPLAINER, "summary", many]
            here, there = time_in_turns(
                [whole, [*whole, "--scheduler", cluster.scheduler_address]], 1
            )
        print(f"     summary of 1,024 ranks: {here}; on two local workers: {there}")
