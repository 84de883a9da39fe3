"""What `import trt_otel` gives."""

import dataclasses
import inspect
import random
from importlib import metadata

import trt_otel
from trt_otel import records
from trt_otel.runtime import events

COMPILATION = trt_otel.Compilation(
    model_name="Net", frontend="export", outcome="full", start_ns=1, end_ns=2
)
SITE = trt_otel.UntracedSite(model_name="Net", reason="graph_break", file="net.py", line=3)


def test_dir_lists_the_public_names_and_every_record():
    assert set(trt_otel.__all__) <= set(dir(trt_otel))
    assert set(records.__all__) <= set(trt_otel.__all__)


def test_every_public_name_has_a_docstring_of_its_own():
    for name in trt_otel.__all__:
        docstring = inspect.getdoc(getattr(trt_otel, name))
        assert docstring and not docstring.startswith(f"{name}("), name


def test_the_distribution_has_the_packages_version():
    assert metadata.version("trt-otel") == trt_otel.__version__


def test_a_decorated_callback_can_still_be_called_and_removed():
    seen = []

    @trt_otel.on_compilation
    def note(compilation):
        """Notes it."""
        seen.append(compilation)
        return len(seen)

    assert (note(COMPILATION), note(compilation=COMPILATION)) == (1, 2)
    assert (note.__name__, note.__doc__) == ("note", "Notes it.")
    events.publish(COMPILATION)
    note()
    trt_otel.on_compilation(seen.append).remove()
    events.publish(COMPILATION)
    assert len(seen) == 3


def test_each_callback_gets_its_own_kind_and_a_site_comes_once(telemetry, caplog):
    caplog.set_level("INFO", "trt_otel")
    elsewhere = dataclasses.replace(SITE, line=4)
    for event in (SITE, COMPILATION, dataclasses.replace(SITE, time_ns=5), elsewhere):
        events.publish(event)
    assert (telemetry.compilations, telemetry.sites) == ([COMPILATION], [SITE, elsewhere])
    assert telemetry.counts("torchtrt.untraced.sites", "torchtrt.model.name") == {"Net": 2}
    assert "Net: torch.compile leaves work in PyTorch at net.py:3 (graph_break" in caplog.text


def test_a_trial_is_labelled_and_production_is_not(telemetry):
    for trial in ({}, {"dry_run": True}, {"no_gpu": True}):
        events.publish(dataclasses.replace(COMPILATION, **trial))
    counted = telemetry.counts("torchtrt.compilations", "torchtrt.trial")
    assert counted == {"None": 1, "dry_run": 1, "no_gpu": 1}


def test_a_seeded_program_keeps_its_numbers_and_gets_new_ids(telemetry):
    drawn = []
    for _ in range(2):
        random.seed(0)
        events.publish(COMPILATION)
        drawn.append(random.random())
    assert drawn == [random.Random(0).random()] * 2
    assert len({span.context.trace_id for span in telemetry.spans()}) == 2
