"""Under `run`, one span covers the command, and all that its processes do goes under it."""

import json
import sys
import time
from pathlib import Path

import pytest

from tests.export.backends import values
from tests.export.jobs import IMPORT, PRELUDE, RUN, finish, program, start, until
from trt_otel.cli.main import main
from trt_otel.launch import job_time
from trt_otel.storage.reading import read

TRACE, PARENT = "ab" * 16, "cd" * 8


@pytest.fixture
def run(no_compiler, backend):
    def run(*command, launcher=RUN, **variables):
        known = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url, "TRT_OTEL_DELIVERY_TIMEOUT": "20"}
        return start([*launcher, "--", *command], PYTHONPATH=no_compiler, **known | variables)

    return run


def test_ranks_imports_and_the_rest_are_its_children_and_traceparent_its_parent(
    run, backend, no_compiler, tmp_path
):
    Path(no_compiler, "heavy.py").write_text("import time, heavier; time.sleep(0.2)")
    Path(no_compiler, "heavier.py").write_text("import time; time.sleep(0.2)")
    rank = PRELUDE + "import heavy\n" + IMPORT + "time.sleep(0.6); compile_once()"
    (tmp_path / "rank.py").write_text(rank)
    command = ["sh", "-c", '"$0" "$1" & "$0" "$1"; wait; exit 3', sys.executable, "rank.py"]
    done = finish(run(*command, TRACEPARENT=f"00-{TRACE}-{PARENT}-01"))

    (job,) = backend.spans("torchtrt.job")
    assert (job.trace_id.hex(), job.parent_span_id.hex(), job.status.code) == (TRACE, PARENT, 2)
    children = [span for span in backend.spans(None) if span.parent_span_id == job.span_id]
    assert {span.trace_id for span in backend.spans(None)} == {job.trace_id}
    assert [span.name for span in children].count("torchtrt.compile") == 2
    assert {span.name for span in children} == {
        f"torchtrt.{name}" for name in ("compile", "import", "unattributed")
    }
    subjects = [(values(s.attributes).get("torchtrt.step.subject"), s) for s in children]
    heavy = [
        s.end_time_unix_nano - s.start_time_unix_nano for name, s in subjects if name == "heavy"
    ]
    assert len(heavy) == 2 and min(heavy) >= 0.4e9 and "heavier" not in dict(subjects)
    parts = [v for name, v in values(job.attributes).items() if name.endswith(".duration")]
    assert sum(parts) == pytest.approx((job.end_time_unix_nano - job.start_time_unix_nano) / 1e9)
    assert "The job  sh rank.py" in done.stderr and TRACE in done.stderr


def test_a_report_of_the_folder_has_the_job(no_compiler, data, capsys):
    finish(start([*RUN, "--", *program(IMPORT + "compile_once()")], PYTHONPATH=no_compiler))
    recording = read(data)
    assert recording.skipped == []
    assert recording.jobs[0].trace_id == recording.compilations[0].trace_id
    assert main(["report", "--format", "json"]) == 0
    (job,) = json.loads(capsys.readouterr().out)["jobs"]
    assert (job["exit_code"], sum(job["part_seconds"].values())) == (
        0,
        pytest.approx(job["seconds"]),
    )


def test_a_servers_trace_ends_while_it_runs_and_later_compiles_link_to_it(run, backend):
    hurried = (
        "import sys; from trt_otel.telemetry import parents; parents.JOB_SECONDS = 6\n"
        "from trt_otel.cli.main import main; sys.exit(main(sys.argv[1:]))"
    )
    code = IMPORT + "compile_once(); sys.stdin.read(); compile_once(); compile_once()"
    launcher = [sys.executable, "-c", hurried, "run"]
    server = run(*program(code), launcher=launcher, TRACEPARENT=f"00-{TRACE}-{PARENT}-01")
    until(lambda: backend.spans("torchtrt.job"), timeout=60)
    assert "its first" in finish(server).stderr
    (job,), (first, *later) = backend.spans("torchtrt.job"), backend.spans()
    assert first.parent_span_id == job.span_id and "process.exit.code" not in values(job.attributes)
    assert len({span.trace_id for span in (job, *later)}) == 3
    assert [(span.parent_span_id, span.links[0].span_id) for span in later] == [
        (b"", job.span_id)
    ] * 2


def test_a_process_adds_only_so_many_records_to_it(run, backend):
    code = "from trt_otel.telemetry import parents; parents.JOB_RECORDS = 2\n" + IMPORT
    finish(run(*program(code + "for _ in range(3): compile_once()")))
    assert [bool(span.parent_span_id) for span in backend.spans()] == [True, True, False]


def test_a_process_that_exports_elsewhere_is_no_part_of_its_trace(run, make, backend):
    other = make().start()
    finish(run(*program(IMPORT + f"trt_otel.configure(endpoint={other.url!r}); compile_once()")))
    assert [span.parent_span_id for span in other.spans()] == [b""]
    assert backend.requests == []


def test_a_job_that_is_not_sampled_has_no_span_at_all(run, backend):
    sampler = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}
    finish(run(*program(IMPORT + "compile_once()"), **sampler))
    assert (backend.spans(None), backend.total()) == ([], 1)


def test_a_command_that_compiles_nothing_sends_nothing(run, backend):
    assert finish(run(*program("import asyncio"))).returncode == 0
    assert backend.requests == []


def test_timing_an_import_changes_neither_its_traceback_nor_its_warnings(run, no_compiler):
    old = "import warnings; warnings.warn('old', DeprecationWarning, stacklevel=2); 1 / 0"
    Path(no_compiler, "old.py").write_text(old)
    command = [sys.executable, "-c", "import old"]
    plain = finish(start(command, PYTHONPATH=no_compiler)).stderr
    assert "DeprecationWarning" in plain and finish(run(*command)).stderr.startswith(plain)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/bin/python3 -u jobs/build.py --token secret", "python3 build.py"),
        ("torchrun --nproc-per-node 2 -m jobs.build secret", "torchrun -m jobs.build"),
        ("build --from=https://user:secret@host/a.py", "build"),
    ],
)
def test_no_argument_but_the_script_is_recorded(command, name, tmp_path):
    (tmp_path / "job-phases").write_text("export\tNet\t1\t5\t9\t\nimport\ttor")
    job = job_time.record(command.split(), time.time_ns(), 0, tmp_path, read([]))
    assert job.command == name
