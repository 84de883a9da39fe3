"""The HTML report in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report import samples

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=OFFLINE)


@pytest.fixture
def open_report(browser, cli, tmp_path):
    """Fails the test if the page logs anything, raises, or asks for anything but itself."""
    page, file, seen = browser.new_page(), tmp_path / "report.html", []
    page.on("console", lambda message: seen.append(message.text))
    page.on("pageerror", seen.append)
    page.on("request", lambda request: seen.append(request.url))

    def record_and_open(*compilations):
        samples.record(tmp_path, *compilations)
        assert cli("report", tmp_path, "--output", file).code == 0
        page.goto(file.as_uri())
        return page

    yield record_and_open
    page.close()
    assert seen == [file.as_uri()]


def test_the_table_filters_and_its_rows_expand(open_report):
    page = open_report(samples.compilation())
    rows = page.locator("#fallbacks tbody:visible")
    expect(rows).to_have_count(3)
    page.get_by_role("searchbox").fill("HEAD.py rejected")
    expect(rows).to_have_count(1)
    expect(page.get_by_text("Pass a constant")).to_be_hidden()
    rows.locator("summary").click()
    expect(page.get_by_text("Pass a constant dim.", exact=True)).to_be_visible()
    page.get_by_role("searchbox").fill("nothing like it")
    expect(page.get_by_text("No fallback matches")).to_be_visible()
    page.get_by_role("searchbox").fill("")
    expect(rows).to_have_count(3)


def test_the_sections_are_in_order_with_the_operator_at_each_cut(open_report):
    names = open_report(samples.compilation()).locator(".sections b").all_inner_texts()
    assert names == ["engine 7", "torchvision.deform_conv2d", "engine 8", "aten.cumsum"]


def test_the_waterfall_expands_and_is_to_scale(open_report):
    page = open_report(samples.compilation())
    step = page.locator(".span", has_text="constant_fold")
    expect(step).to_be_hidden()
    page.locator("summary.span", has_text="lower").click()
    track, bar = (step.locator(part).bounding_box() for part in (".track", ".track i"))
    assert (bar["x"] - track["x"]) / track["width"] == pytest.approx(0.20, abs=0.005)
    assert bar["width"] / track["width"] == pytest.approx(0.05, abs=0.005)


def test_each_of_many_compilations_expands(open_report):
    page = open_report(samples.compilation(), samples.later(samples.failed(model_name="other"), 60))
    expect(page.locator("#models b")).to_have_text(["other", "detector"])
    expect(page.get_by_text("Error Code 10").first).to_be_visible()
    expect(page.locator(".sections")).to_be_hidden()
    page.locator(".compilation > summary", has_text="detector").click()
    expect(page.locator(".sections")).to_be_visible()


@pytest.mark.parametrize("others", [[], [samples.compilation()]], ids=["alone", "among others"])
def test_users_text_stays_text(open_report, others):
    text = "\"'></title></pre><img src=x onerror=alert(1)>`<script>alert(2)</script>`{{ 1 }}é"
    page = open_report(samples.hostile(text), *others)
    assert page.locator("img, [onerror]").count() == 0
    assert page.locator("script").count() == 1
    assert page.locator("#fallbacks .operator", has_text="onerror").first.text_content() == text
