"""A profile that is replaced or cut while it is open gives its old answers, or a clear error."""

import gzip
import json
import os
import resource
import shutil
import subprocess
import sys

import pytest
from command import BINARY, report, run
from profiles import Profile
from viewer import rows, viewing

import xplainer


def kernels(folder, name, count):
    profile = Profile()
    for i in range(count):
        profile.gpu().kernel(name, 10 * i, 5)
    return profile.save(folder)


@pytest.fixture
def files(tmp_path):
    return kernels(tmp_path / "run", "old", 5000), kernels(tmp_path / "next", "new", 7)


def counts(table):
    return [(row["name"], row["count"]) for row in table]


def overwrite(path, other):
    shutil.copyfile(other, path)


def cut(path, _):
    os.truncate(path, 0)


def same_size(path, _):
    with open(path, "r+b") as file:
        content = file.read().replace(b"old", b"odd")
        file.seek(0)
        file.write(content)


@pytest.mark.parametrize(
    "change", [lambda path, other: other.replace(path), lambda p, _: p.unlink()]
)
def test_a_replaced_file_keeps_its_answers(files, change):
    path, other = files
    profile = xplainer.open(path.parent)
    with viewing(path.parent) as viewer:
        assert (profile.changed_on_disk, viewer.ask("changed")) == (False, {"changed": False})
        change(path, other)
        assert counts(profile.ops().to_pylist()) == [("old", 5000)]
        assert counts(rows(viewer.ask("analysis", command="ops"), "ops")) == [("old", 5000)]
        assert viewer.ask("event", row=0, index=4999)["name"] == "old"
        assert (profile.changed_on_disk, viewer.ask("changed")) == (True, {"changed": True})


@pytest.mark.parametrize("change", [overwrite, cut, same_size])
def test_a_file_that_is_written_to_gives_an_error(files, change):
    path, other = files
    profile = xplainer.open(path)
    streamed = profile.all_events()
    with viewing(path) as viewer:
        assert viewer.ask("frame")["names"] == ["old"]
        change(path, other)
        for question in (profile.ops, profile.info, streamed.to_pylist):
            with pytest.raises(xplainer.InputError, match="changed while it was open"):
                question()
        for route in ("frame", "event?row=0&index=0", "search?find=o", "analysis?command=ops"):
            status, body = viewer.get(f"/api/{route}")
            assert status == 422
            assert f"{path}: the file changed" in json.loads(body)["error"]


def test_the_viewer_reloads(files):
    path, other = files
    with viewing(path) as viewer:
        viewer.ask("analysis", command="ops")
        cut(path, other)
        assert viewer.get("/api/reload")[0] == 422
        overwrite(path, other)
        assert viewer.ask("reload") == viewer.ask("session")
        assert counts(rows(viewer.ask("analysis", command="ops"), "ops")) == [("new", 7)]
        assert viewer.ask("frame")["names"] == ["new"]
        assert viewer.ask("changed") == {"changed": False}


def test_a_compressed_file_is_unpacked_once(files):
    path, other = files
    path.write_bytes(gzip.compress(path.read_bytes()))
    profile = xplainer.open(path)
    overwrite(path, other)
    assert counts(profile.ops().to_pylist()) == [("old", 5000)]


def test_a_file_that_is_cut_in_the_middle_of_a_command(tmp_path):
    path = kernels(tmp_path, "old", 200_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BINARY, "export", path, "--as", "chrome", "-o", "-"], **pipes) as export:
        export.stdout.read(1)
        os.truncate(path, 0)
        _, errors = export.communicate()
    assert export.returncode == 2
    assert b"changed while it was" in errors


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_hosts_are_not_limited_by_open_files(tmp_path, pack):
    content = pack(kernels(tmp_path, "k", 2).read_bytes())
    (run_folder := tmp_path / "run").mkdir()
    for number in range(1200):
        (run_folder / f"w{number}.xplane.pb").write_bytes(content)
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))}
    assert counts(report("ops", run_folder, **few)["ops"]) == [("k", 2400)]
    with viewing(run_folder, **few) as viewer:
        assert len(viewer.ask("layout")["tracks"]) == 1200
    if pack is bytes:
        run("report", run_folder, "-o", tmp_path / "report.html", **few)
        code = f"import xplainer; xplainer.open('{run_folder}').devices()"
        subprocess.run([sys.executable, "-c", code], check=True, **few)
