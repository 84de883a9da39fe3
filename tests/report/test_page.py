"""The HTML report in a real browser."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report import samples
from trt_otel.cli.main import main
from trt_otel.records import Dynamo, Engine, Fallback, OperatorTime
from trt_otel.report import overview, selection
from trt_otel.report import page as renderer
from trt_otel.storage.reading import read
from trt_otel.telemetry import schema

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
REAL_MODELS = Path(__file__).parents[1] / "contract/stored/recording-2"
LONG_NAME = "an_organisation_" * 5
FINDINGS = "section > .card[id]"  # Those of each model's latest run.
RUNS = "section > .fold"
BESSEL = Fallback(operator="aten.bessel", reason="rank_limit", count=1, file="old.py", line=42)


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=OFFLINE)


@pytest.fixture(scope="module")
def fleet_file(tmp_path_factory):
    """Real models, and one with a long name, an earlier run and a profile from a GPU."""
    folder = tmp_path_factory.mktemp("fleet")
    latest = samples.later(samples.compilation(model_name=LONG_NAME), 5)
    samples.record(folder, samples.compilation(model_name=LONG_NAME, fallbacks=(BESSEL,)))
    samples.record(folder, latest, replace(samples.PROFILE, model_name=LONG_NAME))
    assert main(["report", str(folder), str(REAL_MODELS), "--output", f"{folder}/page.html"]) == 0
    return folder / "page.html"


@pytest.fixture
def page(browser):
    """Fails the test if the page logs anything, raises, or asks for anything but itself."""
    page, seen = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("console", lambda message: seen.append(message.text))
    page.on("pageerror", seen.append)
    page.on("request", lambda request: seen.append(request.url.partition("?")[0]))
    yield page
    page.close()
    assert [each for each in seen if not re.fullmatch(r"file://.*/page\.html", str(each))] == []


@pytest.fixture
def fleet(page, fleet_file):
    page.goto(fleet_file.as_uri())
    return page


@pytest.fixture
def open_report(page, cli, tmp_path):
    def record_and_open(*records):
        samples.record(tmp_path, *records)
        assert cli("report", tmp_path, "--output", tmp_path / "page.html").code == 0
        page.goto((tmp_path / "page.html").as_uri())
        return page

    return record_and_open


def model_names(page):
    return page.locator("#models tbody tr:visible td:first-child a").all_inner_texts()


def unfold_all(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")


def test_it_opens_on_what_needs_attention_and_says_why(fleet):
    lead = fleet.locator("#models .note")
    expect(lead).to_be_in_viewport()
    expect(lead).to_contain_text("Start with Stream. Its compile failed. Changed answers come")
    assert model_names(fleet)[:3] == ["Stream", "MaskRCNN", LONG_NAME]


def test_tables_sort_and_go_back_to_their_own_order(fleet):
    own_order, graphs = model_names(fleet), fleet.locator("#models th", has_text="Graphs")
    graphs.click()
    assert model_names(fleet)[:2] == ["MaskRCNN", "Transcriber"]
    graphs.click()
    assert model_names(fleet)[-1] == "MaskRCNN"
    graphs.click()
    assert model_names(fleet) == own_order
    fleet.locator("#costs th", has_text="Crossing").get_by_role("button").press("Enter")
    sizes = fleet.locator("#costs [data-label=Crossing]").evaluate_all(
        "(cells) => cells.map((cell) => Number(cell.dataset.sort))"
    )
    assert sizes == sorted(sizes, reverse=True)
    assert len(set(sizes)) > 3


def test_unknown_values_sort_last_in_both_directions(fleet):
    for _ in range(2):
        fleet.locator("#models th", has_text="Coverage").click()
        assert model_names(fleet)[-1] == "Stream"
        fleet.locator("#costs th", has_text="Nodes").click()
        expect(fleet.locator("#costs [data-label=Nodes]").last).to_have_text("-")


def test_a_table_of_one_row_has_nothing_to_sort(open_report):
    table = open_report(samples.compilation(fallbacks=(samples.CUMSUM,))).locator("#costs table")
    before = table.inner_text()
    table.locator("th").last.click()
    assert (table.inner_text(), table.get_by_role("button").count()) == (before, 0)


def test_the_count_of_sites_leads_to_the_first_and_their_order_is_no_ranking(fleet):
    fleet.locator("#models tr", has_text="MaskRCNN").locator("[data-label=Sites] a").click()
    card = fleet.locator(fleet.evaluate("location.hash"))
    expect(card).to_be_in_viewport()
    expect(card).to_contain_text("1. graph_break_in_loop")
    expect(card.get_by_role("link")).to_have_count(0)
    expect(card.locator("xpath=preceding-sibling::p[1]")).to_contain_text("as they were met")


def test_small_graphs_are_all_listed_with_a_size_that_suits_all(fleet):
    card = fleet.locator(FINDINGS, has_text="graph_too_small")
    expect(card.get_by_role("link", name="graph")).to_have_count(6)
    expect(card).to_contain_text("min_block_size=2")


def test_a_model_of_many_graphs_has_its_longest_engine_and_its_recompiles(open_report):
    engine = Engine(id=9, node_count=12, size_bytes=1)
    slow = samples.graph(engines=(engine,), phases=(samples.phase("engine", 1, 8, engine=engine),))
    again = replace(slow, dynamo=Dynamo(compile_id="0/1", recompilation=True))
    page = open_report(samples.graph("0/0"), again)
    facts = page.locator("#model-1 > dl")
    expect(facts.locator("dd")).to_have_text(
        ["7.0 s for 12 nodes, in graph 0/1", "1 of its 2 graphs, which took 10.0 s"]
    )
    facts.get_by_role("link").click()
    expect(page.locator(page.evaluate("location.hash"))).to_contain_text("engine 9")


def test_no_cause_is_cut_in_mid_word(fleet):
    names = fleet.locator(f"{FINDINGS} .subject").all_inner_texts()
    assert "c_implemented_special_method_without_..." in names


def test_work_that_was_not_counted_is_not_zero_and_there_is_one_number_one(open_report):
    shares = {samples.CUMSUM: None, samples.DEFORM: 0.0}
    rows = [
        OperatorTime(operator=f.operator, reason=f.reason, work_share=n) for f, n in shares.items()
    ]
    rows.append(OperatorTime(operator="aten::mm", work_share=0.01))
    profile = replace(samples.PROFILE, gpu_ms=None, gpu_share=None, bound_by="", no_gpu=True)
    page = open_report(
        samples.compilation(), replace(profile, work_share=0.99, pytorch=tuple(rows))
    )
    expect(page.locator("#costs [data-label=Multiply-adds]")).to_have_text(["not counted", "-"])
    first = page.locator(".card > p", has_text=re.compile(r"^1\. "))
    expect(first).to_have_text([re.compile("cumsum")])
    expect(page.locator("main")).to_contain_text("99.0% of the model's multiply-adds that could be")


def test_a_model_leads_to_its_failure_and_its_findings(fleet):
    for model, words in (("Stream", "RuntimeError"), ("MaskRCNN", "frame_skipped")):
        fleet.locator("#models").get_by_role("link", name=model).last.click()
        card = fleet.locator(fleet.evaluate("location.hash")).locator(".card").first
        expect(card).to_be_in_viewport()
        expect(card).to_contain_text(words)
        expect(card.locator("dt", has_text="fix")).to_be_visible()


def test_a_cost_leads_to_its_finding(fleet):
    fleet.locator("#costs").get_by_role("link", name="roi_align").first.click()
    card = fleet.locator(fleet.evaluate("location.hash"))
    expect(card).to_be_in_viewport()
    expect(card).to_contain_text("no converter for roi_align")


def test_the_filter_leaves_no_heading_over_a_hidden_profile(fleet):
    heading = fleet.locator(f"[data-context='{LONG_NAME}'] h3", has_text="From a profile")
    expect(heading).to_be_visible()
    fleet.fill("#filter", "bessel")
    expect(heading).to_be_hidden()


def test_a_fallback_leads_to_its_graph_and_that_to_its_model_and_runs(fleet):
    assert fleet.evaluate(
        "[...document.links].every((link) => document.getElementById(link.hash.slice(1)))"
    )
    card = fleet.locator(FINDINGS, has_text="torchvision.roi_align").first
    card.get_by_role("link", name="graph").first.click()
    graph = fleet.locator(fleet.evaluate("location.hash"))
    expect(graph.locator("dd", has_text="torchvision.roi_align")).to_be_in_viewport()
    graph.get_by_role("link", name="MaskRCNN").click()
    expect(fleet.get_by_role("heading", name="MaskRCNN partial")).to_be_in_viewport()
    fleet.locator("#models tr", has_text=LONG_NAME).locator("[data-label=Runs] a").click()
    expect(fleet.get_by_role("heading", name="2 runs")).to_be_in_viewport()


def test_runs_are_counted_as_runs_and_dated(fleet):
    row = fleet.locator("#models tr", has_text="MaskRCNN")
    expect(row.locator("[data-label=Runs]")).to_have_text("1")
    assert int(row.locator("[data-label=Graphs]").inner_text()) > 20
    expect(row.locator("[data-label=Time]")).to_contain_text("without builds")
    expect(row.locator(".mark", has_text="not built")).to_be_visible()
    runs = fleet.locator(f"[data-context='{LONG_NAME}'] > .fold > summary")
    expect(runs).to_have_text(
        [re.compile(r"14:13:25 UTC\s+latest"), re.compile(r"14:13:20 UTC\s+partial")]
    )


def test_every_section_follows_the_filter(fleet):
    fleet.get_by_role("searchbox").fill("BESSEL")  # It is only in an earlier run.
    expect(fleet.locator(f"{RUNS}:visible")).to_have_count(1)
    expect(fleet.locator(RUNS).get_by_text("aten.bessel").first).to_be_visible()
    expect(fleet.locator("section > .card, tr").locator("visible=true")).to_have_count(0)
    fleet.get_by_role("searchbox").fill("nothing-like-it")
    expect(fleet.locator("main > :visible")).to_have_count(0)
    expect(fleet.get_by_role("status")).to_contain_text("Nothing in this report matches")
    fleet.get_by_role("button", name="Show everything").click()
    expect(fleet.get_by_role("status")).to_be_hidden()
    expect(fleet.locator(f"{RUNS}[open]")).to_have_count(0)
    expect(fleet.locator("section > .card.bad")).to_be_visible()


@pytest.mark.parametrize("media", ["screen", "print"])
def test_a_filtered_page_says_so(fleet, media):
    fleet.fill("#filter", "<b>roi_align")
    expect(fleet.get_by_role("status")).to_contain_text('the filter "<b>roi_align"')
    fleet.fill("#filter", "roi_align")
    fleet.emulate_media(media=media)
    fleet.mouse.wheel(0, 900 * (media == "screen"))
    expect(fleet.get_by_role("status")).to_be_in_viewport()
    expect(fleet.get_by_role("status")).to_contain_text("only part of the report")


@pytest.mark.parametrize("swallowed", [False, True])
def test_the_filter_failed_keeps_each_failure(open_report, swallowed):
    failure = replace(samples.FAILURE, swallowed=swallowed)
    page = open_report(samples.graph("0/0"), samples.failed(failure=failure))
    page.fill("#filter", "failed")
    expect(page.locator(".card.bad", has_text="could not be built")).to_be_visible()


@pytest.mark.parametrize("word", ["topk", "roi_heads", "bessel", "constant_fold", "hand-over"])
def test_whatever_the_filter_keeps_shows_the_word(fleet, word):
    fleet.fill("#filter", word)
    kept = fleet.locator("main > section > [data-item], main tr[data-item]").locator("visible=true")
    assert fleet.locator("main").inner_text().lower().count(word)
    assert all(word in text.lower() for text in kept.all_inner_texts())


@pytest.mark.parametrize(
    "words",
    ["frame_skipped", "Pass a constant `dim`", "head.py:7", "cumsum_validator", "cumsum 1.74"],
)
def test_the_filter_finds_a_badge_a_remedy_a_line_and_a_detail(fleet, words):
    rows = fleet.locator(FINDINGS)
    fleet.get_by_role("searchbox").fill(words)
    shown = rows.locator("visible=true")
    assert 0 < shown.count() < rows.count()
    assert words.split()[0] in shown.first.inner_text()


def test_the_filter_survives_back_and_a_reload(fleet):
    fleet.get_by_role("searchbox").fill("MaskRCNN frame_skipped")
    rows = fleet.locator(f"{FINDINGS}:visible")
    count = rows.count()
    fleet.get_by_role("link", name="Runs and graphs").click()
    expect(fleet.locator(fleet.evaluate("location.hash"))).to_be_visible()
    fleet.go_back()
    expect(rows).to_have_count(count)
    fleet.goto("about:blank")
    for step in (fleet.go_back, fleet.reload):
        step()
        expect(fleet.get_by_role("searchbox")).to_have_value("MaskRCNN frame_skipped")
        expect(rows).to_have_count(count)


@pytest.mark.parametrize("width", [360, 900, 1280])
def test_nothing_is_off_the_screen_and_no_line_number_is_split(fleet, width):
    fleet.set_viewport_size({"width": width, "height": 800})
    unfold_all(fleet)
    outside = """[...document.querySelectorAll("td, .whole, .number, .badge, .mark, dd, code")]
        .filter((each) => each.getBoundingClientRect().right > innerWidth)
        .map((each) => each.outerHTML)"""
    assert fleet.evaluate(outside) == []
    assert fleet.evaluate("document.documentElement.scrollWidth") == width
    split = """() => {
        const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
        const found = [];
        while (texts.nextNode()) {
            for (const match of texts.currentNode.data.matchAll(/\\.py:\\d+/g)) {
                const range = new Range();
                range.setStart(texts.currentNode, match.index + 3);
                range.setEnd(texts.currentNode, match.index + match[0].length);
                found.push(range.getClientRects().length > 1 ? texts.currentNode.data : "whole");
            }
        }
        return found;
    }"""
    assert set(fleet.evaluate(split)) == {"whole"}


def test_print_keeps_the_bars_and_every_remedy(fleet):
    fleet.emulate_media(media="print")
    rows = fleet.locator(FINDINGS)
    expect(rows.get_by_text("fix", exact=True).locator("visible=true")).to_have_count(rows.count())
    adjust = "(bars) => bars.map((bar) => getComputedStyle(bar).printColorAdjust)"
    assert set(fleet.locator(".strip i, .track i").evaluate_all(adjust)) == {"exact"}


def test_terms_are_explained_where_they_stand(fleet):
    unfold_all(fleet)
    assert {"boundary", "Stranded"} <= set(fleet.locator("#costs dfn").all_inner_texts())
    assert "no-GPU mode" in fleet.locator("#models dfn").all_inner_texts()
    expect(fleet.locator(RUNS, has_text="roi_align").locator("dfn")).to_have_text("graph 26/3")
    expect(fleet.locator(".legend li", has_text="unlift").first).to_contain_text("into a module")


def test_a_profile_is_drawn_to_scale(fleet):
    call = fleet.locator(f"[data-context='{LONG_NAME}'] > section .strip")
    engines = call.locator("i").first.bounding_box()["width"] / call.bounding_box()["width"]
    assert engines == pytest.approx(0.12, abs=0.01)


def test_every_phase_has_a_colour_of_its_own(open_report):
    names = [name for name in schema.PHASES if name != "save"]
    phases = tuple(samples.phase(name, n / 2, n / 2 + 0.4) for n, name in enumerate(names))
    page = open_report(samples.compilation(phases=phases, engines=()))
    colour = "(keys) => keys.map((key) => getComputedStyle(key).backgroundColor)"
    assert len(set(page.locator(".legend i").evaluate_all(colour))) == len(names) + 1
    expect(page.locator(".legend li", has_text="outside their own")).to_contain_text("overhead")


def test_the_waterfall_is_to_scale_and_shows_the_longest_phase_at_once(open_report):
    page = open_report(samples.compilation())
    expect(page.locator("summary.step .track [data-colour=build]:visible")).to_have_count(2)
    step = page.locator(".step", has_text="constant_fold")
    expect(step).to_be_hidden()
    page.locator("summary.step", has_text="lower").click()
    track, bar = (step.locator(part).bounding_box() for part in (".track", ".track i"))
    assert (bar["x"] - track["x"]) / track["width"] == pytest.approx(0.20, abs=0.005)
    assert bar["width"] / track["width"] == pytest.approx(0.05, abs=0.005)
    names = page.locator(".sequence b").all_inner_texts()
    assert names == ["engine 7", "torchvision.deform_conv2d", "engine 8", "aten.cumsum"]


def test_every_failure_has_a_card_and_every_cut_is_stated(page, tmp_path):
    failed = [samples.failed(model_name=f"model {n}") for n in range(12)]
    six = tuple(replace(BESSEL, operator=f"op{n}") for n in range(6))
    recording = read(samples.record(tmp_path, *failed, samples.compilation(fallbacks=six)))
    with (tmp_path / "page.html").open("w") as file:
        renderer.write(
            overview.report(recording, replace(selection.PAGE, findings=1, graphs=12)), file
        )
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator(".card.bad:visible")).to_have_count(12)
    expect(page.get_by_text("And 1 more fallback")).to_be_visible()
    page.locator(FINDINGS).first.get_by_role("link", name="the run of").click()
    expect(page.get_by_text("1 graph of this run did not fit")).to_be_visible()


def test_it_needs_no_script(browser, fleet_file):
    page = browser.new_page(java_script_enabled=False)
    page.goto(fleet_file.as_uri())
    expect(page.locator(FINDINGS).first).to_be_visible()
    page.locator(f"{RUNS} > summary").first.click()
    expect(page.locator(".waterfall").first).to_be_visible()
    page.close()


def test_the_source_line_is_shown_when_it_is_python_and_at_hand(open_report, tmp_path):
    (tmp_path / "net.py").write_text("def forward(x):\n    return x.cumsum(0) < 1\n")
    (tmp_path / "secret.txt").write_text("\na password\n")
    fallbacks = tuple(
        replace(samples.CUMSUM, operator=name, file=str(tmp_path / name), line=2)
        for name in ("net.py", "secret.txt", "absent.py")
    )
    page = open_report(samples.compilation(fallbacks=fallbacks))
    expect(page.locator(".card .quote")).to_have_text(["return x.cumsum(0) < 1"])


@pytest.mark.parametrize("others", [[], [samples.compilation()]], ids=["alone", "among others"])
def test_users_text_stays_text(open_report, others):
    text = "\"'></title></pre><img src=x onerror=alert(1)>`<script>alert(2)</script>`{{ 1 }}é"
    page = open_report(*samples.all_hostile(text), *others)
    assert page.locator("img, [onerror]").count() == 0
    assert page.locator("script").count() == 1
    assert page.locator(f"{FINDINGS} .subject", has_text="onerror").first.text_content() == text
