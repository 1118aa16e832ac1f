"""However a command ends, it leaves no temporary or half-written file."""

import os
import resource
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from command import BINARY, SAMPLE

ENDS = [signal.SIGSEGV, signal.SIGKILL, signal.SIGHUP, signal.SIGTERM]


def end_midway(folder, arguments, has_begun, end):
    """Gives what is left in the folder, which is the temp folder too."""
    with subprocess.Popen(
        [BINARY, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)},
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    ) as process:
        deadline = time.monotonic() + 60
        while not has_begun(process):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.01)
        process.send_signal(end)
        process.stderr.read()
    assert process.returncode == -end
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("end", ENDS)
def test_an_output_stays_as_it_was(tmp_path, end):
    def has_draft_and_spool(process):
        with suppress(FileNotFoundError):
            files = [os.readlink(each) for each in Path(f"/proc/{process.pid}/fd").iterdir()]
            return sum(file.startswith(str(tmp_path)) for file in files) >= 2

    (tmp_path / "ops.txt").write_text("old")
    left = end_midway(tmp_path, ["ops", "-", "-o", "ops.txt"], has_draft_and_spool, end)
    assert left == {"ops.txt": "old"}


@pytest.mark.parametrize("end", ENDS)
def test_pythons_copy_of_a_pipe_goes(tmp_path, end):
    arguments = ["sql", "-", "FROM events"]
    assert end_midway(tmp_path, arguments, lambda _: any(tmp_path.glob("*/stdin")), end) == {}


def test_a_benchmarks_folder_goes(tmp_path):
    # The benchmark ends by itself once its parent has.
    waiting = 'touch "$TEST_REPORT_FILE_PREFIX"; while kill -0 $PPID; do sleep 0.05; done'
    arguments = ["bench", "run", "--", "sh", "-c", waiting]
    assert end_midway(tmp_path, arguments, lambda _: any(tmp_path.glob("*/*")), ENDS[1]) == {}


def test_parquet_leaves_no_drafts(tmp_path):
    arguments = ["export", SAMPLE, "--as", "parquet", "-o", "tables"]
    left = end_midway(tmp_path, arguments, lambda _: any(tmp_path.glob(".x*/*")), ENDS[1])
    assert set(left) <= {"tables"}
