"""The manual is true: generated pages are current, examples run, links lead somewhere."""

import re
import sys

import pytest

from docs import generate
from tests.contract import names
from tests.support import ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{index}")
    for page in PAGES
    for index, code in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
    )
]


def test_the_generated_pages_are_current():
    for path, text in generate.pages().items():
        assert path.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, tmp_path):
    (tmp_path / "example.py").write_text(code)
    result = run(sys.executable, "example.py", cwd=tmp_path, TRT_OTEL_NO_GPU="1")
    assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_variable_is_documented():
    documented = re.findall(r"`(TRT_OTEL_\w+)`", (ROOT / "docs/configuration.md").read_text())
    assert names.variables() == set(documented)
