"""Whole jobs under `run`, on the real compiler."""

import sys

import pytest

from tests.support import ROOT, cli
from trt_otel.storage.reading import read

pytestmark = pytest.mark.slow


def run(folder, *case):
    command = ["run", "--no-gpu", "--", sys.executable, "-m", "tests.slowness.cases", *case]
    done = cli(*command, cwd=folder, PYTHONPATH=str(ROOT))
    return done, read(folder / "trt-otel-data")


def test_a_compile_that_is_killed_for_memory_is_reported(tmp_path):
    done, recording = run(tmp_path, "killed")
    finished, killed = recording.compilations
    assert (done.returncode, finished.outcome, recording.skipped) == (137, "full", [])
    assert (killed.failure.error_type, killed.failure.step) == ("SIGKILL", "constant_fold")
    assert "killed by SIGKILL" in done.stderr and "cases.py:" in done.stderr


def test_a_kill_in_the_users_own_export_is_reported(tmp_path):
    (graph,) = run(tmp_path, "killed_in_its_own_export")[1].compilations
    assert (graph.model_name, graph.failure.category, graph.failure.phase) == (
        "Doomed",
        "killed",
        "export",
    )


def test_a_job_has_its_imports_export_compile_and_save(tmp_path):
    done, recording = run(tmp_path, "exports_compiles_and_saves")
    (job,) = recording.jobs
    assert done.returncode == 0, done.stderr
    assert job.part_seconds.keys() == {"import", "export", "compile", "save", "unattributed"}
    steps = {(phase.name, phase.subject) for phase in job.phases}
    assert {("import", "torch"), ("import", "torch_tensorrt"), ("export", "Linear")} <= steps
    assert {event.trace_id for event in recording.events} == {job.trace_id}


def test_a_compile_that_its_process_does_not_wait_for_is_interrupted(tmp_path):
    _, recording = run(tmp_path, "stuck", "in the background")
    (graph,) = recording.compilations
    assert (graph.failure.category, graph.failure.phase) == ("interrupted", "build")
    assert "Join that thread" in graph.failure.remedy
