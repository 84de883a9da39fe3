import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.export.backends import Received, values
from tests.export.jobs import IMPORT, ROOT, RUN, finish, lines_in, program, start
from tests.stack.servers import free_port
from trt_otel.cli.main import main
from trt_otel.launch.process import BOOTSTRAP, record
from trt_otel.storage.recording import Recording

LGAMMA = "torchtrt.fallback.nodes.no_converter.torch.ops.aten.lgamma.default"


@pytest.mark.slow
def test_an_unchanged_program_and_its_children_on_the_real_compiler(backend, tmp_path):
    (tmp_path / "build.py").write_text(
        "import multiprocessing\n"
        "from tests.export.real_compile import build\n"
        "child = multiprocessing.get_context('fork').Process(target=build)\n"
        "child.start(); child.join(); build(); print('built'); raise SystemExit(7)\n"
    )
    command = [*RUN, "--no-gpu", "--target-gpu", "sm_86", "--", "sh", "-c", '"$0" build.py']
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url, "TRT_OTEL_NO_GPU_BUILD": "0"}
    result = finish(start([*command, sys.executable], TRT_OTEL_DELIVERY_TIMEOUT="30", **variables))

    assert (result.returncode, result.stdout) == (7, "built\n"), result.stderr
    assert "aten.lgamma.default" in result.stderr and backend.url in result.stderr
    assert [values(span.attributes)[LGAMMA] for span in backend.spans()] == [2, 2]
    assert list(backend.by_process("torchtrt.fallback.nodes").values()) == [2, 2]
    for resource in backend.resources():
        assert resource["torchtrt.no_gpu"] and "8.6" in resource["torchtrt.gpu.name"]


@pytest.mark.slow
def test_opentelemetry_instrument_finds_the_entry_point(backend):
    launcher = Path(sys.executable).with_name("opentelemetry-instrument")
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": backend.url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_LOGS_EXPORTER": "none",
        "TRT_OTEL_NO_GPU": "1",
        "TRT_OTEL_NO_GPU_BUILD": "0",
    }
    result = finish(
        start([launcher, sys.executable, "-m", "tests.export.real_compile"], **variables)
    )
    assert result.returncode == 0, result.stderr
    assert [values(span.attributes)[LGAMMA] for span in backend.spans()] == [2]
    assert backend.total("torchtrt.fallback.nodes") == 2


def test_spawned_children_write_to_one_folder_wherever_they_work(no_compiler, tmp_path, data):
    (tmp_path / "job.py").write_text(
        "import multiprocessing, os\nfrom tests.export.jobs import compile_once\n"
        + "if __name__ != '__main__':\n    os.chdir('path')\n"
        + IMPORT
        + "compile_once()\nif __name__ == '__main__':\n"
        + "    multiprocessing.get_context('spawn').Process(target=int).start()\n"
    )
    result = finish(start([*RUN, "--", sys.executable, "job.py"], PYTHONPATH=no_compiler))
    assert list(Received.from_lines(lines_in(data)).by_process().values()) == [1, 1]
    assert result.stderr.endswith(f"Telemetry: traces and metrics to files in {data}\n")


@pytest.mark.parametrize("export", [True, False])
def test_the_launcher_gets_everything_whatever_is_exported(no_compiler, data, export):
    variables = {
        "PYTHONPATH": os.pathsep.join([no_compiler, str(ROOT)]),
        "OTEL_TRACES_SAMPLER": "always_off",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "2",
    }
    code = IMPORT + "trt_otel.configure(); compile_once('detector'); os.kill(os.getpid(), 9)"
    returncode, recording = record(program(code), environment=variables, export=export)
    (compilation,) = recording.compilations
    assert recording.skipped == []
    assert (returncode, compilation.model_name, compilation.fallback_count) == (137, "detector", 2)
    assert data.exists() == export


@pytest.mark.parametrize(
    "trouble",
    [
        "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))",
        "shutil.rmtree(folder)",
        "[os.remove(entry) for entry in os.scandir(folder)]",
        "open(glob.glob(folder + '/*.jsonl')[0], 'a').write('{\"resourceSp')",
    ],
)
def test_the_launcher_knows_when_its_copy_is_incomplete(no_compiler, trouble):
    code = f"""import glob, resource, shutil\n{IMPORT}
folder = os.environ['_TRT_OTEL_RECORDING']
compile_once()
{trouble}
compile_once('regressed')"""
    variables = {"PYTHONPATH": os.pathsep.join([no_compiler, str(ROOT)])}
    returncode, recording = record(program(code), environment=variables, export=False, quiet=True)
    assert returncode == 0 and recording.losses


def test_a_platforms_variables_are_one_warning_each_and_the_command_runs(no_compiler, data):
    variables = {
        "OTEL_TRACES_SAMPLER": "xray",
        "OTEL_TRACES_EXPORTER": "zipkin",
        "OTEL_PROPAGATORS": "xray",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "many",
        "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "aws_eks",
        "OTEL_PYTHON_METER_PROVIDER": "theirs",
        "OTEL_CONFIG_FILE": "",
    }
    code = IMPORT + "compile_once('detector'); print(os.environ['OTEL_PYTHON_METER_PROVIDER'])"
    result = finish(start([*RUN, *program(code)], PYTHONPATH=no_compiler, **variables))
    assert (result.returncode, result.stdout) == (0, "theirs\n"), result.stderr
    for name in variables.keys() - {"OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS"}:
        assert result.stderr.count(f"trt_otel: {name}") == 1, result.stderr
    recorded = Received.from_lines(lines_in(data))
    assert (len(recorded.spans()), recorded.total()) == (1, 1) and "detector" in result.stderr


WITHOUT_POSIX = """
import importlib, os, pkgutil, signal, subprocess, sys
for name in dir(signal):
    kept = ("SIG_", "SIGINT", "SIGTERM", "SIGABRT", "SIGFPE", "SIGILL", "SIGSEGV", "signal")
    posix = ("SIG", "sig", "pthread_", "struct_siginfo", "alarm", "setitimer", "pause")
    if name.startswith(posix) and not name.startswith(kept):
        delattr(signal, name)
for name in "fork register_at_fork getuid geteuid getpgid getpgrp killpg setsid".split():
    delattr(os, name)
sys.modules.update(fcntl=None, resource=None, termios=None)
"""


def test_with_the_posix_only_calls_taken_away(no_compiler, backend, data):
    child = f"""{WITHOUT_POSIX}
from tests.export.jobs import compile_once
{IMPORT}compile_once('detector')"""
    launcher = f"""{WITHOUT_POSIX}
import trt_otel
for module in pkgutil.walk_packages(trt_otel.__path__, "trt_otel.", onerror=str):
    try:
        module.name.endswith("__main__") or importlib.import_module(module.name)
    except ImportError as error:
        assert "torch" in str(error) or "tensorrt" in str(error), module.name
from trt_otel.cli.main import main
assert main(["run", "--", sys.executable, "-c", {child!r}]) == 0
assert main(["send"]) == 1 and main(["report"]) == 0
"""
    (Path(no_compiler) / "torch.py").write_text("raise ImportError('no torch')")
    (Path(no_compiler) / "torch_tensorrt.py").write_text("raise ImportError('no torch')")
    backend.answer = (401, {}, b"")
    variables = {
        "TRT_OTEL_PUSHGATEWAY": backend.url,
        "OTEL_METRICS_EXPORTER": "prometheus",
        "OTEL_EXPORTER_PROMETHEUS_PORT": str(free_port()),
    }
    result = finish(start([sys.executable, "-c", launcher], PYTHONPATH=no_compiler, **variables))
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    assert "detector" in result.stdout and list(data.glob("undelivered/pushgateway-*"))


def test_a_bad_setting_in_a_child_is_logged_and_the_program_runs_on(no_compiler, data):
    code = "os.environ['TRT_OTEL_MAX_SPOOL_MB'] = 'lots'\n" + IMPORT + "compile_once('detector')"
    result = finish(start([*RUN, *program(code)], PYTHONPATH=no_compiler))
    assert result.returncode == 0 and not data.exists()
    assert "TRT_OTEL_MAX_SPOOL_MB='lots'" in result.stderr and "detector" in result.stderr


def test_a_child_that_never_compiles_imports_next_to_nothing_and_keeps_its_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = True")
    code = f"""
import sys, sitecustomize
assert sitecustomize.MINE and {BOOTSTRAP!r} not in sys.path
print(sorted(name for name in sys.modules if name.startswith(("trt_otel.", "opentelemetry"))))
"""
    result = finish(start([*RUN, "--", sys.executable, "-c", code], PYTHONPATH=str(tmp_path)))
    loaded = [
        "trt_otel.launch",
        "trt_otel.launch.import_hook",
        "trt_otel.launch.job_phases",
        "trt_otel.runtime",
        "trt_otel.runtime.importing",
    ]
    assert result.stdout == f"{loaded}\n", result.stderr


def test_a_python_without_trt_otel_runs_as_usual(tmp_path, capfd):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    code = "import importlib.util; print(importlib.util.find_spec('trt_otel'))"
    command = [str(tmp_path / "bare" / "bin" / "python"), "-c", code]
    assert record(command, environment={"PYTHONPATH": ""}) == (0, Recording())
    assert capfd.readouterr() == ("None\n", "")


COUNTS_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, watched := [{}])
print("ready", flush=True)
signal.sigtimedwait(watched, 30)
sys.exit(41 if signal.sigtimedwait(watched, 0.4) is None else 42)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_is_passed_on(number):
    launcher = start([*RUN, "--", sys.executable, "-c", COUNTS_SIGNALS.format(int(number))])
    assert launcher.stdout.readline() == "ready\n"
    launcher.send_signal(number)
    assert finish(launcher).returncode == 41


@pytest.mark.parametrize("to_the_launcher_first", [False, True])
def test_a_signal_to_the_process_group_reaches_the_child_once(to_the_launcher_first):
    command = [*RUN, "--", sys.executable, "-c", COUNTS_SIGNALS.format(int(signal.SIGTERM))]
    launcher = start(["setsid", *command])
    assert launcher.stdout.readline() == "ready\n"
    if to_the_launcher_first:  # As `timeout` does.
        launcher.send_signal(signal.SIGTERM)
    os.killpg(launcher.pid, signal.SIGTERM)
    assert finish(launcher).returncode == 41


def test_ctrl_c_reaches_the_child_once():
    keyboard, terminal = pty.openpty()
    reset = ["env", "--default-signal=INT"]  # A shell's background jobs ignore it.
    command = [*RUN, "--", sys.executable, "-c", COUNTS_SIGNALS.format(int(signal.SIGINT))]
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    launcher = subprocess.Popen(["setsid", "--ctty", *reset, *command], **pipes)
    try:
        assert launcher.stdout.readline() == b"ready\n"
        os.write(keyboard, b"\x03")
        assert finish(launcher).returncode == 41
    finally:
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--"], "give a command"),
        (["--", "./missing"], "cannot run './missing'"),
        (["--no-gpu", "--target-gpu", "fast", "true"], "--target-gpu='fast'"),
        (["--target-gpu", "8.9", "true"], "needs --no-gpu"),
    ],
)
def test_bad_usage(capsys, arguments, said):
    assert main(["run", *arguments]) == 2
    assert said in capsys.readouterr().err


def test_a_bad_setting_stops_the_command_from_starting(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("TRT_OTEL_PUSHGATEWAY", "a gateway")
    assert main(["run", "--", "touch", "started"]) == 2
    assert "TRT_OTEL_PUSHGATEWAY" in capsys.readouterr().err and not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("options", "code", "hinted"), [([], 1, True), ([], 0, False), (["--no-gpu"], 1, False)]
)
def test_a_failure_with_no_driver_points_to_no_gpu_mode(tmp_path, options, code, hinted):
    command = [*RUN, *options, "--", sys.executable, "-c", f"raise SystemExit({code})"]
    result = finish(start(command, PATH=str(tmp_path)))
    assert (result.returncode, "--no-gpu" in result.stderr) == (code, hinted)
