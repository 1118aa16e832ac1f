"""Reading Chrome-format JSON: its forms, faults, limits and folders."""

import gzip
import json
import os
import re
import subprocess

import pytest
from command import refusal, report, run
from kineto import Trace
from profiles import US, by


def training(steps=4, rank=None, world_size=2, kernel_us=500):
    trace = Trace(rank, world_size)
    for step in range(steps):
        at = 100 + 1000 * step
        trace.step(step, at, 1000).annotate("mlp", at + 10, 50)
        trace.run("aten::mm", at + 20, at + 30, kernel_us)
    return trace


def listed(path, *options):
    return report("events", path, "--list", *options)["events"]


def write(folder, text, name="trace.json"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def event(name, ts, dur=1, more=""):
    start = f'{{"ph": "X", "cat": "cpu_op", "name": "{name}", "pid": 1, "tid": 1'
    return f'{start}, "ts": {ts}, "dur": {dur}{more}}}'


def document(*events, before="", after=""):
    listing = ",\n  ".join(events)
    return f'{{"schemaVersion": 1,\n{before}"traceEvents": [\n  {listing}\n  ]{after}}}'


@pytest.mark.parametrize(
    ("first", "second", "duration", "expected_ns"),
    [
        ("1694128201435418", "1694128201435419", "0", (1000, 0)),
        ("1712195495519689.047", "1712195495519689.048", "0.001", (1, 1)),
        ("7669596556149.866", "7669596556150.8", "12.34", (934, 12340)),
        ("1.712195495519689047e15", "1712195495519689047E-3", "1e-03", (0, 1)),
        ('"1712195495519689"', '"1712195495519690.0004999"', "2.5e+1", (1000, 25000)),
    ],
)
def test_times_are_exact_to_the_nanosecond(tmp_path, first, second, duration, expected_ns):
    rows = by(listed(write(tmp_path, document(event("a", first), event("b", second, duration)))))
    assert rows["a"]["start_ps"] == 0
    assert (rows["b"]["start_ps"], rows["b"]["duration_ps"]) == tuple(1000 * n for n in expected_ns)


def test_every_form_of_a_trace_reads_alike(tmp_path):
    trace = training(rank=0)
    text = trace.text()
    expected = report("summary", write(tmp_path, text))
    assert expected["step_time"][0]["median_ps"] == 1000 * US
    forms = {
        "one line": trace.text(seed=1, indent=None),
        "tabs and CRLF": trace.text(seed=2, indent="\t").replace("\n", "\r\n"),
        "marked": b"\xef\xbb\xbf" + text.encode() + b"\n\n",
        "utf-16": text.encode("utf-16"),
        "gzip": gzip.compress(text.encode()),
        "two members": gzip.compress(text[:500].encode()) + gzip.compress(text[500:].encode()),
        "zstd": subprocess.run(
            ["zstd"], input=text.encode(), capture_output=True, check=True
        ).stdout,
        "ids as reals": re.sub(r'("correlation": \d+)', r"\1.0", text),
        "rank last": json.dumps(dict(reversed(json.loads(text).items()))),
    }
    for name, form in forms.items():
        assert report("summary", write(tmp_path, form, name)) == expected, name
    assert report("summary", "-", input=forms["gzip"]) == expected


def test_convert_keeps_every_answer_and_finding(tmp_path):
    trace = training()
    trace.call("cudaLaunchKernel", 3500)
    path = trace.save(tmp_path)
    (converted,) = report("convert", path, "-o", tmp_path / "x.xplane.pb")["converted"]
    assert (converted["kind"], converted["from"]) == ("xspace", "chrome")
    run("merge", path, "-o", tmp_path / "merged.xplane.pb")
    for command in ("summary", "steps", "idle", "calls", "collectives", "memory", "events"):
        direct = report(command, path)
        assert "lost_kernels" in direct.codes
        for kept in ("x.xplane.pb", "merged.xplane.pb"):
            again = report(command, tmp_path / kept)
            assert (again, again.findings) == (direct, direct.findings)


def test_pieces_are_joined_whatever_looks_like_the_start_of_an_event(tmp_path):
    decoy = ', "args": {"list": [' + '{"ph": "X", "ts": 5, "name": "decoy"}, ' * 30 + "{}]}"
    in_text = ', "args": {"text": "' + '}, {\\"ph\\": \\"X\\"' * 30 + '"}'
    longer_than_a_piece = ', "args": {"long": "' + "x" * 700_000 + '"}'
    more = [decoy, in_text] * 1000 + [longer_than_a_piece] + [decoy] * 500
    path = write(tmp_path, document(*(event("op", 10 * i, 3, m) for i, m in enumerate(more))))
    outputs = set()
    for threads in (1, 3):
        result = report("events", path, "--threads", threads)
        assert [(r["name"], r["count"], r["total_ps"]) for r in result["events"]] == [
            ("op", len(more), 3 * US * len(more))
        ]
        assert "invalid_json" not in result.codes
        run("convert", path, "-o", tmp_path / f"{threads}.xplane.pb", "--threads", threads)
        outputs.add((tmp_path / f"{threads}.xplane.pb").read_bytes())
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("name", "more", "before", "after", "read_as"),
    [
        ("b", "", '"note": "say /"hi/"",\n', "", "b"),
        ("b", "", '"model": llama,\n', "", "b"),
        ("b", "", '"config": {"a": [1, "x": 2},\n', "", "b"),
        ("b", "", "", ',"traceName": "odd/a"b.json" ', "b"),
        ("b", ', "args": {"v": inf, "w": -nan, "x": N/A}', "", "", "b"),
        ("b", ', "args": {"Process Group Description": , "v": 1}', "", "", "b"),
        ('lib = Library("x")(1): <module>', "", "", "", 'lib = Library("x")(1): <module>'),
        ("a\tb\nc", "", "", "", "a\tb\nc"),
        ("C:\\Users\\new.py(1): f", "", "", "", "C:\\Users\\new.py(1): f"),
    ],
)
def test_the_invalid_json_that_kineto_writes_is_read(tmp_path, name, more, before, after, read_as):
    events = event("a", 1), event(name, 2, 1, more), event("c", 3)
    result = report("events", write(tmp_path, document(*events, before=before, after=after)))
    assert set(by(result["events"])) == {"a", read_as, "c"}
    assert "and 0 events skipped" in result.message("invalid_json")


def test_escapes_and_bytes_in_names(tmp_path):
    text = document(event('\\u00e9\\ud83d\\ude00\\"\\\\', 1), event("BYTES", 2))
    result = report("events", write(tmp_path, text.encode().replace(b"BYTES", b"\xff\xc3(")))
    assert set(by(result["events"])) == {'é😀"\\', "\\xff\\xc3("}


@pytest.mark.parametrize("place", range(3))
def test_an_event_beyond_repair_is_skipped_and_counted(tmp_path, place):
    events = [event("a", 1), event("b", 2)]
    events.insert(place, event('f("x", "y")', 3))
    path = write(
        tmp_path, document(*events, event("c", "null")) if place < 2 else document(*events)
    )
    result = report("events", path)
    assert set(by(result["events"])) == {"a", "b"}
    assert f"{'2 events' if place < 2 else '1 event'} skipped" in result.message("invalid_json")
    run("check", path, status=1)


def test_a_cut_trace_is_refused_unless_salvaged(tmp_path):
    events = [event(f"op{i}", i) for i in range(3)]
    text = document(*events, after=', "traceName": "x"')
    for end in range(text.index("["), len(text), 23):
        path = write(tmp_path, text[:end])
        assert "truncated" in refusal("events", path)
        result = report("events", path, "--salvage")
        assert len(result["events"]) == sum(each in text[:end] for each in events)
        assert "truncated" in result.codes
    packed = write(tmp_path, gzip.compress(text.encode())[:-6])
    assert "truncated" in refusal("events", packed)
    assert "--salvage" not in refusal(
        "convert", write(tmp_path, text[:-9]), "-o", tmp_path / "x.pb"
    )


def test_limits_and_damage_are_named(tmp_path):
    deep = document(event("a", 1, 1, ', "args": {"v": ' + "[" * 100_000))
    assert "limit of 64 levels" in refusal("events", write(tmp_path, deep))
    long = document(event("a" * (65 << 20), 1))
    assert "limit of 64" in refusal("events", write(tmp_path, long))
    threads = [{"ph": "X", "name": "a", "ts": 1, "pid": 1, "tid": i} for i in range(20_001)]
    assert "limit of 20000" in refusal("events", write(tmp_path, json.dumps(threads)))
    assert "damaged" in refusal("events", write(tmp_path, document(event("a", 1)) * 2))


def test_events_with_no_time_do_not_stretch_the_capture(tmp_path):
    result = report("summary", write(tmp_path, document(event("a", 0, 0), event("b", 17e14, 5))))
    assert result["summary"][0]["span_ps"] == 5 * US
    assert "1 event" in result.message("untimed_events")


def test_a_folder_gives_the_newest_cycle_of_every_rank(tmp_path):
    for rank in range(11):
        for cycle, stamp in enumerate((1700000009000, 1700000001000)):
            trace = training(rank=rank, world_size=11, kernel_us=100 + cycle)
            trace.save(tmp_path, f"node_{900 - rank}.{stamp + rank}.pt.trace.json")
    (tmp_path / "config.json").write_text('{"lr": 0.1}')
    (tmp_path / "node_1.1700000002000.pt.trace.json.tmp").write_text("{")
    result = report("devices", tmp_path)
    assert [row["host"] for row in result["devices"]] == [f"rank{n}" for n in range(11)]
    assert {row["busy_ps"] for row in result["devices"]} == {400 * US}
    assert "node_900.1700000009000, the newest of 2" in result.message("newest_run")
    older = report("devices", tmp_path, "--run", "node_900.1700000001000", "--host", "rank1")
    assert [row["busy_ps"] for row in older["devices"]] == [404 * US]


def test_runs_of_one_process_in_a_folder_are_not_hosts(tmp_path):
    for age, name in enumerate(("b.json", "a.json")):
        os.utime(training(kernel_us=100 + age).save(tmp_path, name), (1000 - age, 1000 - age))
    assert [row["busy_ps"] for row in report("devices", tmp_path)["devices"]] == [400 * US]


def test_ranks_that_follow_the_events_are_found(tmp_path):
    for rank, name in enumerate(("x.json.gz", "y.json.gz")):
        whole = json.loads(training(rank=rank).text())
        whole["padding"] = "x" * (2 << 20)
        whole["distributedInfo"] = whole.pop("distributedInfo")
        write(tmp_path, gzip.compress(json.dumps(whole).encode()), name)
    assert [row["host"] for row in report("devices", tmp_path)["devices"]] == ["rank0", "rank1"]


def test_plain_chrome_json_with_pairs_and_an_open_list(tmp_path):
    def edge(phase, name, ts, **more):
        return {"ph": phase, "name": name, "ts": ts, "pid": 1, "tid": "t", **more}

    events = [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "server"}},
        *(edge("B", "outer", 1, args={"n": 3, "x": 0.5}), edge("B", "inner", 2)),
        *(edge("E", "", 4), edge("b", "request", 5, id=1), edge("b", "request", 6, id=2)),
        *(edge("e", "request", 7, id=1), edge("E", "", 10), edge("e", "request", 16, id=2)),
    ]
    path = write(tmp_path, json.dumps(events)[:-1] + ",\n")
    result = report("events", path)
    assert {(r["plane"], r["name"], r["total_ps"] // US) for r in result["events"]} == {
        ("/host:server", "outer", 9),
        ("/host:server", "inner", 2),
        ("/host:server", "request", 12),
    }
    assert "plain_trace" in result.codes
    assert listed(path)[0]["stats"] == {"n": 3, "x": 0.5}


def test_the_trace_that_jax_writes_has_the_ops_of_its_xspace(jax_run):
    folder = jax_run()
    (xspace,), (derived,) = folder.rglob("*.xplane.pb"), folder.rglob("*.trace.json.gz")
    exact, result = report("steps", xspace), report("steps", derived)
    assert "derived_trace" in result.codes
    assert [s["step"] for s in result["steps"]] == [s["step"] for s in exact["steps"]]
    counts = [{r["name"]: r["count"] for r in report("ops", p)["ops"]} for p in (xspace, derived)]
    assert counts[0] == counts[1]
    both = report("ops", xspace, derived)
    assert both == report("ops", xspace) == report("ops", folder)
    assert "left out" in both.message("repeated_input")


def test_a_tensorflow_1_timeline_counts_each_kernel_once(corpus):
    path = corpus / "kineto" / "tf1-timeline-2017" / "trace.json.gz"
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["ph"] == "M"}
    on_streams = [e for e in events if e["ph"] == "X" and names[e["pid"]].startswith("/gpu:0/")]
    once = [e for e in on_streams if "stream:all" not in names[e["pid"]]]
    result = report("ops", path, "--by", "kernel")
    assert sum(row["total_ps"] for row in result["ops"]) == sum(e["dur"] for e in once) * US > 0
    assert "tensorflow_timeline" in result.codes


def test_kinetos_own_invalid_files(corpus):
    paths = sorted((corpus / "kineto" / "invalid-json").glob("*.gz"))
    assert len(paths) == 5
    for path in paths:
        assert "1 value taken as text, and 0 events" in report("events", path).message(
            "invalid_json"
        )


def test_ranks_past_those_kept_open_keep_their_own_events(tmp_path):
    for rank in range(130):
        training(2, rank, 130, kernel_us=100 + rank).save(tmp_path, f"rank{rank}.json")
    rows = report("devices", tmp_path)["devices"]
    assert [row["busy_ps"] / US for row in rows] == [2 * (100 + rank) for rank in range(130)]
