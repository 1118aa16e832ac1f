"""--scheduler, on a real Dask cluster."""

import gzip
import os
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from command import SAMPLE, refusal, report, run
from dask_cluster import DieMidway, local_cluster
from distributed import Client
from job_files import write_host, write_rank

import xplainer
from workloads.servers import held_port


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


def write_job(folder, ranks, slow):
    for rank in range(ranks):
        name = f"rank{rank}.pt.trace.json" + ".gz" * (rank % 2)
        write_rank(folder / name, rank, world=ranks, us=900 if rank == slow else 500)
    return folder


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    write_job(folder / "even", 8, None)
    write_job(folder / "slow", 8, 5)
    (folder / "xla").mkdir()
    for host in "ab":
        write_host(folder / "xla" / f"{host}.xplane.pb", host, gpus=2)
    run("merge", folder / "slow", "-o", folder / "merged.xplane.pb")
    return folder


def on(cluster):
    return "--scheduler", cluster.scheduler_address


@pytest.mark.parametrize(
    "line",
    [
        "summary slow",
        "summary slow --step 2:4 --format json",
        "summary merged.xplane.pb --from 1ms --to 5ms --format json",
        "summary xla --device GPU:1 --format json",
        f"summary {SAMPLE} --format json",
        "steps slow --by op --format csv",
        "collectives slow --format json",
        "whatif slow --no-stragglers --format json",
        "diff even slow --by op --format json",
        f"diff {SAMPLE} {SAMPLE} --calls . --format json",
    ],
    ids=lambda line: line.replace(str(SAMPLE), "sample"),
)
def test_the_answer_is_the_local_one_to_the_byte(cluster, jobs, line):
    here = run(*line.split(), cwd=jobs)
    there = run(*line.split(), *on(cluster), cwd=jobs)
    assert len(here.stdout) > 100
    assert (there.stdout, there.stderr) == (here.stdout, here.stderr)


@pytest.mark.slow
def test_1024_ranks_give_the_local_answer_though_a_worker_dies(tmp_path):
    job = write_job(tmp_path / "job", 1024, 700)
    here = run("summary", job, "--format", "json").stdout
    with local_cluster(tmp_path) as own, Client(own) as client:
        # By then it holds files that it has opened, and answers that nobody has fetched.
        client.register_plugin(DieMidway(tombstone := tmp_path / "tombstone", 1400))
        there = run("summary", job, "--format", "json", *on(own)).stdout
    assert tombstone.exists()
    assert there == here
    assert len(report("devices", job)["devices"]) == 1024


def test_python_takes_a_scheduler_too(cluster, jobs, tmp_path):
    def tables(result):
        return {name: result[name].to_pylist() for name in result.tables}, result.findings

    there = {"scheduler": cluster.scheduler_address}
    for source in (jobs / "slow", (jobs / "xla").as_uri(), jobs / "merged.xplane.pb"):
        for ask in (xplainer.Profile.summary, xplainer.Profile.whatif):
            assert tables(ask(xplainer.open(source), **there)) == tables(ask(xplainer.open(source)))
    sides = xplainer.open(jobs / "even"), jobs / "slow"
    assert tables(xplainer.diff(*sides, **there)) == tables(xplainer.diff(*sides))
    with pytest.raises(xplainer.UsageError, match="bytes"):
        xplainer.open(SAMPLE.read_bytes()).steps(**there)
    opened = xplainer.open(write_host(tmp_path / "a.xplane.pb", "a"))
    write_host(tmp_path / "b.xplane.pb", "b").rename(tmp_path / "a.xplane.pb")
    with pytest.raises(xplainer.InputError, match="open it again"):
        opened.summary(**there)


def test_a_gate_has_the_local_exit_status(cluster, jobs):
    gate = "diff", SAMPLE, SAMPLE, "--fail-above", "0.001%"
    assert run(*gate, *on(cluster), status=3).stdout == run(*gate, status=3).stdout


def test_a_damaged_rank_is_refused_in_the_local_words(cluster, tmp_path):
    write_job(tmp_path / "job", 4, None)
    damaged = tmp_path / "job" / "rank1.pt.trace.json.gz"
    damaged.write_bytes(gzip.compress(gzip.decompress(damaged.read_bytes())[:-300]))
    said = refusal("summary", "job", cwd=tmp_path)
    assert "rank1.pt.trace.json.gz" in said
    assert refusal("summary", "job", *on(cluster), cwd=tmp_path) == said


@pytest.mark.parametrize(
    "arguments",
    [
        [""],
        ["absent"],
        ["slow/rank0.pt.trace.json/"],
        ["slow", "--names-from", "absent"],
        ["slow", "--names-from", ""],
        ["slow", "--names-from", "even"],
    ],
    ids=" ".join,
)
def test_a_wrong_path_is_refused_in_the_local_words(cluster, jobs, arguments):
    here = refusal("steps", *arguments, cwd=jobs)
    assert refusal("steps", *arguments, *on(cluster), cwd=jobs) == here


def test_workers_name_a_url_and_keep_no_download(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    job = write_job(tmp_path / "job", 80, 5)
    url = job.as_uri()
    with local_cluster(tmp_path) as own, Client(own) as client:
        here = run("steps", url).stdout
        client.run(resource.setrlimit, resource.RLIMIT_NOFILE, (48, 48))
        assert run("steps", url, *on(own)).stdout == here
        damaged = job / "rank0.pt.trace.json"
        damaged.write_bytes(damaged.read_bytes()[:-300])
        assert f"{url}/{damaged.name}: truncated" in refusal("steps", url, *on(own))
        assert not list((tmp_path / "cache").glob(f"xplainer/held/**/{damaged.name}"))


@pytest.mark.parametrize("given", [["-"], ["/dev/stdin"], [SAMPLE, "--names-from", "-"]], ids=str)
def test_standard_input_is_refused_since_workers_cannot_read_it(cluster, given):
    with SAMPLE.open("rb") as file:
        assert "pipe" in refusal("summary", *given, *on(cluster), stdin=file)


@pytest.mark.parametrize("listens", [False, True])
def test_a_scheduler_that_is_not_there_is_named(listens):
    patience = {**os.environ, "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1] if listens else held_port()}"
        said = refusal("steps", SAMPLE, "--scheduler", address, env=patience)
    assert f"{address}: no Dask scheduler" in said


def test_a_scheduler_that_goes_away_is_told_in_one_line(tmp_path):
    with local_cluster(tmp_path, workers=0) as own, ThreadPoolExecutor() as pool:
        said = pool.submit(refusal, "steps", SAMPLE, *on(own))
        while not own.scheduler.tasks and not said.done():
            time.sleep(0.01)
        own.close()
        assert "the scheduler went away" in said.result()
