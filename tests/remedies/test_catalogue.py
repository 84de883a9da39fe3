"""The catalogue: what its files may hold, when they are read, and that an entry needs no code."""

import ast
import re
import shutil

import msgspec
import pytest
import torch
from torch import nn

from tests.compiler import torch_tensorrt
from tests.compiler.conftest import no_build  # noqa: F401
from tests.compiler.models import compile_model, torch_compile
from tests.support import ROOT, python
from trt_otel.advice import catalogue, entries, lookup
from trt_otel.analysis.explanations import CONDITIONS

ENTRY = """
section = "Mine"
[[remedy]]
name = "mine"
problem = "My problem."
advice = '''
My
advice.'''
"""
PAIR = '[[remedy.pairs]]\nsymptom = { type = "fallback" }\n'


def forget():
    for module in (catalogue, lookup):
        for function in vars(module).values():
            getattr(function, "cache_clear", lambda: None)()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the catalogue, which is used in its place."""
    monkeypatch.setattr(catalogue, "FOLDER", shutil.copytree(catalogue.FOLDER, tmp_path / "advice"))
    forget()
    yield catalogue.FOLDER
    forget()


def test_every_program_is_python():
    """Also those that this release does not run."""
    pairs = [pair for remedy in catalogue.remedies().values() for pair in remedy.pairs]
    assert len(pairs) > 100
    for pair in pairs:
        for script in pair.scripts:
            ast.parse(script)


def test_no_file_is_passed_over():
    folders = {path.parent for path in catalogue.FOLDER.rglob("*.toml")}
    assert folders == {catalogue.FOLDER, *(catalogue.FOLDER / topic for topic in catalogue.TOPICS)}
    assert [path.name for path in catalogue.FOLDER.glob("*.toml")] == ["reasons.toml"]


def test_a_program_may_change_in_two_places():
    program = "  def f():\n-     a = 1\n+     a = 2\n      b = 3\n+     c = 4\n\n  f()\n"
    pair = entries.Pair(entries.FallsBack(), program)
    assert pair.scripts.before == "def f():\n    a = 1\n    b = 3\n\nf()\n"
    assert pair.change == ("a = 1\nb = 3", "a = 2\nb = 3\nc = 4")
    assert pair.around("...") == "def f():\n    ...\n\nf()\n"


def test_contributing_describes_every_key_and_shows_a_real_entry():
    page = (ROOT / "CONTRIBUTING.md").read_text()
    tables = (entries.Remedy, entries.Sign, entries.Pair, entries.Releases, entries.Reason)
    keys = {field.name for table in tables for field in msgspec.structs.fields(table)}
    assert not {key for key in keys if f"`{key}`" not in page}
    (example,) = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert any(example in path.read_text() for path in catalogue.FOLDER.rglob("*.toml"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ENTRY + "operator = []", "unknown field `operator`"),
        (ENTRY + 'operators = "aten.gcd"', "Expected `array`, got `str`"),
        (ENTRY.replace("problem =", "# "), "missing required field `problem`"),
        (ENTRY.replace("My problem.", " "), "remedy[0].problem"),
        (ENTRY.replace('"mine"', '"My Own"'), "remedy[0].name"),
        (ENTRY.replace('"mine"', '"median"'), "`median` is already used in"),
        (ENTRY + 'reasons = ["no_convertor"]', "`no_convertor` in `mine` is not a reason"),
        (ENTRY + 'inside = "("', "`inside` is not a regular expression"),
        (ENTRY + "[[remedy.signs]]", "would fit everything"),
        (ENTRY + '[[remedy.signs]]\nline = "f("', "`line` is not a regular expression"),
        (ENTRY + '[[remedy.signs]]\nmessage = "a"\ndetail = "{size}"', "named groups"),
        (ENTRY + PAIR + 'program = "import torch\\n- a\\n+ b"', "start with two spaces"),
        (ENTRY + PAIR + 'program = "  a\\n+ b"', "a line that starts with `- `"),
        (ENTRY + PAIR + 'program = "- a\\n+ b"\nreleases = { last = 2.14 }', "releases.last"),
        (ENTRY + "no TOML", "line 9"),
    ],
)
def test_a_mistake_is_refused_with_its_file_and_its_cause(text, cause, folder):
    path = folder / "failures" / "99_mine.toml"
    path.write_text(text)
    with pytest.raises(catalogue.CatalogueError) as raised:
        catalogue.sections()
    assert str(raised.value).startswith(f"{path}: ")
    assert cause in str(raised.value)


def test_a_reason_is_named_once(folder):
    path = folder / "reasons.toml"
    path.write_text(path.read_text() * 2)
    with pytest.raises(catalogue.CatalogueError, match=r"reasons\.toml: the name `no_converter`"):
        catalogue.reasons()


class Divisors(nn.Module):
    def forward(self, x):
        return torch.gcd(x, x + 2)


@pytest.mark.usefixtures("no_build")
class TestAnEntryNeedsNoPython:
    @pytest.mark.parametrize(
        "keys",
        [
            'operators = ["aten.gcd"]',
            'calls = ["gcd"]',
            'default_for = ["no_converter"]',
            'operators = ["aten.gcd"]\ninside = "test_catalogue"',
        ],
    )
    def test_for_an_operator(self, keys, folder, telemetry):
        (folder / "fallbacks" / "99_mine.toml").write_text(ENTRY + keys)
        compile_model(Divisors(), torch.arange(4))
        (fallback,) = telemetry.only.fallbacks
        assert (fallback.explanation, fallback.remedy) == ("My problem.", "My advice.")

    def test_for_a_validator(self, monkeypatch, telemetry):
        monkeypatch.delitem(CONDITIONS, "avg_pool_divisor")
        compile_model(nn.AvgPool2d(3, divisor_override=5), torch.randn(1, 2, 6, 6))
        (fallback,), remedy = telemetry.only.fallbacks, catalogue.remedies()["avg_pool_divisor"]
        assert fallback.explanation == remedy.problem
        assert remedy.advice in fallback.remedy

    def test_for_a_graph_break(self, folder, telemetry):
        def model(x):
            torch._dynamo.graph_break()
            return x.sin()

        sign = '[[remedy.signs]]\nmessage = "graph_break"'
        (folder / "untraced" / "99_mine.toml").write_text(ENTRY + sign)
        torch_compile(model)(torch.randn(2))
        assert [site.remedy for site in telemetry.sites] == ["My problem. My advice."]

    def test_for_a_failure(self, folder, telemetry):
        class Broken(nn.Module):
            def forward(self, x):
                raise ValueError("wheel 3 fell off")

        sign = "[[remedy.signs]]\nmessage = 'wheel (?P<which>\\d)'\ndetail = 'It is {which}.'"
        (folder / "failures" / "99_mine.toml").write_text(ENTRY + sign)
        with pytest.raises(ValueError, match="wheel"):
            torch_tensorrt.compile(Broken(), inputs=[torch.randn(2)])
        failure = telemetry.only.failure
        assert (failure.cause, failure.remedy) == ("My problem. It is 3.", "My advice.")

    def test_for_a_keyword(self, folder, telemetry):
        (folder / "settings" / "99_mine.toml").write_text(ENTRY + 'keywords = ["turbo"]')
        compile_model(nn.ReLU(), torch.randn(2), turbo=True)
        assert telemetry.only.ignored_settings_remedies == ("My advice.",)


WATCHING = """
import contextlib, pathlib, sys

read = []

def note(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".toml"):
        read.append(pathlib.Path(arguments[0]))

def folders():
    return {path.parent.name for path in read}

sys.addaudithook(note)
import trt_otel
"""


def test_importing_and_help_read_no_file(tmp_path):
    code = """
from trt_otel.cli.main import COMMANDS, main

trt_otel.Fallback
for command in ([], *([name] for name in COMMANDS)):
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
assert not read, read
main(["explain"])
assert read
"""
    done = python(WATCHING + code, tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_compile_reads_only_what_it_needs_and_only_once(tmp_path):
    code = """
trt_otel.enable_no_gpu()
trt_otel.configure()
import torch, torch_tensorrt

model, x = torch.nn.ReLU(), torch.randn(1, 2, 6, 6)
torch_tensorrt.compile(model, inputs=[x], min_block_size=1)
torch.compile(model, backend="tensorrt", options={"min_block_size": 1})(x)
trt_otel.flush()
assert not read, read
for _ in range(2):
    torch_tensorrt.compile(torch.nn.AvgPool2d(3, divisor_override=5), inputs=[x])
assert folders() == {"advice", "fallbacks"}, read
with contextlib.suppress(Exception):
    torch_tensorrt.compile(model.forward, inputs=[x])
assert folders() == {"advice", "fallbacks", "failures"}, read
assert len(read) == len(set(read)), read
"""
    done = python(WATCHING + code, tmp_path)
    assert done.returncode == 0, done.stderr
