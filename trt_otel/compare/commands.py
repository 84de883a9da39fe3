"""Tells apart the commands that share a baseline, so that each answers for its own models."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from trt_otel import environment
from trt_otel.storage.baseline import Allowance, Baseline

_RECORDING = "a recording"


def name_of(words: Sequence[str], baseline: Path) -> str:
    """The same in any checkout. Arguments can hold secrets, so they are kept only as a digest."""
    here, home = Path.cwd(), baseline.resolve().parent
    program, *rest = (word.replace(f"{here}{os.sep}", "").removeprefix("./") for word in words)
    place, name = os.path.split(program)
    shown = [re.sub(r"^python[\d.]*$", "python", name)]
    if shown == ["python"] or os.path.isabs(place):  # That differs from machine to machine.
        place = ""
    if rest and rest[0].endswith((".py", ".sh")):
        shown.append(os.path.basename(rest[0]))
    folder = here.relative_to(home).parts if here.is_relative_to(home) else ()
    model = environment.text("TRT_OTEL_MODEL")
    if rest == shown[1:] and not folder and not model and not place:
        return " ".join(shown)
    return " ".join([*shown, _digest([place, rest, folder, model])])


def name_of_recording(models: Collection[str]) -> str:
    """A recording does not say what made it, so it is known by its models."""
    return f"{_RECORDING} {_digest(sorted(models))}"


def models_by_command(baseline: Baseline) -> dict[str, set[str]]:
    """Older baselines name no commands."""
    found: dict[str, set[str]] = {}
    for model, allowance in baseline.items():
        for command in allowance.in_engines:
            found.setdefault(command, set()).add(model)
    return found


def answered_for(baseline: Baseline, command: str, models: Collection[str]) -> dict[str, set[str]]:
    """A command that is new may be an old one reworded, so it is held to all with its models."""
    known = models_by_command(baseline)
    if command in known:
        return {command: known[command]}
    return {other: theirs for other, theirs in known.items() if not theirs.isdisjoint(models)}


def updated(baseline: Baseline, command: str, found: Mapping[str, Allowance]) -> Baseline:
    """Replaces what this command had. A model goes when no command compiles it any more."""
    replaced = {command}
    if command.startswith(_RECORDING):
        replaced |= {
            other
            for other, theirs in models_by_command(baseline).items()
            if other.startswith(_RECORDING) and (theirs <= found.keys() or theirs >= found.keys())
        }
    result = Baseline(found)
    for model, old in baseline.items():
        others = {key: work for key, work in old.in_engines.items() if key not in replaced}
        if new := found.get(model):
            result[model] = replace(new, in_engines=others | new.in_engines)
        elif others or not old.in_engines:
            result[model] = replace(old, in_engines=others)
    return result


def _digest(value: object) -> str:
    return "#" + hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]
