"""The command as a user gets it: from a wheel or a git URL, away from the checkout."""

import shutil
import sys
import sysconfig

import pytest

from tests.support import ROOT, cli, python, run
from trt_otel.storage.reading import read

UV = shutil.which("uv", path=str(ROOT / ".tools/bin")) or shutil.which("uv")

pytestmark = pytest.mark.slow


def install(tmp_path, requirement, *options):
    assert UV, "run `make test`, which installs uv"
    environment = tmp_path / "environment"
    for command in (
        ["venv", "--python", sys.executable, environment],
        ["pip", "install", "--python", environment, *options, requirement],
    ):
        result = run(UV, *command, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    return environment


def lend_the_compiler(environment):
    """Our own packages, after the new environment's: its copy of trt_otel is the one found."""
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "compiler.pth").write_text(sysconfig.get_path("purelib"))


def assert_the_demo_runs(environment, tmp_path):
    result = run(environment / "bin/trt-otel", "demo", "--no-gpu", cwd=tmp_path)
    assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr
    for words in ("[no-GPU mode]", "median.dim x1  no_converter", str(tmp_path / "trt-otel-data")):
        assert words in result.stdout
    (recorded,) = read(tmp_path / "trt-otel-data").compilations
    assert {f.reason for f in recorded.fallbacks} >= {
        "no_converter",
        "converter_rejected",
        "complex_dtype",
    }
    assert [bool(engine.size_bytes) for engine in recorded.engines] == [True] * 3
    assert recorded.fallbacks[0].file.startswith(str(environment))
    assert len(read(tmp_path / "trt-otel-data").profiles) == 1


def assert_the_pages_are_written(environment, tmp_path):
    trace = ROOT / "tests/profile/traces/mixed.json.gz"
    for command, words in ((["report"], "KeywordSpotter"), (["profile", trace], "aten")):
        page = run(environment / "bin/trt-otel", *command, "--format", "html", cwd=tmp_path)
        assert page.returncode == 0 and "<style" in page.stdout and words in page.stdout, (
            page.stderr
        )


def test_from_a_wheel(tmp_path):
    assert run(UV, "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT).returncode == 0
    environment = install(tmp_path, *tmp_path.glob("*.whl"))
    assert not list(environment.glob("lib/*/site-packages/torch*"))
    for command, code in (("demo", 2), ("doctor", 1)):
        result = run(environment / "bin/trt-otel", command, cwd=tmp_path)
        assert (result.returncode, "Traceback" in result.stderr) == (code, False)
        assert "[rtx]" in result.stdout + result.stderr
    listed = run(environment / "bin/trt-otel", "explain", cwd=tmp_path)
    assert (listed.returncode, listed.stdout) == (0, cli("explain", cwd=tmp_path).stdout)
    lend_the_compiler(environment)
    assert_the_demo_runs(environment, tmp_path)
    assert_the_pages_are_written(environment, tmp_path)


def test_from_a_git_url(tmp_path):
    environment = install(tmp_path, f"trt-otel @ git+{ROOT.as_uri()}", "--no-deps")
    lend_the_compiler(environment)
    assert_the_demo_runs(environment, tmp_path)
    assert_the_pages_are_written(environment, tmp_path)


def test_it_can_be_installed_beside_logfire(tmp_path):
    (tmp_path / "beside.txt").write_text("logfire>=6")
    inputs = (ROOT / "pyproject.toml", "beside.txt")
    result = run(UV, "pip", "compile", "--python-version", "3.10", *inputs, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_doctor(tmp_path):
    result = cli("doctor", cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    rows = [line.split(None, 1) for line in result.stdout.splitlines()]
    assert ["torch_tensorrt", "2.14.0"] in rows
    assert ["fast_partition", "attached"] in rows
    assert ["fast_reason", "not in this release"] in rows
    assert "trt-otel-data" in result.stdout


def test_importing_and_instrumenting_load_neither_torch_nor_the_sdk(tmp_path):
    result = python(
        "import sys, trt_otel\n"
        "assert not [name for name in sys.modules if name.startswith('opentelemetry')]\n"
        "trt_otel.instrument()\n"
        "assert not {'torch', 'opentelemetry.sdk'} & sys.modules.keys()\n"
        "assert trt_otel.nogpu.mode.current is None\n"
        "trt_otel.uninstrument()\n"
        "assert not [finder for finder in sys.meta_path if 'trt_otel' in repr(finder)]\n",
        tmp_path,
    )
    assert result.returncode == 0, result.stderr
