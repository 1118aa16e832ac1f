"""The viewer's timeline, in a browser."""

import re

import pytest
from browsing import card, cells, figure, panel, settle, shown_time, state, viewing_in
from command import SAMPLE, report
from playwright.sync_api import expect
from profiles import US, Profile
from viewer import launches

NAMES_WIDTH = 210
RULER_Y = 10


class Timeline:
    """The page's timeline, opened at a known window. Times are in microseconds."""

    def __init__(self, page, viewer, start, end, more=""):
        self.page, self.start, self.end = page, start, end
        page.goto(f"{viewer.url}#page=timeline&from={int(start * US)}&to={int(end * US)}{more}")
        settle(page)
        self.canvas = page.get_by_label("Timeline", exact=True)

    def name(self, label):
        return self.page.get_by_role("group", name=label, exact=True).first

    def at(self, us, label=None):
        """A point in the first row of a track, or else on the ruler."""
        box = self.canvas.bounding_box()
        share = (us - self.start) / (self.end - self.start)
        y = self.name(label).bounding_box()["y"] + 11 if label else box["y"] + RULER_Y
        return box["x"] + NAMES_WIDTH + (box["width"] - NAMES_WIDTH) * share, y

    def ink(self, start, end, label):
        """The share of a stretch of a row that has a colour."""
        box = self.canvas.bounding_box()
        (left, y), (right, _) = self.at(start, label), self.at(end, label)
        script = """(canvas, area) => {
            const { data } = canvas.getContext("2d").getImageData(...area);
            let coloured = 0;
            for (let i = 0; i < data.length; i += 4) {
                const pixel = data.slice(i, i + 3);
                coloured += Math.max(...pixel) - Math.min(...pixel) > 25;
            }
            return (4 * coloured) / data.length;
        }"""
        return self.canvas.evaluate(script, [left - box["x"], y - 8 - box["y"], right - left, 16])

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end)
        self.page.mouse.up()


def selection(page):
    return page.get_by_label("Selection")


def expect_selected(page, name):
    """It is described, and its outline lies in the part of the canvas that shows."""
    expect(selection(page).locator("h2")).to_have_text([name])
    settle(page)
    expect(page.locator(".selected")).to_be_in_viewport(ratio=1)


def test_it_answers_the_mouse_and_the_keys(page, tmp_path):
    with viewing_in(page, launches().save(tmp_path)) as viewer:
        timeline = Timeline(page, viewer, 0, 1000)
        assert timeline.ink(400, 490, "Stream #1") > 0.9
        assert timeline.ink(510, 590, "Stream #1") == 0
        page.mouse.move(*timeline.at(750, "Stream #1"))
        expect(page.get_by_role("tooltip")).to_have_text("gemm300 µs, from 600 µs")
        page.mouse.click(*timeline.at(750, "Stream #1"))
        expect(selection(page)).to_contain_text("second")
        page.get_by_role("button", name="from launch").click()
        expect(page.get_by_role("button", name="to gemm")).to_have_count(2)
        settle(page, "arrows")

        timeline.drag(timeline.at(400), timeline.at(700))
        gemm = card(page, "Totals").get_by_role("row", name="gemm")
        expect(gemm).to_contain_text(re.compile(r"GPU:02(199|200|201) µs"))

        page.keyboard.press("w")
        zoomed = state(page, "from", unlike="0")
        page.keyboard.press("d")
        panned = state(page, "from", unlike=zoomed)
        page.mouse.move(*timeline.at(500, "Stream #1"))
        page.mouse.wheel(0, -200)
        wheeled = state(page, "from", unlike=panned)
        timeline.drag(timeline.at(500, "Stream #1"), timeline.at(600, "Stream #1"))
        assert 0 < int(zoomed) < int(panned) < int(wheeled) > int(state(page, "from", wheeled))


def test_a_link_and_a_search_bring_their_target_into_sight(page, tmp_path):
    profile = Profile()
    profile.gpu().kernel("gemm", 300, 200, correlation_id=7)
    for thread in range(120):
        profile.host(f"work {thread}", 0, 1000, thread=f"thread {thread}")
    profile.host("launch", 100, 100, thread="last", correlation_id=7)
    with viewing_in(page, profile.save(tmp_path)) as viewer:
        timeline = Timeline(page, viewer, 0, 1000)
        page.mouse.click(*timeline.at(400, "Stream #1"))
        page.get_by_role("button", name="from launch").click()
        expect_selected(page, "launch")
        page.reload()
        expect_selected(page, "launch")
        page.get_by_role("button", name="to gemm").click()
        expect_selected(page, "gemm")

        timeline.name("/host:CPU").get_by_role("button").first.click()
        page.keyboard.press("/")
        page.keyboard.type("work 77")
        page.keyboard.press("Enter")
        expect_selected(page, "work 77")
        expect(page.locator("output")).to_have_text("1 of 1 event")


def test_rows_are_pinned_and_hidden(page, tmp_path):
    profile = launches()
    for thread in range(120):
        profile.host("work", 0, 1000, thread=f"thread {thread}")
    with viewing_in(page, profile.save(tmp_path)) as viewer:
        timeline = Timeline(page, viewer, 0, 1000)
        for label, action in (("thread 0", "Hide"), ("Stream #1", "Pin")):
            timeline.name(label).hover()
            timeline.name(label).get_by_role("button", name=action).click()
        expect(timeline.name("thread 0")).to_have_count(0)
        timeline.name("thread 5").hover()
        page.mouse.wheel(0, 5000)
        expect(timeline.name("thread 119")).to_be_in_viewport()
        settle(page)
        assert timeline.ink(400, 490, "GPU:0 Stream #1") > 0.9
        page.get_by_role("button", name="Show 1 hidden").click()
        timeline.name("thread 115").hover()
        page.mouse.wheel(0, -5000)
        expect(timeline.name("thread 0")).to_be_in_viewport()


def test_it_opens_on_a_typical_step_with_the_devices_first(page):
    steps = report("steps", SAMPLE)
    median = steps["step_time"][0]["median_ps"]
    (typical,) = (step for step in steps["steps"] if step["period_ps"] == median)
    following = steps["steps"][typical["step"] + 1]
    with viewing_in(page, SAMPLE) as viewer:
        page.goto(viewer.url + "#page=timeline")
        settle(page, "timeline")
        names = page.locator(".name > :first-child").all_inner_texts()
        assert names[:4] == ["Steps", "CPU:0", "Idle, by cause", "Scopes"]
        box = page.get_by_label("Timeline", exact=True).bounding_box()
        for x in (NAMES_WIDTH + 40, box["width"] - 40):
            page.mouse.move(box["x"] + x, box["y"] + 37)
            expect(page.get_by_role("tooltip")).to_contain_text(f"Step {typical['step']},")
        page.keyboard.press("]")
        stepped = state(page, "from")
        assert 0 < following["start_ps"] - int(stepped) < median / 10
        page.keyboard.press("?")
        expect(card(page, "Keys")).to_contain_text("Zoom in and out")
        page.keyboard.press("Escape")
        page.mouse.click(box["x"] + 600, box["y"] + 37)
        expect(figure(panel(page), "Period")).to_have_text(shown_time(following["period_ps"]))
        page.keyboard.press("Escape")

        page.get_by_label("Minimap").click(position={"x": 1000, "y": 10})
        assert int(state(page, "from", unlike=stepped)) > steps["steps"][16]["start_ps"]
        page.get_by_label("Device", exact=True).select_option("CPU:2")
        expect(page.locator(".heading > :first-child")).to_have_text(["CPU:2", "/host:CPU"])


def test_a_gap_names_its_cause_and_a_range_is_grouped_as_ops_groups(page, tmp_path):
    profile = Profile()
    for start, scope in ((0, "attention"), (100, "mlp"), (700, "mlp")):
        profile.gpu().kernel(f"gemm_{scope}", start, 100, tf_op=f"net/{scope}/MatMul:MatMul")
    profile.host("load_batch", 200, 500)
    with viewing_in(page, profile.save(tmp_path)) as viewer:
        timeline = Timeline(page, viewer, 0, 1000)
        page.mouse.move(*timeline.at(400, "Idle, by cause"))
        expect(page.get_by_role("tooltip")).to_contain_text(re.compile(r"^\w+: load_batch500 µs"))
        page.mouse.move(*timeline.at(50, "Scopes"))
        expect(page.get_by_role("tooltip")).to_contain_text("net200 µs")

        timeline.drag(timeline.at(50), timeline.at(900))
        selection(page).get_by_role("combobox").select_option("scope")
        totals = card(page, "Totals")
        expect(cells(totals, "Name")).to_have_text(["net/mlp", "net/attention"])
        expect(cells(totals, "Self time")).to_have_text(["200 µs", re.compile(r"^(49|50)\.\d µs")])
        totals.get_by_role("link", name="net/mlp").first.click()
        expect_selected(page, "gemm_mlp")
        expect(page.locator("output")).to_have_text("2 events")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_dense_and_sparse_stretches_look_different(page, tmp_path, theme):
    profile = Profile()
    for start in range(0, 20_000, 10):
        profile.gpu().kernel("k", start, 9.5 if start < 10_000 else 0.5)
    with viewing_in(page, profile.save(tmp_path)) as viewer:
        timeline = Timeline(page, viewer, 0, 20_000, f"&theme={theme}")
        assert timeline.ink(1000, 9000, "Stream #1") > 0.8
        assert 0.1 < timeline.ink(11_000, 19_000, "Stream #1") < 0.3
