"""No command loses a file through its outputs."""

import gzip
import json
import os
import shutil
import subprocess
import zlib

import pytest
from bench_files import steady, write_csv
from command import BINARY, ROOT, refusal, report, run, text
from live import Fake, finish, recording
from profiles import Profile
from replay_logs import session_start, step, write_log

import xplainer

TOPOLOGY = ROOT / "fuzz" / "topology" / "smi.txt"
HISTORY = ROOT / "tests" / "released" / "361114e" / "history"
KINETO = {"schemaVersion": 1, "deviceProperties": [], "traceEvents": [{"ph": "X", "name": "mm"}]}


def host(name, kernels=3):
    profile = Profile(name)
    for i in range(kernels):
        profile.step(i, 100 * i, 100)
        profile.gpu().kernel("gemm", 100 * i + 10, 50)
    return profile


@pytest.fixture
def job(tmp_path, monkeypatch):
    """The working folder holds run/a.xplane.pb, run/b.xplane.pb and some other records."""
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        host(name).save(tmp_path / "run", f"{name}.xplane.pb")
    host("c").save(tmp_path / "other")
    shutil.copy(TOPOLOGY, "topo.txt")
    shutil.copytree(HISTORY, "history")
    (tmp_path / "results").mkdir()
    write_csv(tmp_path / "results" / "r.csv", {"prefill": steady(2)})
    write_log(tmp_path / "log.tfrecord", [*session_start(), step()])
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused_with_no_loss(folder, output, *arguments, **options):
    before = contents(folder)
    said = refusal(*arguments, "-o", output, **options)
    assert str(output) in said
    assert contents(folder) == before
    return said


MEMBER = "history/" + min(os.listdir(HISTORY))


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("steps run", "run/b.xplane.pb"),
        ("steps run --host a", "run/b.xplane.pb"),
        ("merge run --host a", "run/b.xplane.pb"),
        ("trim run", "run/../run/b.xplane.pb"),
        ("export run --as chrome", "run/b.xplane.pb"),
        ("report run", "run/b.xplane.pb"),
        ("diff --base other --candidate run", "run/b.xplane.pb"),
        ("diff --base run/a.xplane.pb --candidate other", "run/a.xplane.pb"),
        ("diff run run --base-topology topo.txt --candidate-topology topo.txt", "topo.txt"),
        ("collectives run --topology topo.txt", "topo.txt"),
        ("topo export topo.txt --as dot", "topo.txt"),
        ("bench show results", "results/r.csv"),
        ("bench add new results --commit c", "results/r.csv"),
        ("bench history history", MEMBER),
        ("bench compare history results --base-commit latest", MEMBER),
        ("replay show log.tfrecord", "log.tfrecord"),
        ("sql run FROM/**/events", "run/b.xplane.pb"),
        ("sql run FROM'results/*.csv'", "results/r.csv"),
        ("fleet run", "run/b.xplane.pb"),
        ("steps file://HERE/run", "run/b.xplane.pb"),
        ("topo show file://HERE/topo.txt", "topo.txt"),
    ],
)
def test_not_even_force_replaces_an_input(job, command, output):
    words = [word.replace("HERE", str(job)) for word in command.split()]
    assert "input too" in refused_with_no_loss(job, output, *words, "--force")


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_an_input_or_a_capture_is_that_file(job, link):
    link(job / "run" / "b.xplane.pb", "steps.txt")
    assert "input too" in refused_with_no_loss(job, "steps.txt", "steps", "run", "--force")
    assert "captured profile" in refused_with_no_loss(job, "steps.txt", "steps", "other")


@pytest.mark.parametrize("command", ["topo show -", "topo show /dev/stdin", "sql - FROM/**/events"])
def test_a_redirected_input_is_an_input(job, command):
    with open("topo.txt") as stdin:
        assert "input too" in refused_with_no_loss(job, "topo.txt", *command.split(), stdin=stdin)


def records(folder):
    profile = (folder / "other" / "host.xplane.pb").read_bytes()
    log = (folder / "log.tfrecord").read_bytes()
    trace = json.dumps(KINETO, indent=2).encode()
    return {
        "renamed": profile,
        "cut": profile[:40],
        "gzipped": gzip.compress(profile),
        "zstd": subprocess.check_output(["zstd", "-c"], input=profile),
        "damaged.xplane.pb": b"\0\0\0" + profile,
        "rank0.json": trace,
        "rank0.json.gz": gzip.compress(trace),
        "utf-16.json": trace.decode().encode("utf-16"),
        "utf-16-be.json.gz": gzip.compress(("\ufeff" + trace.decode()).encode("utf-16-be")),
        "long-head.json": json.dumps({"notes": "x" * 500_000} | KINETO).encode(),
        "unknown-field-first": b"\x78\x01" + profile,
        "only-an-error": b"\x12\x0ecapture failed",
        "log": log,
        "log.z": zlib.compress(log),
        MEMBER: (folder / MEMBER).read_bytes(),
    }


def test_no_record_is_replaced_without_force(job):
    for name, content in records(job).items():
        (job / name).write_bytes(content)
        assert "--force" in refused_with_no_loss(job, name, "ops", "run")
        assert "--force" in refused_with_no_loss(job, name, "merge", "run")
        run("ops", "run", "-o", name, "--force")
        assert "gemm" in (job / name).read_text()


@pytest.mark.parametrize(
    "command",
    [
        "merge run/b.xplane.pb",
        "trim run",
        "convert run/b.xplane.pb",
        "export run --as pprof",
        "report run",
        "topo export topo.txt --as pb",
        "bench run -n 2",
        "sql run FROM/**/events",
        "fleet run",
    ],
)
def test_no_command_replaces_a_capture_without_force(job, command):
    output = job / "other" / "host.xplane.pb"
    words = [*command.split(), "-o", output]
    last = ["--", "true"] if "bench" in command else []
    before = contents(job)
    assert f"{output}: this is a captured profile" in refusal(*words, *last)
    assert contents(job) == before
    run(*words, "--force", *last)
    assert output.read_bytes() != before[output]


def test_a_command_replaces_its_own_earlier_output(job):
    for source in ("run", "other"):
        run("merge", source, "-o", "all.xplane.pb")
        run("trim", source, "--step", 1, "-o", "small.xplane.pb.gz")
        run("export", source, "--as", "chrome", "-o", "trace.json")
        run("convert", min((job / source).iterdir()), "-o", "copy.xplane.pb")
        run("steps", source, "--format", "json", "-o", "run/steps.json")
    for name in ("all.xplane.pb", "small.xplane.pb.gz", "copy.xplane.pb"):
        assert [row["host"] for row in report("info", name)["hosts"]] == ["c"]
    # It is no other command's, and no longer its own once a capture was copied over it.
    refused_with_no_loss(job, "all.xplane.pb", "steps", "run")
    shutil.copyfile("run/a.xplane.pb", "all.xplane.pb")
    refused_with_no_loss(job, "all.xplane.pb", "merge", "run")


@pytest.mark.parametrize("command", ["merge run", "trim run/b.xplane.pb"])
def test_an_output_in_the_runs_folder_is_not_one_more_host(job, command):
    ops = report("ops", "run")["ops"]
    for _ in range(2):
        run(*command.split(), "-o", "run/made.xplane.pb")
        assert report("ops", "run")["ops"] == ops
    assert "made.xplane.pb" in report("ops", "run").message("derived_profile")
    for name in "ab":
        os.remove(f"run/{name}.xplane.pb")
    assert report("ops", "run")["ops"] == report("ops", "run/made.xplane.pb")["ops"]


def test_a_rerun_works_where_the_note_is_lost(job):
    run("merge", "run", "-o", "first.xplane.pb")
    shutil.copyfile("first.xplane.pb", "all.xplane.pb")
    run("merge", "run", "-o", "all.xplane.pb")
    with open("all.xplane.pb", "ab") as longer:
        longer.write(b"\x22\x01z")
    refused_with_no_loss(job, "all.xplane.pb", "merge", "run")


@pytest.mark.parametrize("form", ["perfetto", "pprof", "folded", "pgle"])
def test_an_export_is_no_capture(job, form):
    run("export", ROOT / "samples" / "jax-cpu-train.xplane.pb", "--as", form, "-o", "out")
    run("ops", "run", "-o", "out")


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/stderr", "/dev/fd/1", "job.log", "link"])
@pytest.mark.parametrize("command", ["ops run", "export run --as folded", "sql run FROM/**/events"])
def test_a_log_that_a_stream_appends_to_survives(job, command, path):
    os.symlink("/dev/stdout", "link")
    with open("job.log", "w") as log:
        print("before", file=log, flush=True)
        subprocess.run([BINARY, *command.split(), "-o", path], stdout=log, stderr=log, check=True)
        print("after", file=log)
    lines = (job / "job.log").read_text().splitlines()
    assert (lines[0], lines[-1]) == ("before", "after")
    assert any("gemm" in line for line in lines)


def test_pipes_devices_and_links_are_written_through(job):
    assert run("merge", "run", "-o", "/dev/stdout").stdout == run("merge", "run", "-o", "-").stdout
    run("ops", "run", "-o", "/dev/null")
    os.mkfifo("pipe")
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE, text=True) as reader:
        run("ops", "run", "-o", "pipe")
        assert reader.stdout.read() == text("ops", "run")
    os.symlink("results/new.txt", "latest.txt")
    run("ops", "run", "-o", "latest.txt")
    assert (job / "results" / "new.txt").read_text() == text("ops", "run")


@pytest.mark.parametrize("command", ["ops run", "merge run", "export run --as parquet"])
def test_a_read_only_file_stays(job, command):
    (job / "kept.parquet").write_text("kept")
    (job / "kept.parquet").chmod(0o444)
    assert "read-only" in refused_with_no_loss(job, "kept.parquet", *command.split(), "--force")


def test_python_keeps_the_same_rules(job):
    profile = xplainer.open("run")
    (job / "tables").mkdir()
    shutil.copy("other/host.xplane.pb", "tables/stats.parquet")
    before = contents(job)
    for refused, reason in [
        (lambda: profile.save("run/b.xplane.pb", force=True), "input too"),
        (lambda: profile.export("run/b.xplane.pb", "folded", force=True, host="a"), "input too"),
        (lambda: profile.save("other/host.xplane.pb"), "captured profile"),
        (lambda: profile.export("tables", "parquet"), "captured profile"),
        (lambda: xplainer.topology("topo.txt").export("log.tfrecord", "pb"), "replay log"),
    ]:
        with pytest.raises(xplainer.UsageError, match=reason):
            refused()
    assert contents(job) == before
    profile.save("other/host.xplane.pb", force=True)
    assert xplainer.open("other").hosts == ["a", "b"]


def test_a_replays_files_keep_the_same_rules(job):
    before = contents(job)
    with Fake() as master:
        replay = ["replay", "run", "log.tfrecord", "--target", master.address]
        assert "captured profile" in refusal(*replay, "--profile", "run/a.xplane.pb")
        assert "history" in refusal(*replay, "--bench", MEMBER)
        assert "two outputs" in refusal(*replay, "--bench", "times.pb", "-o", "./times.pb")
        assert master.calls == []
    assert contents(job) == before


def test_a_recorder_takes_only_an_empty_file_and_has_it_to_itself(job):
    with Fake() as master:
        record = ["replay", "record", "--target", master.address]
        for name in ("log.tfrecord", "topo.txt"):
            assert "not empty" in refused_with_no_loss(job, name, *record)
        (job / "new.tfrecord").touch()
        os.link("new.tfrecord", "alias")
        with recording(master.address, "new.tfrecord") as proxy:
            for command in (record, [*record, "--force"], ["ops", "run", "--force"]):
                assert "a recorder is writing" in refused_with_no_loss(job, "alias", *command)
            finish(proxy)
        command = [BINARY, *record, "-o", "log.tfrecord", "--force"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as forced:
            assert forced.stdout.readline().startswith(b"grpc://127.0.0.1:")
            forced.terminate()
    assert (job / "log.tfrecord").read_bytes() == b""
