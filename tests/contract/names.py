"""Finds the names that the docs promise. `python -m tests.contract.names` adds the new ones."""

import argparse
import dataclasses
import inspect
import re
from pathlib import Path

import trt_otel
from docs import generate
from trt_otel import records
from trt_otel.advice import catalogue
from trt_otel.cli import main
from trt_otel.export import resource
from trt_otel.records import hazards, reasons
from trt_otel.telemetry import schema

PROMISES = Path(__file__).with_name("names.txt")
PACKAGE = Path(trt_otel.__file__).parent
# A record's fields are all promised, and of its methods and properties those that the docs show.
SHOWN = {"Fallback": ["location"], "UntracedSite": ["location"], "Hazard": ["location"]}
SHOWN |= {"ModelRun": ["by_model", "hazards"]}


def python_names():
    for name in trt_otel.__all__:
        yield f"python {name}"
        value = getattr(trt_otel, name)
        if inspect.isfunction(value):
            for index, parameter in enumerate(inspect.signature(value).parameters.values()):
                place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else index
                need = "required" if parameter.default is parameter.empty else "optional"
                yield f"argument {name} {parameter.name} {place} {need}"
    for name in records.__all__:
        record = getattr(records, name)
        shown = (member for member in SHOWN.get(name, ()) if hasattr(record, member))
        members = (*(field.name for field in dataclasses.fields(record)), *shown)
        yield from (f"record {name}.{member}" for member in members)


def command_names():
    parser = main.build_parser(main.COMMANDS)
    (commands,) = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    for name, command in commands.choices.items():
        yield f"command {name}"
        for action in command._actions:
            for flag in set(action.option_strings) - {"-h", "--help"}:
                yield f"flag {name} {flag}"
                yield from (f"flag {name} {flag} {choice}" for choice in action.choices or ())


def variables():
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    return set(re.findall(r'"(TRT_OTEL_[A-Z_]+)"', source))


def _named(suffix):
    return [value for name, value in vars(schema).items() if name.endswith(suffix)]


def telemetry_names():
    yield from (f"span {name}" for name in _named("_SPAN"))
    yield from (f"span {schema.SPAN_PREFIX}{phase}" for phase in schema.PHASES)
    yield from (f"resource {name}" for name in (*resource.RANKS, resource.VISIBLE_GPUS))
    yield from (f"event {name}" for name in _named("_EVENT"))
    for _, kind in generate.places():
        yield from (f"attribute {name}" for name in generate.attributes_of(kind))
        if hasattr(kind, "SPAN"):
            yield f"span {kind.SPAN}"
    for metric in schema.METRICS.values():
        yield f"metric {metric.name} {metric.type} {metric.prometheus_name}"
        yield from (f"label {metric.name} {attribute}" for attribute in metric.attributes)
    yield from (
        f"reason {reason.name} {reasons.kind_of(reason.name)}"
        for reason in catalogue.reasons().values()
    )
    yield from (f"hazard {name}" for name in hazards.CAUSES)
    yield from (f"outcome {name}" for name in reasons.OUTCOMES)
    yield from (f"failure {name}" for name in reasons.FAILURE_CATEGORIES)


def current():
    named = (f"variable {name}" for name in variables())
    return {*python_names(), *command_names(), *named, *telemetry_names()}


if __name__ == "__main__":
    # It only adds: a name that has gone must fail the test until somebody removes its line.
    names = current() | set(PROMISES.read_text().splitlines())
    PROMISES.write_text("".join(f"{name}\n" for name in sorted(names)))
