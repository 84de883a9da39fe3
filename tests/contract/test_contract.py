"""Programs that follow the docs keep working, and what they stored keeps opening."""

import gzip
import json
from pathlib import Path

from msgspec.structs import astuple

from tests.contract import names
from tests.support import counts
from trt_otel.cli.main import main
from trt_otel.compare import commands
from trt_otel.storage import baseline
from trt_otel.storage.reading import read

HERE = Path(__file__).parent
PROMISED = set(names.PROMISES.read_text().splitlines())
RECORDING, BASELINE = HERE / "stored/recording-1", HERE / "stored/baseline-1.json"
# Real compiles in no-GPU mode, by two processes. baseline-2.json is that of Mask R-CNN's.
WHOLE_MODELS = HERE / "stored/recording-2"
WORDS = ("remedy", "explanation", "needs_attention")


def test_no_promised_name_is_gone():
    assert PROMISED - names.current() == set()


def test_every_public_name_is_promised():
    assert names.current() - PROMISED == set(), "`make docs` adds these, for good"


def test_a_stored_recording_opens_whole():
    recording = read(RECORDING)
    assert recording.skipped == []
    detector, swallowed = recording.compilations
    assert (detector.model_name, detector.model_version, detector.outcome) == (
        "Detector",
        "1",
        "partial",
    )
    assert counts(detector) == {
        "no_converter.torch.ops.aten.cummax.default": 1,
        "parent_fallback._operator.getitem": 1,
    }
    assert (detector.fallbacks[0].location, detector.fallbacks[0].boundaries) == (
        "detector.py:18",
        2,
    )
    assert [(engine.id, engine.size_bytes > 0) for engine in detector.engines] == [
        (0, True),
        (1, True),
    ]
    assert [section.placement for section in detector.sections] == [
        "tensorrt",
        "pytorch",
        "tensorrt",
    ]
    assert {"export", "lower", "partition", "convert", "build"} <= detector.phase_seconds().keys()
    assert (swallowed.failure.category, swallowed.failure.swallowed) == ("build", True)
    assert swallowed.dynamo.compile_id == "0/0"
    assert detector.uncounted_operators == ("torch.ops.aten.cummax.default",)


def keeps(old, new):
    """Whether `new` has all that `old` has. It may have more keys, and other wording."""
    if isinstance(old, dict):
        return all(k in new and (k in WORDS or keeps(v, new[k])) for k, v in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(keeps, old, new))
    return old == new


def test_the_json_report_keeps_its_fields(capsys):
    assert main(["report", str(RECORDING), "--format", "json"]) == 0
    stored = json.loads((HERE / "stored/report-1.json").read_text())
    assert keeps(stored, json.loads(capsys.readouterr().out))


def test_a_stored_baseline_opens_and_passes_its_recording():
    assert baseline.read(BASELINE).models["Detector"][0].engines == 2
    assert main(["check", str(RECORDING), "--baseline", str(BASELINE)]) == 0


def test_a_stored_recording_of_whole_models_opens_whole():
    recording = read(WHOLE_MODELS)
    assert recording.skipped == []
    runs = {run.model_name: run for run in recording.latest}
    assert (len(runs["MaskRCNN"].compilations), len(runs["MaskRCNN"].untraced)) == (40, 11)
    assert [(site.reason, site.location) for site in runs["Transcriber"].untraced] == [
        ("graph_break", "/src/speech.py:36"),
        ("frame_skipped", "/src/speech.py:38"),
    ]
    assert round(runs["Transcriber"].profile.work_share, 3) == 0.462
    assert runs["Stream"].failures[0].location == "/src/speech.py:49"
    assert runs["SqueezeNet"].saves[0].size_bytes == 5_109_651
    assert runs["SqueezeNet"].compilations[0].ignored_settings == ("enabled_precisions",)


def test_the_json_report_of_whole_models_keeps_its_fields(capsys):
    assert main(["report", str(WHOLE_MODELS), "--format", "json"]) == 0
    stored = json.loads(gzip.decompress((HERE / "stored/report-2.json.gz").read_bytes()))
    assert keeps(stored, json.loads(capsys.readouterr().out))


def test_a_stored_baseline_with_sites_opens_and_passes_its_recording(capsys):
    stored = HERE / "stored/baseline-2.json"
    assert sum(map(len, baseline.read(stored).models["MaskRCNN"][0].untraced.values())) == 11
    (file,) = [f for f in WHOLE_MODELS.iterdir() if b"MaskRCNN" in gzip.decompress(f.read_bytes())]
    assert main(["check", str(file), "--baseline", str(stored)]) == 0
    unseen, note, result = capsys.readouterr().out.splitlines()
    assert "did not look for hazards" in unseen
    assert ("does not record how much work" in note, result) == (
        True,
        "No new fallback in 1 model.",
    )


def test_a_stored_baseline_with_work_opens_and_passes_its_recording(capsys):
    stored, recording = HERE / "stored/baseline-3.json", HERE / "stored/recording-3"
    _, entry = baseline.read(stored).models["Twin"]
    assert (entry.command, astuple(entry.in_engines)[:3]) == ("python twins.py", (42, 5152, 100))
    assert {graph.dynamo.reused_from for graph in read(recording).compilations} == {"", "Encoder"}
    assert main(["check", str(recording), "--baseline", str(stored)]) == 0
    assert capsys.readouterr().out.endswith("\nNo new fallback in 2 models.\n")


def test_a_stored_baseline_with_hazards_opens_and_passes_its_recording(capsys):
    stored, recording = HERE / "stored/baseline-4.json", HERE / "stored/recording-5"
    (hazard,) = read(recording).latest[0].hazards
    assert (hazard.key, hazard.location) == ("state_update_dropped.total", "/src/stream.py:13")
    assert hazard.confirmed
    assert main(["check", str(recording), "--baseline", str(stored)]) == 0
    assert "hazard  Stream: the compile changes its answer" in capsys.readouterr().out


def test_a_stored_recording_that_names_its_format_opens_whole():
    recording = read(HERE / "stored/recording-4")
    assert recording.skipped == []
    gamma, branching = recording.runs
    assert counts(gamma.compilations[0]) == {"no_converter.torch.ops.aten.lgamma.default": 1}
    assert (gamma.engine_count, gamma.profile.engine_calls, gamma.saves[0].line) == (2, 2, 21)
    assert [site.location for site in branching.untraced] == ["/src/four.py:14"]
    assert [graph.outcome for graph in branching.compilations] == ["full", "full"]


def test_a_stored_job_with_a_slow_cause_and_a_killed_compile_opens_whole():
    stored = HERE / "stored/recording-6"
    recording = read(stored)
    (job,), runs = recording.jobs, {run.model_name: run for run in recording.runs}
    assert (recording.skipped, job.command, job.exit_code) == ([], "python six.py", 137)
    assert [cause.cause for cause in runs["Sequential"].slow_causes] == ["cache_miss"]
    assert runs["Sequential"].compilations[0].engines[0].cache_key.inputs == ("f32 [1, 3, 8, 8]",)
    (from_the_journal,) = read(list(stored.glob("*.killed"))).compilations
    assert [from_the_journal] == list(runs["Positioned"].compilations)
    failure = from_the_journal.failure
    assert (failure.error_type, failure.step) == ("SIGKILL", "constant_fold")


def test_commands_keep_the_names_that_baselines_hold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = commands.name_of(["python", "examples/detector.py"], Path("examples/baseline.json"))
    assert name == "python detector.py #3621ee03"
    assert commands.name_of_recording(["Twin", "Encoder"]) == "a recording #7bdb00b3"
