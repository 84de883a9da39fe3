"""The manual is true: generated pages are current, examples run, links lead somewhere."""

import re
import shutil
import sys

import pytest

from docs import generate
from tests.contract import names
from tests.support import ROOT, run

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{index}", marks=[pytest.mark.slow] * ("torch" in code))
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


def assert_shown(page, command, printed):
    """Every piece of the output that the page shows under this command was really printed."""
    block = re.search(rf"^\$ {re.escape(command)}\n(.*?)^```", page.read_text(), re.M | re.S)[1]
    for piece in re.split(r"\.\.\.|\n", block):
        assert " ".join(piece.split()) in " ".join(printed.split()), page.name


def test_the_readmes_profile():
    command = "trt-otel profile tests/profile/traces/mixed.json.gz"
    assert_shown(ROOT / "README.md", command, run(*command.split(), cwd=ROOT).stdout)


@pytest.mark.slow
def test_the_readmes_model_gets_to_full_and_a_passing_gate(tmp_path):
    example = shutil.copytree(ROOT / "examples", tmp_path / "examples") / "ranker.py"
    command = "trt-otel run -- python examples/ranker.py"
    printed = run(*command.split(), cwd=tmp_path, TRT_OTEL_NO_GPU="1", TRT_OTEL_DIR="slow").stderr
    for page in ("README.md", "docs/guides/find-fallbacks.md", "docs/guides/fix-a-fallback.md"):
        assert_shown(ROOT / page, command, printed)
    fixed = example.read_text().replace(".item()", "")
    example.write_text(fixed.replace("x.max(dim=1)", "x.amax(dim=1), x.argmax(dim=1)"))
    printed = run(*command.split(), cwd=tmp_path, TRT_OTEL_NO_GPU="1", TRT_OTEL_DIR="fast").stderr
    assert "Ranker  full" in printed
    checks = (["--update", "fast"], ["fast"], ["slow"])
    assert [run("trt-otel", "check", *each, cwd=tmp_path).returncode for each in checks] == [
        0,
        0,
        1,
    ]


def assert_the_guide_shows(guide, command, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    printed = run(*command.split(), cwd=folder, TRT_OTEL_NO_GPU="1").stderr
    assert_shown(ROOT / "docs/guides" / guide, command, printed)


@pytest.mark.slow
def test_the_guides_hazard_is_shown_and_fails_the_gate(tmp_path):
    command = "trt-otel run --verify -- python examples/stream.py"
    assert_the_guide_shows("check-the-answer.md", command, tmp_path)
    checked = run("trt-otel", "check", "--", "python", "examples/stream.py", cwd=tmp_path)
    assert (checked.returncode, "A comparison on the" in checked.stdout) == (1, True)


@pytest.mark.slow
def test_the_guides_slow_cause_is_shown(tmp_path):
    assert_the_guide_shows(
        "slow-compiles.md", "trt-otel run -- python examples/tagger.py", tmp_path
    )


def test_the_guides_are_short():
    guides = (ROOT / "docs/guides").glob("*.md")
    assert sum(len(guide.read_text().split()) for guide in guides) < 5000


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
