"""`bench add`, `bench history`, and a history as the base of `bench compare`."""

import gzip
import random
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from bench_files import steady, write_csv, write_entries, write_json
from command import ROOT, refusal, report, run, text
from tensorflow_classes import message_class


def add(history, commit, values, *options):
    table = "name,value\n" + "".join(f"a,{value}\n" for value in values)
    return report("bench", "add", history, "-", "--commit", commit, *options, input=table.encode())


def test_a_shift_is_placed_in_the_order_first_added(tmp_path):
    rng = random.Random(3)
    commits = [f"{rng.getrandbits(48):012x}" for _ in range(40)]
    for i, commit in enumerate(commits):
        add(tmp_path, commit, [(1.1 if i >= 25 else 1) * rng.lognormvariate(0, 0.015)])
    add(tmp_path, commits[3], [1])
    result = report("bench", "history", tmp_path)
    assert [row["commit"] for row in result["commits"]] == commits
    [change] = result["changes"]
    assert (change["commit"], change["previous_commit"]) == (commits[25], commits[24])
    assert (change["name"], change["metric"], change["verdict"]) == ("a", "wall_time", "slower")
    assert change["change"] == pytest.approx(0.1, abs=0.015)
    assert "█" in text("bench", "history", tmp_path)
    assert report("bench", "history", tmp_path, "--min-change", "20%")["changes"] == []


def on_machine(folder, commit, value, host, cores):
    machine = {"hostname": host, "cpuInfo": {"numCores": cores}}
    entries = [{"name": "a", "wallTime": time} for time in steady(value)]
    return write_entries(folder / f"{commit}-{host}", entries, machineConfiguration=machine)


@pytest.mark.parametrize(
    ("host", "cores", "changes"),
    [
        (lambda i: "old" if i < 6 else "new", lambda i: 8, 0),
        (lambda i: f"job-{i}", lambda i: 8 if i < 6 else 4, 0),
        (lambda i: f"job-{i}", lambda i: 8, 1),
    ],
)
def test_unlike_machines_are_kept_apart(tmp_path, host, cores, changes):
    for i in range(12):
        results = on_machine(tmp_path, i, 1 if i < 6 else 2, host(i), cores(i))
        report("bench", "add", tmp_path / "history", results, "--commit", i)
    assert len(report("bench", "history", tmp_path / "history")["changes"]) == changes


def test_concurrent_writers_lose_nothing(tmp_path):
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda i: add(tmp_path / "new", f"../c{i % 6}", [i + 1]), range(24)))
    parse = message_class("TestResults").FromString
    filed = [parse(path.read_bytes()) for path in (tmp_path / "new").iterdir()]
    assert sorted((r.entries.entry[0].wall_time, r.commit_id.hash) for r in filed) == [
        (i + 1, f"../c{i % 6}") for i in range(24)
    ]


def test_a_bad_input_adds_nothing_and_secrets_stay_out(tmp_path):
    secret = {"runConfiguration": {"envVars": {"TOKEN": "hunter2"}}}
    good = write_entries(tmp_path / "good", [{"name": "a", "wallTime": 1}], **secret)
    history = tmp_path / "history"
    refusal("bench", "add", history, good, tmp_path / "absent", "--commit", "c")
    assert not history.exists()
    assert "environment_dropped" in report("bench", "add", history, good, "--commit", "c").codes
    [filed] = history.iterdir()
    assert b"hunter2" not in filed.read_bytes()
    assert "short_history" in report("bench", "history", history).codes


def test_a_commit_is_the_base(tmp_path):
    history = tmp_path / "history"
    add(history, "0123abcd99", steady(1))
    add(history, "4567abcd99", steady(2))
    compare = ("bench", "compare", history, write_csv(tmp_path / "now", {"a": steady(2.01)}))
    for commit, status in (("0123abcd99", 1), ("0123", 1), ("0123abcd99ef", 1), ("latest", 0)):
        report(*compare, "--base-commit", commit, "--fail-above", "2%", status=status)
    assert "--base-commit" in refusal(*compare)
    assert "no commit 'ffff'" in refusal(*compare, "--base-commit", "ffff")
    for commit, start in (("12345678", "1234"), ("v1.20-beta", "v1.2")):
        add(history, commit, steady(1))
        assert "no commit" in refusal(*compare, "--base-commit", start)


def test_the_base_comes_from_the_candidates_kind_of_machine(tmp_path):
    for value, cores in ((1, 8), (2, 4)):
        results = on_machine(tmp_path, "c", value, f"host{cores}", cores)
        report("bench", "add", tmp_path / "history", results, "--commit", "c")
    candidate = on_machine(tmp_path, "d", 2, "another", 4)
    result = report("bench", "compare", tmp_path / "history", candidate, "--base-commit", "c")
    assert result["comparison"][0]["verdict"] == "unchanged"
    assert "host4" in result.message("base_machine")


def test_a_history_in_the_first_format_still_opens(tmp_path):
    results = message_class("TestResults")
    for i, commit in enumerate("zyxwvu", start=1):
        entries = {"entry": [{"name": "a", "wall_time": 1 if i < 4 else 3}]}
        filed = results(commit_id={"hash": commit}, entries=entries, start_time=100 - i)
        name = f"{i:08}-{commit}-0123456789abcdef-0.results.pb"
        (tmp_path / name).write_bytes(filed.SerializeToString())
    [change] = report("bench", "history", tmp_path)["changes"]
    assert (change["commit"], change["change"]) == ("w", pytest.approx(2))


def test_the_candidate_is_never_its_own_base(tmp_path):
    history = tmp_path / "history"
    compare = ("bench", "compare", history, tmp_path / "now", "--fail-above", "3%")
    report("bench", "add", history, write_csv(tmp_path / "now", {"a": steady(1)}), "--commit", "c1")
    for base in (("--base-commit", "latest"), ("--base-commit", "c1"), ()):
        assert "same_results" in report(*compare, *base, status=3).codes
    add(history, "c2", steady(2.1))
    report("bench", "add", history, write_csv(tmp_path / "now", {"a": steady(2)}), "--commit", "c2")
    assert "commit c1" in report(*compare, "--base-commit", "latest", status=1).message(
        "base_commit"
    )


def samples(folder):
    return [row["samples"] for row in report("bench", "show", folder)["benchmarks"]]


def test_the_same_results_are_filed_once(tmp_path):
    history, results = tmp_path / "history", tmp_path / "results"
    results.mkdir()
    first = write_csv(results / "1.csv", {"a": [1, 1.1]})
    extras = {key: {"stringValue": key} for key in "uvwxyz"}
    write_entries(results / "2.json", [{"name": "a", "wallTime": 1, "extras": extras}], name="own")
    adding = ("bench", "add", history, "--commit", "c")
    report(*adding, results, first)
    assert samples(history) == [3]
    for again in (results, first):
        result = report(*adding, again)
        assert (result["added"], "already_filed" in result.codes) == ([], True)
    write_csv(results / "3.csv", {"a": [1, 1.2]})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: report(*adding, results), range(4)))
    assert samples(history) == [5]
    report("bench", "add", history, first, "--commit", "d")
    assert samples(history) == [7]


@pytest.mark.parametrize(("when_full", "status"), [(signal.SIG_IGN, 2), (signal.SIG_DFL, None)])
def test_a_full_disk_adds_nothing(tmp_path, when_full, status):
    history = tmp_path / "history"
    add(history, "before", steady(1))
    inputs = [
        write_entries(tmp_path / name, [{"name": name, "wallTime": 1}] * count, name=name)
        for name, count in (("small", 1), ("large", 1000))
    ]

    def fill_disk():
        signal.signal(signal.SIGXFSZ, when_full)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    adding = ("bench", "add", history, *inputs, "--commit", "after")
    run(*adding, status=status or -signal.SIGXFSZ, preexec_fn=fill_disk)
    assert report("bench", "history", history)["commits"] == [{"commit": "before"}]
    assert len(report(*adding)["added"]) == 2


def test_saved_results_hold_nothing_private(tmp_path):
    uuid = "GPU-5ec2e700-1111-2222-3333-444444444444"
    gpu = message_class("GPUInfo")(model="H100", uuid=uuid)
    extras = {
        "gpu_uuid": "hunter2",
        "argv": "--key=hunter2",
        "device": f"H100 {uuid}",
        "why": "kept",
    }
    entry = {
        "name": "a",
        "wall_time": 1,
        "extras": {k: {"string_value": v} for k, v in extras.items()},
    }
    results = message_class("TestResults")(
        entries={"entry": [entry]},
        run_configuration={"argument": ["--key=hunter2"], "env_vars": {"KEY": "hunter2"}},
        machine_configuration={
            "serial_identifier": "hunter2",
            "device_info": [
                {
                    "type_url": "type.googleapis.com/tensorflow.GPUInfo",
                    "value": gpu.SerializeToString(),
                }
            ],
            "available_device_info": [{"physical_description": f"name: H100, uuid: {uuid}"}],
        },
    )
    (given := tmp_path / "results.pb").write_bytes(results.SerializeToString())
    report("bench", "add", tmp_path / "history", given, "--commit", "c")
    script = f'cp {given} "${{TEST_REPORT_FILE_PREFIX}}a"'
    report("bench", "run", "-n", 1, "--save", tmp_path / "saved", script)
    for folder in ("history", "saved"):
        [kept] = [path.read_bytes() for path in (tmp_path / folder).iterdir()]
        assert [word for word in (b"hunter2", b"5ec2e700", b"H100", b"kept") if word in kept] == [
            b"H100",
            b"kept",
        ]
    report("convert", given, "-o", tmp_path / "whole.json")
    assert (tmp_path / "whole.json").read_text().count("hunter2") == 5


def test_a_setting_that_changes_with_a_commit_stays_one_series(tmp_path):
    for commit in range(6):
        size = 10 if commit < 3 else 20
        table = f"name,wall_time,size\na,{size},{size}\n".encode()
        report("bench", "add", tmp_path, "-", "--commit", commit, input=table)
    changes = report("bench", "history", tmp_path)["changes"]
    assert [(row["name"], row["commit"]) for row in changes] == [("a", "3")] * 2


def hyperfine(path, commands, **more):
    """`commands` maps a command line to its time."""
    results = [
        {"command": command, "mean": time, "stddev": 0.01, "times": steady(time), **more}
        for command, time in commands.items()
    ]
    return write_json(path, {"results": results})


def stored(folder):
    return b"".join(path.name.encode() + path.read_bytes() for path in folder.iterdir())


SECRET_COMMANDS = {
    "python train.py --token=hunter2 /home/me/x": "python train.py",
    "python train.py --token hunter2": "python train.py",
    "/opt/bin/load hunter2": "load",
    "mysql -phunter2": "mysql",
    "KEY=hunter2 OTHER='a hunter2' ./serve": "serve",
    "KEY=$(echo hunter2 x) ./serve": "command",
    "curl https://me:hunter2@example.org/": "curl",
    "https://me:hunter2@example.org/": "command",
    "sh -c 'login hunter2'": "sh",
}


def test_a_history_keeps_no_argument_and_tells_commands_apart(tmp_path):
    times = {command: i + 1 for i, command in enumerate(SECRET_COMMANDS)}
    table = tmp_path / "table.csv"
    table.write_text(
        "command,mean,stddev,parameter_key,parameter_wait_ms\n"
        + "".join(f"{command},{time},0.1,hunter2,31337\n" for command, time in times.items())
    )
    document = hyperfine(tmp_path / "runs.json", times, parameters={"key": "hunter2"})
    report("convert", document, "-o", tmp_path / "converted.pb")
    history = tmp_path / "history"
    for commit, results in enumerate((table, document, tmp_path / "converted.pb")):
        report("bench", "add", history, results, "--commit", commit)
    assert b"hunter2" not in stored(history)
    assert b"/home/me" not in stored(history)
    series = report("bench", "history", history)["series"]
    assert [(row["name"].split(" #")[0], row["commits"]) for row in series] == [
        (program, 3) for program in SECRET_COMMANDS.values()
    ]
    assert report("bench", "add", history, document, "--commit", 2)["added"] == []


@pytest.mark.parametrize(
    "table",
    [
        "name,value\ntrain --key hunter2,1\n",
        "name,value\nget[https://me:hunter2@example.org],1\n",
        "name,value,pw,api_key,args\na,1,hunter2,hunter2,hunter2\n",
        "name,flags,time\na,--key=hunter2,1\na,--key=hunter22,2\n",
        "command,time,error\nlogin hunter2,1,no user hunter2\n",
        '{"name": "a", "value": 1, "args": {"model": "hunter2"}, "env": {"K": "hunter2"}}',
        '{"endpoint": "hunter2", "benchmarks": [{"name": "a", "value": 1}]}',
    ],
)
def test_arguments_stay_out_wherever_they_stand(tmp_path, table):
    report("bench", "add", tmp_path, "-", "--commit", "c", input=table.encode())
    assert b"hunter2" not in stored(tmp_path)


def test_a_saved_failure_does_not_quote_the_command(tmp_path):
    script = "echo no user hunter2 >&2; exit 4"
    result = report("bench", "run", "-n", 1, "--save", tmp_path, script, status=1)
    assert "hunter2" in result.message("failed_result")
    assert b"hunter2" not in stored(tmp_path)


def test_a_series_that_was_filed_under_its_whole_command_goes_on(tmp_path):
    command, history = "sort --key 2 data", tmp_path / "history"
    history.mkdir()
    entries = {"entry": [{"name": command, "wall_time": time} for time in steady(1)]}
    filed = message_class("TestResults")(commit_id={"hash": "old"}, entries=entries)
    (history / "00000001-old-0123456789abcdef-0.results.pb").write_bytes(filed.SerializeToString())
    for commit, time in (("old", 1), ("new", 1.001)):
        results = hyperfine(tmp_path / "runs.json", {command: time})
        added = report("bench", "add", history, results, "--commit", commit)["added"]
        assert len(added) == (commit == "new")
    assert [row["commits"] for row in report("bench", "history", history)["series"]] == [2]
    slower = hyperfine(tmp_path / "runs.json", {command: 1.3})
    for commit in ("old", "new"):
        compare = ("bench", "compare", history, slower, "--base-commit", commit, "--match", "key")
        report(*compare, "--fail-above", "3%", status=1)
        report(*compare, "--fail-above", "3%", "--threshold", f"{command}=50%")


def test_the_digest_of_a_command_never_changes(tmp_path):
    results = hyperfine(tmp_path / "runs.json", {"sleep 1": 1})
    report("bench", "add", tmp_path / "history", results, "--commit", "c")
    assert b"sleep #07d2bce62b" in stored(tmp_path / "history")


def test_a_trace_is_added_in_any_form(tmp_path):
    packed = ROOT / "samples" / "train.json.gz"
    plain = gzip.decompress(packed.read_bytes())
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "train.json").write_bytes(plain)
    (tmp_path / "wide.txt").write_bytes(plain.decode().encode("utf-16"))
    for commit, given in enumerate((packed, tmp_path / "folder", tmp_path / "wide.txt", "-")):
        report("bench", "add", tmp_path / "history", given, "--commit", commit, input=plain)
    step = report("bench", "history", tmp_path / "history")["series"][0]
    assert (step["name"], step["commits"], len(set(step["values"]))) == ("ProfilerStep", 4, 1)
