"""Drives the page in real Chromium. Set XPLAINER_SCREENSHOTS to a folder to see what it shows."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from viewer import viewing

TIME_UNITS = ((12, "s"), (9, "ms"), (6, "µs"), (3, "ns"))
expect.set_options(timeout=12_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or pytest.fail("install Debian's chromium")
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def watched_page(browser):
    """A page that must log no error, and load nothing from elsewhere."""
    page = browser.new_page(viewport={"width": 1280, "height": 760})
    page.set_default_timeout(12_000)
    faults = []
    own = ("http://127.0.0.1:", "file:", "data:", "blob:")
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


@contextmanager
def viewing_in(page, *arguments):
    """Leaves the page before the server stops, which would fail the requests still in flight."""
    with viewing(*arguments) as viewer:
        yield viewer
        page.goto("about:blank")


def settle(page, screenshot=None):
    page.wait_for_selector("main :is(.page, .timeline)")
    page.wait_for_selector(".loading, [aria-busy=true]", state="detached")
    assert page.get_by_role("alert").all_inner_texts() == []
    if screenshot and (folder := os.environ.get("XPLAINER_SCREENSHOTS")):
        page.screenshot(path=Path(folder) / f"{screenshot}.png")


def open_page(page, title, screenshot=None):
    page.locator("nav").get_by_role("link", name=title, exact=True).click()
    page.wait_for_selector(f"nav [aria-current]:text-is('{title}')")
    settle(page, screenshot)


def visit_all(page, name):
    settle(page)
    titles = page.locator("nav a:not(.subject)").all_inner_texts()
    for title in titles:
        open_page(page, title, f"{name}-{title}")
        assert not re.search(r"NaN|undefined|Infinity", page.inner_text("main")), title
    return titles


def card(page, title):
    return page.locator(f'section[aria-label="{title}"]')


def panel(page):
    return page.get_by_role("complementary", name="Details")


def figure(within, label):
    return within.locator(f".figures div:has(span:text-is('{label}')) b")


def cells(table, heading):
    """The cells of a table's column."""
    headings = []
    while not headings:  # A table that is drawn anew is gone for a moment.
        expect(table.locator("th").first).to_be_visible()
        headings = table.locator("th").all_inner_texts()
    number = headings.index(heading) + 1
    return table.locator(f"td:nth-child({number})")


def shown_time(ps):
    """As the page and the command line write it."""
    size, unit = next((10**e, u) for e, u in TIME_UNITS if ps >= 0.9995 * 10**e)
    return f"{ps / size:#.3g}".rstrip(".") + f" {unit}"


def state(page, key, unlike=None):
    """Waits for the URL to hold a new value."""

    def value(url):
        return parse_qs(urlsplit(url).fragment).get(key, [None])[0]

    page.wait_for_url(lambda url: value(url) not in (None, unlike))
    return value(page.url)
