import json

import pytest

from tests.report import samples
from trt_otel.cli.main import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)

    def run(*arguments):
        return main(list(arguments)), " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.fixture(params=["check", "diff"])
def gate(request, cli, tmp_path):
    def compare(before, after, *options, damage=lambda file: None):
        samples.record(tmp_path / "before", *before)
        damage(samples.record(tmp_path / "after", *after))
        if request.param == "diff":
            return cli("diff", "before", "after", *options)
        assert cli("check", "before", "--update")[0] == 0
        return cli("check", "after", *options)

    return compare


@pytest.fixture
def against_version_1(cli, tmp_path):
    def check(models, *records):
        (tmp_path / "trt-otel-baseline.json").write_text(
            json.dumps({"version": 1, "models": models})
        )
        samples.record(tmp_path / "after", *records)
        return cli("check", "after")

    return check
