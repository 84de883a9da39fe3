"""Tells apart the commands that share a baseline, so that each answers for its own models."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from trt_otel.settings import variables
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
    model, _ = variables.model()
    if rest == shown[1:] and not folder and not model and not place:
        return " ".join(shown)
    return " ".join([*shown, digest([place, rest, folder, model])])


def name_of_recording(models: Collection[str]) -> str:
    """A recording does not say what made it, so it is known by its models."""
    return f"{_RECORDING} {digest(sorted(models))}"


def models_by_command(baseline: Baseline) -> dict[str, set[str]]:
    """An entry that names no command is nobody's."""
    found: dict[str, set[str]] = {}
    for model, entries in baseline.models.items():
        for entry in entries:
            if entry.command:
                found.setdefault(entry.command, set()).add(model)
    return found


def expected_models(baseline: Baseline, command: str, found: Collection[str]) -> set[str]:
    """A command that is new may be an old one reworded, so it is held to all with its models."""
    known = models_by_command(baseline)
    related = (theirs for theirs in known.values() if not theirs.isdisjoint(found))
    return known.get(command) or set().union(*related)


def held_to(entries: list[Allowance], command: str) -> list[Allowance]:
    """The command's own entry for a model, or else every other command's."""
    return [entry for entry in entries if entry.command == command] or entries


def updated(
    baseline: Baseline, command: str, found: Mapping[str, Allowance]
) -> dict[str, list[Allowance]]:
    """Replaces what this command had. A model goes when no command compiles it any more."""
    replaced = {command}
    if command.startswith(_RECORDING):
        replaced |= {
            other
            for other, theirs in models_by_command(baseline).items()
            if other.startswith(_RECORDING) and (theirs <= found.keys() or theirs >= found.keys())
        }
    result = {model: [allowance] for model, allowance in found.items()}
    for model, entries in baseline.models.items():
        for entry in entries:
            # One that names no command is taken for this one's, if this one compiles the model.
            if entry.command not in replaced and (entry.command or model not in found):
                result.setdefault(model, []).append(entry)
    return result


def digest(value: object) -> str:
    """Baselines hold these, so the way in which they are made must never change."""
    return "#" + hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]
