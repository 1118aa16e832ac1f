"""The wheel of `make portable-wheel`, which runs these, on a real glibc 2.28."""

import re
import subprocess
import zipfile

import pytest
from command import ROOT, SAMPLE, text

CONDA = ROOT / "build" / "conda"
RELEASED = ROOT / "tests" / "released" / "361114e"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    (wheel,) = (ROOT / "build" / "portable" / "dist").glob("*.whl")
    assert int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) <= 28
    folder = tmp_path_factory.mktemp("unpacked")
    zipfile.ZipFile(wheel).extractall(folder)
    return folder


def on_old_glibc(folder, *command):
    """The sysroot's own loader finds no library of this machine's."""
    (libraries,) = CONDA.glob("*/sysroot/lib64")
    (loader,) = libraries.glob("ld-2.28.so")
    options = ["--inhibit-cache", "--library-path", libraries]
    return subprocess.check_output([loader, *options, *command], cwd=folder, env={}, text=True)


@pytest.mark.parametrize(
    "question",
    [
        ("summary", SAMPLE),
        ("summary", ROOT / "samples" / "late-rank"),
        # These go through protobuf's library, which is another version than Debian's.
        ("convert", RELEASED / "trimmed.xplane.pb", "--as", "pbtxt", "-o", "-"),
        ("bench", "history", RELEASED / "history"),
        ("replay", "show", RELEASED / "session.tfrecord"),
    ],
)
def test_the_command_answers_as_the_usual_build_does(package, question):
    command = package / "xplainer" / "bin" / "xplainer"
    assert on_old_glibc(package, command, *question) == text(*question, env={})


def test_python_imports_it(package):
    script = f"import xplainer; print(xplainer.open('{SAMPLE}').ops().to_pylist()[0]['name'])"
    assert on_old_glibc(package, CONDA / "bin" / "python", "-c", script) == "all-reduce.6\n"
