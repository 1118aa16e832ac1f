"""Which files are one job, and which are other runs."""

import gzip
import os
import shutil

import pytest
from command import ROOT, refusal, report, run, text
from job_files import HOUR, write_host, write_rank
from viewer import rows, viewing

import xplainer

GATE = ("--fail-above", "3%")
RELEASED = ROOT / "tests" / "released" / "886a1cc"


def files(folder, *options):
    """Those that are read."""
    hosts = report("info", folder, *options)["hosts"]
    return [os.path.relpath(row["file"], folder) for row in hosts]


def runs_of(folder):
    [verdict] = report("diff", folder, folder)["verdict"]
    return verdict["base_runs"]


@pytest.mark.parametrize("apart", [0, 4, 40, None])
@pytest.mark.parametrize(
    "layout",
    [
        "rank{0}/box_9{0}.1700000000000.pt.trace.json",
        "node{0}/worker/trace.json.gz",
        "plugins/profile/2026_01_01_00_00_0{0}/rank{0}.pt.trace.json",
        "{0}/plugins/profile/2026_01_01_0{0}_00_00/rank{0}.pt.trace.json",
    ],
)
def test_ranks_are_one_job_in_any_layout(tmp_path, layout, apart):
    for rank in range(2):
        write_rank(tmp_path / layout.format(rank), rank, at=apart and apart * rank)
    assert files(tmp_path) == [layout.format(rank) for rank in range(2)]
    assert not report("check", tmp_path).codes & {"newest_run", "missing_ranks", "stale_ranks"}
    assert runs_of(tmp_path) == 1


def test_every_face_reads_the_same_job(tmp_path):
    for side, us in (("base", 500), ("new", 490)):
        for rank in range(2):
            write_rank(tmp_path / side / f"of{rank}" / "trace.json", rank, us=us)
            write_rank(tmp_path / f"flat-{side}" / f"{rank}.json", rank, us=us)
    base, new = tmp_path / "base", tmp_path / "new"
    flat = report("diff", tmp_path / "flat-base", tmp_path / "flat-new")["verdict"]
    assert report("diff", base, new)["verdict"] == flat == xplainer.diff(base, new).to_pylist()
    for pattern in ("*", "*/*"):
        sides = ("--base", *base.glob(pattern), "--candidate", *new.glob(pattern))
        assert report("diff", *sides)["verdict"] == flat
    for number, inputs in enumerate(([base], [*base.glob("*")], [*base.glob("*/*")])):
        run("bench", "add", tmp_path / f"history{number}", *inputs, "--commit", "a")
    assert len({text("bench", "show", each) for each in tmp_path.glob("history*")}) == 1
    assert xplainer.open(base).hosts == ["rank0", "rank1"]
    assert len(report("fleet", base, "--processes", 1)["hosts"]) == 2
    assert report("merge", base, "-o", tmp_path / "all.xplane.pb")["written"][0]["hosts"] == 2


@pytest.mark.parametrize("apart", [0, 3, HOUR, None])
@pytest.mark.parametrize("layout", ["{run}/{rank}.json", "{run}/of{rank}/trace.json"])
def test_repeats_stay_apart_even_if_they_ran_at_once(tmp_path, layout, apart):
    for number in range(3):
        for rank in range(2):
            path = tmp_path / layout.format(run=number, rank=rank)
            write_rank(path, rank, at=apart and apart * number, us=500 + number)
    assert files(tmp_path) == [layout.format(run=2, rank=rank) for rank in range(2)]
    assert runs_of(tmp_path) == 3


def test_repeats_within_the_folders_of_ranks(tmp_path):
    for number in range(3):
        for rank in range(2):
            write_rank(tmp_path / f"of{rank}/{number}/trace.json", rank, at=10 * number + rank)
    assert files(tmp_path) == ["of0/2/trace.json", "of1/2/trace.json"]
    assert files(tmp_path, "--run", "of1/0") == ["of0/0/trace.json", "of1/0/trace.json"]
    assert runs_of(tmp_path) == 3


def test_cycles_match_though_clocks_are_further_apart_than_they(tmp_path):
    for cycle in range(3):
        for rank in range(2):
            write_rank(tmp_path / f"{rank}-{cycle}.json", rank, at=cycle + 2.5 * rank)
    assert files(tmp_path) == ["0-2.json", "1-2.json"]


@pytest.mark.parametrize("machine", [{}, {"host_name": "a"}])
@pytest.mark.parametrize("apart", [5, 600])
def test_cycles_are_paired_by_overlap(tmp_path, machine, apart):
    for rank, cycle in ((1, 0), (0, 1), (1, 1), (0, 2)):
        write_rank(tmp_path / f"{rank}-{cycle}.json", rank, at=apart * cycle, **machine)
    assert files(tmp_path) == ["0-2.json"]
    checked = report("check", tmp_path)
    assert "newest of 3" in checked.message("newest_run")
    assert checked.codes & {"missing_ranks", "stale_ranks"} == {"missing_ranks"}
    assert files(tmp_path, "--run", "0-1") == ["0-1.json", "1-1.json"]


def test_step_numbers_pair_cycles_that_skew_makes_overlap(tmp_path):
    for cycle in range(3):
        for rank in range(2):
            path = tmp_path / f"{rank}-{cycle}.json"
            write_rank(path, rank, at=cycle + 2 * rank, first_step=10 * cycle)
    assert files(tmp_path) == ["0-2.json", "1-2.json"]


def test_a_rank_that_missed_a_cycle_lends_no_older_one(tmp_path):
    for rank, cycle in ((0, 0), (1, 0), (0, 1)):
        write_rank(tmp_path / f"{rank}-{cycle}.json", rank, at=cycle + rank / 10)
    assert files(tmp_path) == ["0-1.json"]
    assert files(tmp_path, "--run", "0-0") == ["0-0.json", "1-0.json"]


def test_ranks_of_other_jobs_are_not_joined(tmp_path):
    write_rank(tmp_path / "sizes/a/trace.json", 0)
    write_rank(tmp_path / "sizes/b/trace.json", 1, world=4)
    write_rank(tmp_path / "payloads/a/trace.json", 0, at=None)
    write_rank(tmp_path / "payloads/b/trace.json", 1, at=None, elements=7)
    assert len(files(tmp_path / "sizes")) == len(files(tmp_path / "payloads")) == 1


@pytest.mark.parametrize(
    ("layout", "padding"), [("{}.json", 0), ("of{}/trace.json", 0), ("{}.json.gz", 300_000)]
)
def test_a_stale_rank_is_left_out(tmp_path, layout, padding):
    # The files' own times say the opposite.
    for rank in range(4):
        at = 0 if rank == 3 else HOUR
        write_rank(tmp_path / layout.format(rank), rank, world=4, at=at, padding=padding)
    assert files(tmp_path) == [layout.format(rank) for rank in range(3)]
    checked = report("check", tmp_path)
    assert layout.format(3) in checked.message("stale_ranks")
    assert "rank3" in checked.message("missing_ranks")
    assert runs_of(tmp_path) == 1


@pytest.mark.parametrize(("machines", "ranks"), [("aa", 1), ("ab", 2)])
def test_ranks_of_one_machine_have_no_skew(tmp_path, machines, ranks):
    for rank, machine in enumerate(machines):
        write_rank(tmp_path / f"{rank}.json", rank, at=40 * rank, host_name=machine)
    assert len(files(tmp_path)) == ranks


@pytest.mark.parametrize(
    ("machines", "early", "suffix", "more"),
    [
        ("aaaa", 0.1, "", {}),
        ("aabb", 2, "", {}),
        ("aaaa", 10, ".gz", {"padding": 300_000}),
        ("abcd", 2, "", {"first_step": 50}),
    ],
)
def test_a_rank_of_a_run_just_before_is_stale(tmp_path, machines, early, suffix, more):
    for rank, machine in enumerate(machines):
        own = {"at": 0, **more} if rank == 3 else {"at": early}
        write_rank(tmp_path / f"{rank}.json{suffix}", rank, world=4, host_name=machine, **own)
    assert len(files(tmp_path)) == 3
    assert "stale_ranks" in report("diff", tmp_path, tmp_path, *GATE, status=3).codes


def test_ranks_without_collectives_need_not_overlap(tmp_path):
    for rank in range(2):
        write_rank(tmp_path / f"{rank}.json", rank, at=3 * rank, host_name="a", elements=0)
    assert len(files(tmp_path)) == 2


def test_repeats_that_each_lost_a_rank_make_no_run(tmp_path):
    for number, rank in ((1, 0), (1, 1), (2, 1), (3, 0)):
        write_rank(tmp_path / f"{number}/{rank}.json", rank, at=5 * number, host_name="a")
    assert files(tmp_path) == ["3/0.json"]
    report("diff", tmp_path, tmp_path, *GATE, status=3)


@pytest.mark.parametrize(
    ("starts", "code"),
    [
        ((0, 0, 3, 3), None),
        ((0, 3, 3, 3), "doubtful_ranks"),
        ((50, 0, 0, 0), "doubtful_ranks"),
        ((0, 0, 30, 30), "doubtful_ranks"),
        ((0, 0, 70, 70), "stale_ranks"),
    ],
)
def test_a_wrong_clock_passes_a_gate_once_the_files_are_named(tmp_path, starts, code):
    paths = [
        write_rank(
            tmp_path / f"of{rank // 2}/{rank}.json", rank, world=4, at=at, host_name=f"n{at}"
        )
        for rank, at in enumerate(starts)
    ]
    found = report("diff", tmp_path, tmp_path, *GATE, status=3 if code else 0)
    assert found.codes & {"doubtful_ranks", "stale_ranks"} == {code} - {None}
    [verdict] = report("diff", "--base", *paths, "--candidate", *paths, *GATE)["verdict"]
    assert verdict["base_runs"] == 1


def test_naming_ranks_that_took_turns_on_one_machine_passes_no_gate(tmp_path):
    paths = [write_rank(tmp_path / f"{n}.json", n, at=9 * n, host_name="a") for n in range(2)]
    sides = ("--base", *paths, "--candidate", *paths)
    assert "doubtful_ranks" in report("diff", *sides, *GATE, status=3).codes


def test_files_may_be_named_without_a_folder(tmp_path):
    names = [write_rank(tmp_path / f"{n}.json", None, at=n).name for n in range(2)]
    found = report("diff", "--base", *names, "--candidate", *names, cwd=tmp_path)
    assert found["verdict"][0]["base_runs"] == 2


def test_bench_shows_named_ranks_as_one_run(tmp_path):
    paths = [write_rank(tmp_path / f"{rank}.json", rank) for rank in range(2)]
    assert (
        report("bench", "show", *paths)["benchmarks"]
        == report("bench", "show", tmp_path)["benchmarks"]
    )


@pytest.mark.parametrize("layout", ["lora_rank{}.json", "worker{}.json", "rank{}/trace.json"])
@pytest.mark.parametrize(("apart", "elements", "hosts"), [(4, 0, 1), (0, 0, 3), (2, 8, 3)])
def test_a_number_in_a_name_is_a_rank_only_with_evidence(tmp_path, layout, apart, elements, hosts):
    paths = [
        write_rank(tmp_path / layout.format(n), None, at=apart * n, elements=elements, us=500 + n)
        for n in range(3)
    ]
    assert len(files(tmp_path)) == hosts
    assert "stale_ranks" not in report("check", tmp_path).codes
    [verdict] = report("diff", "--base", *paths, "--candidate", *paths)["verdict"]
    assert verdict["base_runs"] == 3 // hosts


@pytest.mark.parametrize("content", ["", '{"schemaVersion": 1, "devicePro'])
@pytest.mark.parametrize(
    ("whole", "failed", "status"),
    [
        ("1/t.json", "2/t.json", 2),
        ("run1.json", "run2.json", 2),
        ("t.json", "rank1.json", 2),
        ("a/t.json", "b/t.json.tmp", 2),
        ("t.json", "t.json.tmp", 3),
        ("h.1700000000000.pt.trace.json", "h.1700000400000.pt.trace.json.tmp", 3),
        ("1/t.json", "2/stderr.log", 3),
        ("h.1700000400000.pt.trace.json", "h.1700000000000.pt.trace.json.tmp", 0),
        ("t.json", "metrics.json", 0),
        ("t.json", "metrics.json.tmp", 0),
        ("1/t.json", "1/rank0_metrics.json", 0),
        ("1/t.json", "logs/stderr.log", 0),
        ("node0/t.json", "node1/stderr.log", 0),
    ],
)
def test_a_failed_capture_passes_no_gate(tmp_path, whole, failed, status, content):
    base = write_rank(tmp_path / whole, None)
    os.utime(base, (0, 0))
    (tmp_path / failed).parent.mkdir(exist_ok=True)
    (tmp_path / failed).write_text(content)
    os.utime(tmp_path / failed, (2**31 - 1, 2**31 - 1))
    run("diff", base, tmp_path, *GATE, status=status)


def test_an_empty_rank_is_unreadable_and_not_missing(tmp_path):
    write_rank(tmp_path / "rank0.json", 0)
    (tmp_path / "rank1.json").touch()
    assert "rank1.json" in refusal("check", tmp_path)


def test_a_copy_of_a_run_is_no_repeat(tmp_path):
    for rank in range(2):
        write_rank(tmp_path / f"1/{rank}.json", rank)
    shutil.copytree(tmp_path / "1", tmp_path / "latest")
    assert runs_of(tmp_path) == 1
    paths = [*tmp_path.glob("*/*")]
    assert report("diff", tmp_path, "--candidate", *paths)["verdict"][0]["candidate_runs"] == 1


@pytest.mark.parametrize(("rank", "world", "setting"), [(0, 8, "world_size"), (1, 2, "ranks")])
def test_other_parts_of_jobs_are_unlike(tmp_path, rank, world, setting):
    sides = write_rank(tmp_path / "a.json", 0), write_rank(tmp_path / "b.json", rank, world=world)
    assert setting in report("diff", *sides).message("unlike_runs")


def test_a_merge_of_some_ranks_says_so(tmp_path):
    for rank in range(2):
        write_rank(tmp_path / f"logs/{rank}.json", rank, world=3)
    run("merge", tmp_path / "logs", "-o", tmp_path / "all.xplane.pb")
    assert "rank2" in report("check", tmp_path / "all.xplane.pb").message("missing_ranks")


def test_some_of_a_jobs_ranks_get_a_warning_and_advice(tmp_path):
    paths = [write_rank(tmp_path / f"of{rank}/trace.json", rank, world=3) for rank in range(3)]
    assert "missing_ranks" not in report("check", *(path.parent for path in paths)).codes
    paths.pop().unlink()
    [finding] = [f for f in report("check", tmp_path).findings if f["code"] == "missing_ranks"]
    assert (finding["severity"], "2 of the job's 3" in finding["message"]) == ("warning", True)
    assert "Nothing is missing" not in text("check", tmp_path)
    assert report("summary", tmp_path)["advice"] == report("summary", *paths)["advice"] != []


@pytest.mark.parametrize(
    ("hosts", "at", "op", "together"),
    [
        ("ab", 0.5, "fusion.1", True),
        ("ab", 4, "fusion.1", True),
        ("ab", 30, "all-reduce.1", True),
        ("ab", None, "all-reduce.1", True),
        ("aa", 0.5, "all-reduce.1", True),
        ("ab", 30, "fusion.1", False),
        ("ab", None, "fusion.1", False),
        ("ab", HOUR, "all-reduce.1", False),
        ("aa", 0.5, "fusion.1", False),
        ("aa", 3, "all-reduce.1", False),
    ],
)
def test_xspaces_in_several_folders(tmp_path, hosts, at, op, together):
    for i, host in enumerate(hosts):
        path = tmp_path / f"{i}/plugins/profile/2026_01_01_00_00_0{i}/{host}.xplane.pb"
        write_host(path, host, at=at and at * i, op=op)
    assert len(files(tmp_path)) == 1 + together


def test_jobs_that_share_a_machine_stay_apart(tmp_path):
    for job in range(2):
        write_host(tmp_path / f"{job}/a.xplane.pb", "a", at=job / 2, op="all-reduce.1", gpus=2)
    assert files(tmp_path) == ["1/a.xplane.pb"]


def test_a_stale_host_is_left_out(tmp_path):
    for host, at in (("a", HOUR), ("b", HOUR + 20), ("c", 0)):
        write_host(tmp_path / f"{host}.xplane.pb", host, at=at)
    assert files(tmp_path) == ["a.xplane.pb", "b.xplane.pb"]
    assert "c.xplane.pb" in report("check", tmp_path).message("stale_ranks")


@pytest.mark.parametrize("newer", ["new.json", "old.trace.json"])
@pytest.mark.parametrize("rank", [None, 0])
def test_a_converted_file_hides_no_other_trace(tmp_path, newer, rank):
    base, logs = write_rank(tmp_path / "base.json", rank), tmp_path / "logs"
    run("convert", write_rank(logs / "old.trace.json", rank), "-o", logs / "old.xplane.pb")
    assert files(logs) == ["old.xplane.pb"]
    write_rank(logs / newer, rank, at=HOUR, us=750)
    os.utime(logs / newer, (0, 0))
    assert files(logs) == [newer]
    report("diff", base, logs, *GATE, status=1)


def test_a_converted_file_stands_in_for_its_own_rank(tmp_path):
    paths = [write_rank(tmp_path / f"{rank}.json.gz", rank) for rank in range(2)]
    run("convert", paths[1], "-o", tmp_path / "x.xplane.pb")
    assert files(tmp_path) == ["0.json.gz", "x.xplane.pb"]
    assert len(report("info", *tmp_path.iterdir())["hosts"]) == 2
    paths[1].unlink()
    assert files(tmp_path) == ["0.json.gz", "x.xplane.pb"]


@pytest.mark.parametrize("output", ["all.xplane.pb", "out/all.xplane.pb.gz"])
@pytest.mark.parametrize("command", ["merge", "trim --host rank1", "trim --step 2:3"])
def test_a_merge_or_trim_is_passed_over_even_in_a_copy(tmp_path, command, output):
    logs, copy = tmp_path / "logs", tmp_path / "copy"
    for rank in range(2):
        write_rank(logs / f"{rank}.json", rank)
    (logs / "out").mkdir()
    run(*command.split(), logs, "-o", logs / output)
    shutil.copytree(logs, copy, copy_function=shutil.copyfile)
    assert files(copy) == ["0.json", "1.json"]
    assert output in report("check", copy).message("derived_profile")
    assert runs_of(copy) == 1
    for rank in range(2):
        (copy / f"{rank}.json").unlink()
    assert set(files(copy)) == {output}


def test_exports_and_copies_are_passed_over(tmp_path):
    write_host(tmp_path / "a.xplane.pb", "a")
    run("convert", tmp_path / "a.xplane.pb", "-o", tmp_path / "copy.xplane.pb")
    run("export", tmp_path, "--as", "chrome", "-o", tmp_path / "trace.json")
    assert files(tmp_path) == ["a.xplane.pb"]


def test_an_export_of_ranks_is_passed_over(tmp_path):
    for rank in range(2):
        write_rank(tmp_path / f"{rank}.json", rank)
    for _ in range(2):
        run("export", tmp_path, "--as", "chrome", "-o", tmp_path / "trace.json")
    assert files(tmp_path) == ["0.json", "1.json"]


def test_long_compressed_xspaces_in_the_folders_of_their_hosts(tmp_path):
    for host, at in (("a", HOUR), ("b", HOUR), ("c", 0)):
        path = write_host(tmp_path / host / f"{host}.xplane.pb", host, at=at, padding=300_000)
        path.with_suffix(".pb.gz").write_bytes(gzip.compress(path.read_bytes(), 0))
        path.unlink()
    assert files(tmp_path) == ["a/a.xplane.pb.gz", "b/b.xplane.pb.gz"]


def test_files_of_an_earlier_release_hide_nothing(tmp_path):
    for name in ("ranks.xplane.pb", "converted.xplane.pb"):
        shutil.copyfile(RELEASED / name, tmp_path / name)
        assert files(tmp_path)
    for rank in range(2):
        write_rank(tmp_path / f"{rank}.json", rank, at=1000 * 24 * HOUR)
    assert files(tmp_path) == ["0.json", "1.json"]


@pytest.mark.parametrize("older", ["trace", "untimed trace", "xspace"])
def test_a_new_run_below_an_older_profile_is_read(tmp_path, older):
    new = "plugins/profile/2026_01_01_00_00_00/box.pt.trace.json"
    write_rank(tmp_path / new, None, at=HOUR)
    if older == "xspace":
        old = write_host(tmp_path / "box.xplane.pb", "box")
    else:
        old = write_rank(tmp_path / "old.json", None, at=0 if older == "trace" else None)
    if older == "untimed trace":
        os.utime(old, (0, 0))
    assert files(tmp_path) == [new]
    assert runs_of(tmp_path) == 1


def test_a_failed_run_below_an_older_trace_is_an_error(tmp_path):
    os.utime(write_rank(tmp_path / "old.json", None), (2**31 - 1, 2**31 - 1))
    (tmp_path / "plugins/profile/2027_01_01_00_00_00").mkdir(parents=True)
    assert "empty_run" in report("check", tmp_path, status=1).codes


def test_a_damaged_rank_is_refused_and_not_passed_over(tmp_path):
    write_rank(tmp_path / "rank0.pt.trace.json", 0)
    (tmp_path / "rank1.pt.trace.json").touch()
    assert "rank1.pt.trace.json" in refusal("check", tmp_path)


def test_the_viewer_takes_the_runs_that_diff_does(tmp_path):
    for side, us in (("base", 500), ("new", 520)):
        for number in range(3):
            write_rank(tmp_path / side / f"{number}/t.json", None, at=number, us=us + 15 * number)
    sides = (tmp_path / "base", tmp_path / "new")
    [verdict] = report("diff", *sides)["verdict"]
    assert verdict["base_runs"] == 3
    with viewing(*sides) as viewer:
        [shown] = rows(viewer.ask("analysis", subject=0, command="diff"), "verdict")
    assert (shown["base_runs"], shown["verdict"]) == (3, verdict["verdict"])
    run("report", *sides, "-o", tmp_path / "report.html")
    assert str(sides[0] / "0") in (tmp_path / "report.html").read_text()
