"""The ranks of one job each compile the model. The summary and the report agree on it."""

import io
import json

from tests.report import samples
from tests.report.samples import CUMSUM, compilation, later
from trt_otel.cli.output import print_summary
from trt_otel.storage.reading import read


def summary(folder):
    print_summary(read(folder), file := io.StringIO())
    return file.getvalue()


def test_eight_ranks_are_not_added_up(cli, tmp_path):
    for _ in range(8):
        samples.record(tmp_path, compilation())
    headline = summary(tmp_path).strip().splitlines()[:2]
    assert cli("report", tmp_path).out.splitlines()[:2] == headline
    assert "8 processes compiled it, with the same result." in summary(tmp_path)


def test_the_worst_rank_stands_for_the_job_and_a_later_job_for_itself(cli, tmp_path):
    def outcome():
        (model,) = json.loads(cli("report", tmp_path, "--format", "json").out)["models"]
        return model["latest_run"]["outcome"]

    samples.record(tmp_path, samples.failed())
    samples.record(tmp_path, later(compilation(), 1))
    assert outcome() == "failed"
    samples.record(tmp_path, later(compilation(fallbacks=(CUMSUM,)), 60))
    assert outcome() == "partial"
    assert "3 processes compiled it, with different results, and 1 failed." in summary(tmp_path)
