"""`trt-otel diff`."""

import argparse
import sys
from dataclasses import replace

from trt_otel.cli import profile, recordings
from trt_otel.cli.errors import FINDING, FINE, UsageError
from trt_otel.compare import gate, measuring
from trt_otel.records import Profile
from trt_otel.records.model import ModelRun
from trt_otel.report import changes, console, units
from trt_otel.storage.recording import Recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help="a recording, or a profile or its trace")
    parser.add_argument("after", metavar="AFTER", help="another one")
    parser.add_argument(
        "--require-all", action="store_true", help="do not take a lone model for a renamed one"
    )
    parser.epilog = "Exits with 1 where `check` would, with BEFORE as its baseline."


def main(arguments: argparse.Namespace) -> int:
    paths = arguments.before, arguments.after
    measured = [profile.load_if_profile(path) for path in paths]
    if any(measured):
        pair = [found or _profile_in(path) for found, path in zip(measured, paths, strict=True)]
        console.write(changes.of_profiles(*pair), sys.stdout)
        return FINE
    old, new = (recordings.load([path]) for path in paths)
    if all(each.profiles == each.events and not each.losses for each in (old, new)):
        console.write(changes.of_diff(None, [(old.runs[-1], new.runs[-1])]), sys.stdout)
        return FINE
    return _judge(old, new, arguments)


def _judge(old: Recording, new: Recording, arguments: argparse.Namespace) -> int:
    before, after = _models(old, arguments.before), _models(new, arguments.after)
    # A lone model may have been renamed.
    names = {before[0].model_name: after[0].model_name} if len(before) == len(after) == 1 else {}
    if names and not arguments.require_all:
        before = [_renamed(before[0], after[0].model_name)]
    try:
        result = gate.between(before, after)
    except measuring.UndecidableError as error:
        raise UsageError(units.printable(f"in {arguments.after}, {error}")) from None

    latest = {run.model_name: run for run in new.latest}
    others = ((run, latest.get(names.get(run.model_name, run.model_name))) for run in old.latest)
    pairs = [(run, other) for run, other in others if other]
    console.write(changes.of_diff(result, pairs), sys.stdout)
    return FINDING if result.hazards or result.failures or result.regressions else FINE


def _models(recording: Recording, path: str) -> list[ModelRun]:
    recordings.require_whole(recording)
    try:
        return measuring.models((e for run in recording.latest for e in run.events), dry_runs=True)
    except measuring.UndecidableError as error:
        raise UsageError(units.printable(f"in {path}, {error}")) from None


def _profile_in(path: str) -> Profile:
    recording = recordings.load([path])
    recordings.require_whole(recording)
    if not (found := recording.profiles):
        raise UsageError(units.printable(f"{path} has no profile to compare with the other side"))
    return found[-1]


def _renamed(run: ModelRun, name: str) -> ModelRun:
    return ModelRun.of(replace(event, model_name=name) for event in run.events)
