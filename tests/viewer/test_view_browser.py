"""The viewer's pages and the report, in a browser."""

import csv
import io
import json
import re
from urllib.parse import parse_qsl, urlencode

import pytest
from bench_files import steady, write_csv
from browsing import (
    card,
    cells,
    figure,
    open_page,
    panel,
    settle,
    shown_time,
    state,
    viewing_in,
    visit_all,
)
from command import SAMPLE, report, run, text
from playwright.sync_api import expect
from profiles import Profile
from viewer import rows


@pytest.mark.parametrize("name", ["tpu-inference-4dev", "amd-mi300-gemm"])
def test_every_page_of_a_real_profile(page, corpus, name):
    path = corpus / "xplane" / name / "host.xplane.pb"
    with viewing_in(page, path) as viewer:
        page.goto(viewer.url)
        assert {"Overview", "Timeline", "Flame graph", "Idle", "HLO"} < set(visit_all(page, name))
        open_page(page, "Roofline")
        expect(page.locator("svg .roof").first).to_be_attached()
        expect(page.locator("svg circle").first).to_be_visible()
        open_page(page, "Memory")
        allocators = report("memory", path)["allocators"]
        expect(page.locator("section[aria-label^='In use']")).to_have_count(len(allocators))


def test_every_page_of_pytorch_ranks(page, corpus):
    path = corpus / "kineto" / "v100-dlrm-8rank-2023"
    with viewing_in(page, path) as viewer:
        page.goto(viewer.url)
        assert {"Overview", "Timeline", "Collectives", "What if"} < set(visit_all(page, "ranks"))
        open_page(page, "Ops")
        page.get_by_label("Host", exact=True).select_option("rank3")
        heaviest = report("ops", path, "--host", "rank3")["ops"][0]
        expect(cells(card(page, "Ops"), "Self time").first).to_have_text(
            shown_time(heaviest["self_ps"])
        )


def test_a_slider_predicts_as_the_command_does(page):
    path = SAMPLE.with_name("slow-loader.json.gz")
    (row,) = report("whatif", path, "--scale", "input=0.5")["prediction"]
    with viewing_in(page, path) as viewer:
        page.goto(viewer.url)
        open_page(page, "What if")
        expect(figure(page, "Predicted step")).to_have_text(shown_time(row["replayed_ps"]))
        page.get_by_role("slider", name="DataLoader").fill("0.5")
        expect(figure(page, "Predicted step")).to_have_text(shown_time(row["predicted_ps"]))
        state(page, "x.annotation:DataLoader")
        page.reload()
        expect(figure(page, "Predicted step")).to_have_text(shown_time(row["predicted_ps"]))


def test_from_the_overview_to_an_events_source(page):
    with viewing_in(page, SAMPLE) as viewer:
        page.goto(viewer.url)
        settle(page, "overview")
        timed = [step for step in report("steps", SAMPLE)["steps"] if step["period_ps"]]
        expect(card(page, "Step times").locator("svg a")).to_have_count(len(timed))
        page.get_by_role("button", name="Dark theme").click()
        open_page(page, "Flame graph", "flame-dark")
        assert page.evaluate("getComputedStyle(document.body).colorScheme") == "dark"
        frame = card(page, "Scopes").get_by_role("link", name=re.compile("^mlp "))
        frame.click()
        expect(card(page, "Ops of mlp")).to_be_visible()
        page.go_back()
        expect(card(page, "Time by scope")).to_be_visible()
        frame.click()
        op = next(op for op in report("ops", SAMPLE)["ops"] if op["scope"] == "mlp")
        card(page, "Ops of mlp").get_by_role("link", name=op["name"], exact=True).click()
        expect(figure(panel(page), "Self time")).to_have_text(shown_time(op["self_ps"]))
        expect(card(page, "HLO")).to_contain_text(f"{op['name']} = f32[")
        expect(card(page, "Roofline").locator("svg .labels text")).to_have_text(op["name"])
        settle(page, "op-dark")
        operand = report("hlo", SAMPLE, "--instruction", op["name"])["operands"][0]["name"]
        card(page, "Neighbours").get_by_role("link", name=operand, exact=True).click()
        expect(card(page, "HLO")).to_contain_text(f"{operand} = ")
        page.go_back()
        panel(page).get_by_role("link", name="Its events").click()
        expect(page.locator("output")).to_have_text(f"{op['count']} events")
        expect(page.get_by_label("Selection")).to_contain_text(op["source"])
        settle(page, "search-dark")


def test_a_table_sorts_filters_downloads_and_survives_a_reload(page):
    with viewing_in(page, SAMPLE) as viewer:
        page.goto(viewer.url + "#page=ops")
        page.locator("main").get_by_role("combobox").select_option("scope")
        ops = card(page, "Ops")
        ops.get_by_label("Filter").fill("MLP")
        state(page, "ops.filter")
        ops.get_by_role("button", name="Self time").click()
        state(page, "ops.sort")
        ops.get_by_role("button", name="Self time").click()
        state(page, "ops.sort", unlike="-self_ps")
        page.reload()
        printed = text("ops", SAMPLE, "--by", "scope", "--match", "mlp", "--format", "csv")
        expected = list(csv.DictReader(io.StringIO(printed)))[::-1]
        expect(ops.locator("td:first-child")).to_have_text([row["name"] for row in expected])
        with page.expect_download() as download:
            ops.get_by_role("button", name="CSV").click()
        assert list(csv.DictReader(io.StringIO(download.value.path().read_text()))) == expected
        ops.get_by_label("Filter").fill(shown_time(int(expected[0]["self_ps"])))
        expect(cells(ops, "Name")).to_have_text([expected[0]["name"]])


def test_a_diff_in_the_viewer_and_in_a_report(page, jax_run, tmp_path):
    sides = (jax_run(), jax_run("--input-ms", 300, "--steps", 8))
    run("report", *sides, "-o", tmp_path / "diff.html")
    with viewing_in(page, *sides) as viewer:
        for url in ((tmp_path / "diff.html").as_uri(), viewer.url):
            page.goto(url)
            settle(page, "diff")
            expect(card(page, "Waterfall")).to_contain_text("load_batch")
            expect(card(page, "Differential flame graph")).to_contain_text("load_batch")
        card(page, "Waterfall").get_by_role("link", name="load_batch").click()
        expect(figure(panel(page), "Change")).to_have_class("verdict-slower")
        panel(page).get_by_role("link", name="Waits of the candidate").click()
        (loads,) = report("events", sides[1], "--match", "^load_batch$")["events"]
        expect(page.locator("output")).to_have_text(f"{loads['count']} events")


def test_topology_replay_and_history(page, corpus, tmp_path):
    for commit in range(12):
        results = write_csv(tmp_path / "r.csv", {"matmul": steady(1.2 if commit >= 7 else 1)})
        run("bench", "add", tmp_path / "history", results, "--commit", f"v2.14.1{commit}")
    topology = corpus / "topology" / "smi-dgx1" / "topo.txt"
    log = corpus / "replay" / "proxy_all_ops.tfrecord"
    with viewing_in(page, topology, log, results, tmp_path / "history") as viewer:
        page.goto(viewer.url)
        settle(page, "topology")
        expected = report("topo", "show", topology)
        expect(page.locator(".matrix td[data-tip]")).to_have_count(len(expected["links"]))
        page.get_by_role("button", name="As a graph").click()
        expect(page.locator("svg circle")).to_have_count(len(expected["devices"]))
        expect(page.locator("svg path")).to_have_count(len(expected["links"]))
        for subject, title in enumerate(("Replay show", "Bench show", "Bench history"), 1):
            page.goto(f"{viewer.url}#subject={subject}")
            open_page(page, title, title)
            expect(page.locator("tbody tr").first).to_be_visible()
        expect(page.locator("svg .change")).to_have_text("+20.0% at v2.14.17")


def test_pages_that_need_an_option_ask_for_it(page, corpus, tmp_path):
    topology = corpus / "topology" / "smi-dgx1" / "topo.txt"
    with viewing_in(page, topology) as viewer:
        page.goto(viewer.url)
        visit_all(page, "topology")
        for title, option, value in (
            ("Topo pick", "count", "4"),
            ("Topo mesh", "shape", "x=4,y=2"),
        ):
            open_page(page, title)
            page.get_by_label(option).fill(value)
            page.keyboard.press("Enter")
            expect(page.locator("tbody tr").first).to_be_visible()
    run("report", topology, "-o", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert visit_all(page, "topology-report") == ["Topo show", "Topo ring", "Topo check"]


def test_two_sets_of_results_are_compared_and_never_pooled(page, corpus):
    sides = [corpus / "benchmark" / "tf-demo" / side for side in ("baseline", "candidate")]
    with viewing_in(page, *sides) as viewer:
        page.goto(viewer.url)
        compared = card(page, "Comparison").locator("tbody tr")
        expect(compared.first).to_contain_text(
            re.compile(r"^Demo.matmul/256wall_timeslower\+110.8%.*1.17 ms2.47 ms")
        )
        expect(card(page, "Worst first").locator(".bars a").first).to_contain_text("+110.8%")
        expect(page.locator(".figures div").first).to_have_text("Gate at 2.0%Failed")
        expect(figure(page, "Whole suite")).to_have_class("verdict-slower")
        expect(compared.filter(has_text="batch_size")).to_contain_text("2,0482,048")
        page.get_by_role("link", name="Candidate: ").click()
        expect(card(page, "Benchmarks")).to_contain_text("Demo.matmul/256wall_time102.44 ms")


def links_without_events(page, viewer, has_links=True):
    links = page.locator("a[href*='find=']").evaluate_all("all => all.map(a => a.hash)")
    assert bool(links) == has_links
    asked = [dict(parse_qsl(link[1:])) for link in set(links)]
    return [query for query in asked if viewer.ask("search", **query)["count"] == 0]


@pytest.mark.parametrize("name", ["tpu-inference-4dev", "amd-mi300-conv-jax08"])
def test_rows_lead_to_events_that_exist(page, corpus, name):
    with viewing_in(page, corpus / "xplane" / name) as viewer:
        page.goto(viewer.url)
        open_page(page, "Idle")
        idle = report("idle", corpus / "xplane" / name)["idle"]
        named = any(row["name"] != row["cause"] for row in idle)
        assert links_without_events(page, viewer, named) == []
        for title in ("Calls", "HLO"):
            open_page(page, title)
            page.locator("tbody a").first.click()
            expect(page.locator(".group")).to_contain_text(re.compile(r"^[1-9]\d* ops? with"))
            assert links_without_events(page, viewer) == []


def test_a_group_of_ops_in_a_diff_leads_to_its_longest_and_to_its_hlo(page):
    with viewing_in(page, SAMPLE, SAMPLE) as viewer:
        page.goto(viewer.url + "#--by=op")
        card(page, "Causes").get_by_role("link", name=re.compile(r"and \d+ more")).first.click()
        expect(panel(page).get_by_role("link", name="Events of the")).to_have_count(2)
        assert links_without_events(page, viewer) == []
        panel(page).get_by_role("link", name="Ops of the base").click()
        expect(card(page, "Neighbours")).to_be_visible()
        op = report("ops", SAMPLE)["ops"][0]["name"]
        page.goto(f"{viewer.url}#subject=1&page=hlo&--instruction={op}")
        operand = report("hlo", SAMPLE, "--instruction", op)["operands"][0]["name"]
        card(page, "Operands").get_by_role("link").first.click()
        expect(panel(page).locator("h2").first).to_have_text(f"op {operand}")


def test_a_report_is_one_file_that_asks_for_nothing(page, tmp_path):
    run("report", SAMPLE, "-o", tmp_path / "report.html")
    asked = []
    page.on("request", lambda request: request.url.startswith("data:") or asked.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    titles = visit_all(page, "report")
    assert {"Overview", "Flame graph", "Steps", "Roofline", "Memory"} < set(titles)
    assert "Timeline" not in titles
    open_page(page, "Overview")
    card(page, "Step budget").get_by_role("link", name="mlp").click()
    card(page, "Ops of mlp").locator("tbody a").first.click()
    expect(card(page, "HLO")).to_contain_text("dot(")
    expect(card(page, "Neighbours")).to_be_visible()
    answers = json.loads(page.locator("#data").text_content())
    (ops,) = (a["reply"] for a in answers if a["parameters"] == {"command": "ops", "subject": "0"})
    assert rows(ops, "ops") == report("ops", SAMPLE)["ops"]
    assert asked == [(tmp_path / "report.html").as_uri()]


def test_names_stay_text(page, tmp_path):
    name = "=1+1</script><!--<img src=x><b id=injected>"
    profile = Profile(host=name)
    profile.gpu().kernel(name, 0, 100, **{name: name})
    path = profile.save(tmp_path)
    run("report", path, "-o", tmp_path / "report.html")
    with viewing_in(page, path) as viewer:
        for url in ((tmp_path / "report.html").as_uri(), viewer.url):
            page.goto(url + "#page=ops")
            expect(card(page, "Ops").locator("td").first).to_have_text(name)
            with page.expect_download() as download:
                card(page, "Ops").get_by_role("button", name="CSV").click()
            assert download.value.path().read_text().splitlines()[1].startswith("'=1+1")
        card(page, "Ops").get_by_role("link").click()
        panel(page).get_by_role("link", name="Its events").click()
        expect(page.get_by_label("Selection").locator("h2")).to_have_text(name)
        assert page.locator("#injected, img").count() == 0


def test_pickers_hold_for_every_page_and_survive_a_reload(page):
    filters = ("--device", "CPU:1", "--step", "3:5")
    with viewing_in(page, SAMPLE) as viewer:
        page.goto(viewer.url)
        page.get_by_label("Device", exact=True).select_option("CPU:1")
        page.get_by_role("textbox", name="Steps").fill("3:5")
        page.keyboard.press("Enter")
        state(page, "step")
        open_page(page, "Ops")
        page.reload()
        first = report("ops", SAMPLE, *filters)["ops"][0]
        expect(cells(card(page, "Ops"), "Self time").first).to_have_text(
            shown_time(first["self_ps"])
        )
        open_page(page, "Steps")
        expect(cells(card(page, "Steps"), "Step")).to_have_text(["3", "4", "5"])
        page.get_by_role("button", name="Clear filters").click()
        expect(cells(card(page, "Steps"), "Step")).to_have_count(20)


def test_a_step_and_a_straggler_lead_to_what_they_did(page):
    with viewing_in(page, SAMPLE) as viewer:
        page.goto(viewer.url)
        page.get_by_role("link", name="Step 6", exact=True).click()
        first = report("steps", SAMPLE, "--step", 6)["budget"][0]
        bars = panel(page).get_by_label("Step budget").locator(".bars a")
        expect(bars.first).to_contain_text(shown_time(first["per_step_ps"]))
        panel(page).get_by_role("link", name="On the timeline").click()
        step = report("steps", SAMPLE)["steps"][6]
        assert int(state(page, "from")) < step["start_ps"]
        assert 0 < int(state(page, "to")) - step["start_ps"] - step["period_ps"] < step["period_ps"]
        open_page(page, "Collectives")
        card(page, "Stragglers").get_by_role("link").first.click()
        device = report("collectives", SAMPLE)["stragglers"][0]["device"]
        first = report("steps", SAMPLE, "--device", device)["budget"][0]
        expect(bars.first).to_contain_text(shown_time(first["per_step_ps"]))
        expect(card(page, "Beside the mean device")).to_be_visible()


@pytest.mark.parametrize(
    "path", ["tf-8gpu-multiworker-2020", "tpu-torchxla-train-gz/real_profile.pb.gz"]
)
def test_a_scopes_ops_add_up_to_it_and_its_label_is_its_own(page, corpus, path):
    path = corpus / "xplane" / path
    with viewing_in(page, path) as viewer:
        page.goto(viewer.url)
        settle(page)
        bars = card(page, "Step budget").locator(".bars a[href] > span:first-child")
        assert len(set(bars.all_inner_texts())) == bars.count() > 0
        for scope in report("ops", path, "--by", "scope")["ops"][:3]:
            page.goto(
                f"{viewer.url}#{urlencode({'page': 'ops', 'group': 'scope=' + scope['name']})}"
            )
            expect(page.locator(".group")).to_contain_text(f"with {shown_time(scope['self_ps'])},")


def test_a_capture_without_its_gpu_says_so_first_on_every_page(page, tmp_path):
    profile = Profile()
    profile.proto.errors.append("CUPTI_ERROR_INSUFFICIENT_PRIVILEGES")
    profile.gpu()
    for step in range(4):
        profile.step(step, 100 * step, 90)
        profile.host("a/MatMul:MatMul", 100 * step, 5, thread="executor")
    with viewing_in(page, profile.save(tmp_path)) as viewer:
        page.goto(viewer.url)
        settle(page, "untrusted")
        for title in page.locator("nav a:not(.subject)").all_inner_texts():
            open_page(page, title)
            first = page.locator("main :is(.page, .timeline) > :first-child")
            expect(first).to_contain_text(re.compile("cannot be trusted.*CUPTI_ERROR"))
            expect(page.locator(".advice, .stack, .flame")).to_have_count(0)


def test_the_roofline_names_time_without_a_rate_and_its_heaviest_point(page, corpus):
    path = corpus / "xplane" / "tpu-inference-4dev"
    with viewing_in(page, path) as viewer:
        page.goto(viewer.url + "#page=roofline")
        limits = card(page, "Op time by its limit")
        expect(limits).to_contain_text(re.compile(r"no rate 96.9%copy-done.4 no rate"))
        expect(page.locator("svg")).to_contain_text("memory roof 1.64 TB/s")
    path = corpus / "xplane" / "tpu-torchxla-train-gz" / "real_profile.pb.gz"
    heaviest = report("roofline", path)["roofline"][0]
    with viewing_in(page, path) as viewer:
        page.goto(viewer.url + "#page=roofline")
        page.locator("svg").get_by_role("link", name=heaviest["name"], exact=True).hover()
        expect(page.get_by_role("tooltip").locator("b")).to_have_text(heaviest["name"])
        label = f"{heaviest['name']}, {heaviest['utilization']:.1%} of its roof"
        expect(page.locator("svg .labels text").first).to_have_text(label)


def test_a_memory_peak_leads_to_what_was_live(page, corpus):
    with viewing_in(page, corpus / "xplane" / "amd-mi300-gemm") as viewer:
        page.goto(viewer.url + "#page=memory")
        expect(card(page, "In use: GPU_0_bfc").locator(".peak")).to_contain_text("peak 460 MiB")
        card(page, "In use: GPU_0_bfc").locator(".strip").nth(60).hover()
        expect(page.get_by_role("tooltip")).to_contain_text("MiB in use")
        card(page, "In use: xla_gpu_host_bfc").locator(".peak circle").click()
        expect(card(page, "Live at the peak of xla_gpu_host_bfc")).to_contain_text("256 B")
        plan = card(page, "Live at one program's planned peak")
        expect(plan.locator("option:checked")).to_have_text("jit_dot: 332 MiB")
        sizes = plan.locator(".bars a > :last-child")
        expect(sizes).to_have_text(["128 MiB", "76.0 MiB", "64.0 MiB", "64.0 MiB"])


def test_a_dense_fabric_is_a_matrix_and_its_ring_is_drawn(page, corpus):
    with viewing_in(page, corpus / "topology" / "hwloc-dgx2" / "topo.xml") as viewer:
        page.goto(viewer.url)
        expect(page.locator(".matrix td:text-is('1200')")).to_have_count(16 * 15)
        colour = "all => new Set(all.map(cell => cell.style.background)).size"
        assert page.locator(".matrix td[data-tip]").evaluate_all(colour) == 2
        open_page(page, "Topo ring")
        expect(page.locator("svg .hop")).to_have_count(16)


def test_a_narrow_window_is_all_the_pages(page):
    page.set_viewport_size({"width": 420, "height": 760})
    with viewing_in(page, SAMPLE) as viewer:
        page.goto(viewer.url)
        for title in ("Overview", "Timeline", "Ops", "Roofline"):
            open_page(page, title, f"narrow-{title}")
            assert page.locator("main").evaluate("m => [m.offsetWidth, m.scrollWidth]") == [
                420,
                420,
            ]


def steps_of(kernel_us):
    profile = Profile()
    for step in range(6):
        profile.step(step, 1000 * step, 900)
        profile.gpu().kernel("gemm", 1000 * step + 10, kernel_us)
    return profile


def test_view_opens_with_its_filters_and_lets_them_go(page):
    with viewing_in(page, SAMPLE, "--step", "3:4", "--device", "CPU:2") as viewer:
        page.goto(viewer.url + "#page=steps")
        expect(cells(card(page, "Steps"), "Step")).to_have_text(["3", "4"])
        expect(page.get_by_label("Device", exact=True)).to_have_value("CPU:2")
        page.get_by_role("button", name="Clear filters").click()
        page.reload()
        expect(cells(card(page, "Steps"), "Step")).to_have_count(20)


def test_several_runs_a_side_give_the_command_lines_diff(page, tmp_path):
    runs = [steps_of(us).save(tmp_path / str(us)) for us in (100, 101, 102, 400, 410, 420)]
    sides = ("--base", *runs[:3], "--candidate", *runs[3:])
    (gemm,) = (row for row in report("diff", *sides)["causes"] if row["kind"] == "compute")
    run("report", *sides, "-o", tmp_path / "diff.html")
    with viewing_in(page, *sides) as viewer:
        for url in ((tmp_path / "diff.html").as_uri(), viewer.url):
            page.goto(url)
            card(page, "Causes").get_by_role("link", name=gemm["name"]).click()
            expect(figure(panel(page), "Change")).to_have_text("+309 µs")
            panel(page).get_by_role("link", name="Ops of the candidate's run 2").click()
            expect(page.locator(".group")).to_contain_text("1 op with 2.46 ms")
    assert gemm["delta_ps"] == 309_000_000


def test_a_replaced_or_added_capture_is_announced_and_loaded(page, tmp_path):
    runs = tmp_path / "logs" / "plugins" / "profile"
    first = steps_of(100).save(runs / "2026_01_01")
    changes = (
        ("1.20 ms", lambda: steps_of(200).save(tmp_path).replace(first)),
        ("1.80 ms", lambda: steps_of(300).save(runs / "2026_01_02")),
    )
    with viewing_in(page, tmp_path / "logs") as viewer:
        page.goto(viewer.url + "#page=ops")
        shown = "600 µs"
        for expected, change in changes:
            expect(cells(card(page, "Ops"), "Self time")).to_have_text([shown])
            expect(page.locator(".stale")).to_have_count(0)
            change()
            page.get_by_role("button", name="Load the new files").click()
            shown = expected
            expect(card(page, "Ops")).to_contain_text(shown)


def test_a_table_of_100000_rows_shows_a_page_of_them(page, tmp_path):
    profile = Profile()
    for i in range(100_000):
        profile.gpu().kernel(f"k{i}", 200 * i, 1 + i / 1000)
    with viewing_in(page, profile.save(tmp_path)) as viewer:
        page.goto(viewer.url + "#page=ops")
        ops = card(page, "Ops")
        expect(cells(ops, "Name")).to_have_count(50)
        ops.get_by_role("button", name="Name").click()
        ops.get_by_role("button", name="Later rows").click()
        expect(cells(ops, "Name").first).to_have_text("k50")
        ops.get_by_label("Filter").fill("k7654")
        expect(ops).to_contain_text("11 of 100,000 rows")
