"""A compile whose process dies is found by whoever reads its folder next."""

import json
import os
import shutil
import signal
import sys
import time

import pytest

from tests.export.backends import Received, values
from tests.export.jobs import IMPORT, RUN, finish, job, lines_in, program, start, until
from tests.support import cli
from trt_otel.cli.main import main
from trt_otel.export import recovery
from trt_otel.storage.reading import read

BEGIN = "trt_otel.configure(); compile_once(); Compiling()\n"
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
NO_CORE = "import ctypes, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
DEATHS = {"SIGKILL": KILL, "SIGABRT": "os.abort()", "SIGSEGV": "ctypes.string_at(0)"}


def killed_in(folder):
    recording = read(folder)
    assert recording.losses == []
    (graph,) = (each for each in recording.compilations if each.failure)
    return graph


def failed(received):
    spans = received.spans()
    return [span for span in spans if values(span.attributes)["torchtrt.outcome"] == "failed"]


@pytest.mark.parametrize("death", [*DEATHS.values(), "os._exit(0)"])
def test_the_folder_has_its_phase_pass_line_and_memory(death, data):
    job(NO_CORE + BEGIN + death)
    graph = killed_in(data)
    failure = graph.failure
    assert (graph.outcome, failure.category, failure.location) == ("failed", "killed", "build.py:7")
    assert (failure.error_type, failure.phase, failure.step) == ("Killed", "lower", "constant_fold")
    assert 10e6 < graph.peak_memory_bytes < 10e9 and "GB" in failure.cause
    walked = [(p.step or p.name, p.error_type) for phase in graph.phases for p in phase.walk()]
    assert walked == [
        *(("export", ""), ("lower", "Killed")),
        *(("repair_input_as_output", ""), ("constant_fold", "Killed")),
    ]
    (run,) = read(data).runs  # The compile that finished is of the same process, and hides nothing.
    assert (len(run.compilations), run.outcome) == (2, "failed")


def test_report_shows_it_and_the_gate_fails_it_from_the_folder_or_the_file(data, capsys):
    job(BEGIN + KILL)
    assert main(["report"]) == 0
    assert "Killed in lower (killed)" in capsys.readouterr().out
    for target in (data, *data.glob("traces-*")):
        assert main(["check", "--update", str(target)]) == 1
        assert "constant_fold" in capsys.readouterr().out


@pytest.mark.parametrize("reader", ["next job", "send"])
def test_it_is_exported_once_as_its_owners(reader, backend, data, tmp_path):
    endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url, "TRT_OTEL_DELIVERY_TIMEOUT": "20"}
    job(BEGIN + KILL, **endpoint, OTEL_RESOURCE_ATTRIBUTES="team=vision")
    for _ in range(2):
        done = cli("send", cwd=tmp_path, **endpoint) if reader == "send" else None
        done = done or job("trt_otel.configure()", **endpoint, OTEL_RESOURCE_ATTRIBUTES="team=b")
        assert done.returncode == 0, done.stderr
    (span,) = failed(backend)
    assert values(span.attributes)["torchtrt.failure.category"] == "killed"
    assert len([each for each in backend.spans(None) if each.trace_id == span.trace_id]) == 5
    assert list(backend.by_process().values()) == [1, 1]  # Neither count resets the other.
    assert {resource["team"] for resource in backend.resources()} == {"vision"}
    assert killed_in(data).trace_id == span.trace_id.hex()


def test_a_job_with_no_endpoint_leaves_it_to_one_that_has(backend, no_compiler):
    code = f"trt_otel.configure(endpoint={backend.url!r}, delivery_timeout=20)\n"
    command = program(IMPORT + code + "Compiling()\n" + KILL)
    finish(start([*RUN, "--", *command], PYTHONPATH=no_compiler))
    job(code)
    assert [values(span.attributes)["error.type"] for span in backend.spans()] == ["SIGKILL"]


def test_jobs_that_start_together_export_it_once(data):
    job(BEGIN + KILL)
    for each in [start(program("trt_otel.configure()")) for _ in range(4)]:
        assert finish(each).returncode == 0
    assert len(failed(Received.from_lines(lines_in(data)))) == 1
    assert killed_in(data).failure.step == "constant_fold"
    for journal in data.glob("*.killed"):
        journal.unlink()
    assert killed_in(data).failure.step == "constant_fold"


def test_send_says_when_the_endpoint_does_not_take_it(make, tmp_path):
    backend = make()
    endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url}
    job("trt_otel.configure(); Compiling()\n" + KILL, **endpoint)
    assert cli("send", cwd=tmp_path, **endpoint).returncode == 1
    backend.start()
    assert cli("send", cwd=tmp_path, **endpoint).returncode == 0
    assert len(failed(backend)) == 1


def test_one_that_is_running_is_shown_as_running_and_left_alone(data, capsys):
    running = start(program(BEGIN + "print(flush=True); input()"))
    running.stdout.readline()
    job("trt_otel.configure()")
    assert main(["report"]) == 0
    out = capsys.readouterr().out
    assert "net  running" in out and "phase `lower`, at `constant_fold`" in out
    assert main(["report", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["models"][0]["latest_run"]["outcome"] == "running"
    assert main(["check", "--update", str(data)]) == 2
    assert "still running" in capsys.readouterr().err
    running.kill()
    finish(running)
    assert killed_in(data)


def test_a_forked_child_does_not_keep_it_alive(data):
    parent = start(program(BEGIN + f"if os.fork(): {KILL}\nprint(flush=True); sys.stdin.read()"))
    parent.stdout.readline()
    parent.wait()
    assert killed_in(data)
    assert finish(parent).returncode == -signal.SIGKILL


def test_on_another_machine_it_is_running_until_its_journal_is_stale(data, monkeypatch):
    job(BEGIN + KILL)
    (path,) = data.glob("*.running")
    header, rest = path.read_text().split("\n", 1)
    path.write_text(json.dumps(json.loads(header) | {"machine": "another"}) + "\n" + rest)
    job("trt_otel.configure()")
    assert read(data).latest[0].outcome == "running"
    later = time.time() + 120
    monkeypatch.setattr(time, "time", lambda: later)
    assert killed_in(data)


def test_a_long_phase_keeps_its_time_and_memory_fresh(data):
    code = BEGIN + "held = b'x' * 300_000_000; print(flush=True); input()"
    running = start(program(code), OTEL_METRIC_EXPORT_INTERVAL="50")
    running.stdout.readline()
    until(lambda: read(data).compilations[-1].peak_memory_bytes > 300e6)
    running.kill()
    finish(running)


def test_a_torn_line_costs_only_itself_and_a_damaged_journal_stops_the_gate(data):
    job(BEGIN + KILL)
    (path,) = data.glob("*.running")
    path.write_bytes(path.read_bytes()[:-20])
    assert killed_in(data).failure.step == "repair_input_as_output"
    path.write_bytes(path.read_bytes().replace(b'"began"', b"began", 1))
    assert "line 3 is damaged" in read(data).losses[0].cause
    assert main(["check", "--update", str(data)]) == 2


def test_a_compile_that_ends_leaves_nothing_behind(backend, data):
    done = job("trt_otel.configure(); Compiling().end()", OTEL_EXPORTER_OTLP_ENDPOINT=backend.url)
    assert (done.stderr, len(backend.spans()), data.exists()) == ("", 1, False)


@pytest.mark.parametrize("room", [0, 100, 900, None])
def test_a_full_or_unwritable_folder_fails_no_job(room, backend, data):
    full = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))\n"
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url, "TRT_OTEL_DELIVERY_TIMEOUT": "20"}
    if room is None:  # Even root can make nothing below a file.
        full, variables["TRT_OTEL_DIR"] = "", f"{os.devnull}/data"
    done = job("trt_otel.configure()\n" + full + "Compiling().end()", **variables)
    assert (done.returncode, done.stderr, len(backend.spans())) == (0, "", 1)
    assert not data.exists()


def test_a_kill_on_a_full_disk_still_stops_the_gate(data):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); Compiling()\n"
    job("trt_otel.configure(); compile_once()\n" + full + KILL)
    until(lambda: read(data).losses)
    assert main(["check", "--update", str(data)]) == 2


def test_only_the_newest_exported_journals_are_kept(data, monkeypatch):
    job(BEGIN + KILL)
    (path,) = data.glob("*.running")
    for number in range(1, 4):
        shutil.copy(path, str(path).replace("-0.running", f"-{number}.running"))
    monkeypatch.setattr(recovery, "_MOST_KEPT", 2)
    recovery.export_all(recovery.routes.Settings(directory=data, delivery_timeout=60))
    assert [each.suffix for each in data.glob("compile-*")] == [".killed"] * 2


@pytest.mark.parametrize("shell", [False, True])
@pytest.mark.parametrize("name", DEATHS)
def test_run_knows_the_signal_and_exports_it(name, shell, no_compiler, backend, data):
    command = program(NO_CORE + IMPORT + "compile_once(); Compiling()\n" + DEATHS[name])
    command = ["sh", "-c", '"$@"; exit $?', "sh", *command] if shell else command
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url, "TRT_OTEL_DELIVERY_TIMEOUT": "20"}
    done = finish(start([*RUN, "--", *command], PYTHONPATH=no_compiler, **variables))
    assert done.returncode == 128 + signal.Signals[name]
    remedy = "lack of memory" if name == "SIGKILL" else "PYTHONFAULTHANDLER"
    for words in (
        f"killed, probably by {name}" if shell else f"killed by {name}",
        "`constant_fold`",
        "build.py:7",
        remedy,
    ):
        assert words in done.stderr
    (span,), (job_span,) = failed(backend), backend.spans("torchtrt.job")
    assert (values(span.attributes)["error.type"], span.parent_span_id) == (name, job_span.span_id)
    assert killed_in(data).failure.error_type == name


def test_a_rank_that_starts_after_the_kill_does_not_hide_it(no_compiler, data):
    first, late = (
        program(IMPORT + code)[-1] for code in ("Compiling()\n" + KILL, "compile_once()")
    )
    command = ["sh", "-c", '"$0" -c "$1"; sleep 0.5; "$0" -c "$2"', sys.executable, first, late]
    done = finish(start([*RUN, "--", *command], PYTHONPATH=no_compiler))
    assert "Killed in lower (killed)" in done.stderr and read(data).latest[0].was_killed
    finish(start([*RUN, "--", sys.executable, "-c", late], PYTHONPATH=no_compiler))
    assert not read(data).latest[0].was_killed  # A later job has mended it.


@pytest.mark.parametrize("ending", ["", " || true"])
def test_the_gate_fails_a_command_that_was_killed(ending, no_compiler, data):
    script = f'TRT_OTEL_NO_GPU=0 "$@"{ending}'  # That mode needs torch.
    command = ["sh", "-c", script, "sh", *program(IMPORT + BEGIN + KILL)]
    check = [sys.executable, "-m", "trt_otel", "check", "--update", "--", *command]
    done = finish(start(check, PYTHONPATH=no_compiler))
    assert (done.returncode, data.exists()) == (1, False), done.stderr
    assert "does not compile (killed)" in done.stdout
