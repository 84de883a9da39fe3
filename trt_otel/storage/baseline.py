"""The baseline file: how much fallback each model is allowed."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

VERSION = 1
MAX_BYTES = 16 << 20

# Deleting an object's last line leaves a comma that JSON does not allow.
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*+"?)|,(?=\s*+})')


class BaselineError(Exception):
    """The baseline cannot be read or written. The message names the file and the cause."""


@dataclass(frozen=True)
class Allowance:
    engines: int = 0
    fallbacks: dict[str, int] = field(default_factory=dict)  # Nodes by "<reason>.<operator>".


Baseline = dict[str, Allowance]  # By model.


def read(path: Path) -> Baseline:
    try:
        with path.open("rb") as file:
            return parse(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise BaselineError(f"cannot read the baseline {path}: {error.strerror}") from error
    except BaselineError as error:
        raise BaselineError(f"the baseline {path} {error}") from None


def parse(content: bytes) -> Baseline:
    """Takes UTF-8 or UTF-16, with or without a BOM, and keys in any order."""
    if len(content) > MAX_BYTES:
        raise BaselineError(f"is larger than the limit of {MAX_BYTES >> 20} MB")
    if not content.strip():
        raise BaselineError("is empty")
    if b"\n<<<<<<< " in b"\n" + content:
        raise BaselineError("has an unresolved merge conflict")
    try:
        text = content.decode(json.detect_encoding(content))
        document = json.loads(
            _STRING_OR_LAST_COMMA.sub(r"\1", text), object_pairs_hook=_without_repeats
        )
    except json.JSONDecodeError as error:
        raise BaselineError(f"is not valid JSON at line {error.lineno}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise BaselineError(f"is not valid JSON: {error}") from None
    if not isinstance(document, dict) or "version" not in document:
        raise BaselineError('has no "version", so it is no trt-otel baseline')
    if (version := _count(document["version"], "version")) != VERSION:
        raise BaselineError(f"has version {version}, and this trt-otel reads version {VERSION}")
    models = _object(
        _object(document, "the top level", "version", "models").get("models"), "models"
    )
    return {name: _allowance(name, entry) for name, entry in models.items()}


def render(baseline: Mapping[str, Allowance]) -> bytes:
    """Sorted, with a line for each count, so that a change is easy to review."""
    models = {
        name: {"engines": entry.engines, "fallbacks": dict(sorted(entry.fallbacks.items()))}
        for name, entry in sorted(baseline.items())
    }
    text = json.dumps({"version": VERSION, "models": models}, indent=2, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")


def write(path: Path, baseline: Mapping[str, Allowance]) -> None:
    path = path.resolve()  # Through a symbolic link, not over it.
    partial = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(render(baseline))
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BaselineError(f"cannot write the baseline {path}: {error.strerror}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in pairs:
        if (first := merged.setdefault(key.strip(), value)) is not value and first != value:
            raise BaselineError(f"gives {key!r} twice, with different values")
    return merged


def _allowance(model: str, entry: object) -> Allowance:
    fields = _object(entry, f"the model {model!r}", "engines", "fallbacks")
    fallbacks = _object(fields.get("fallbacks", {}), f"the fallbacks of {model!r}")
    return Allowance(
        _count(fields.get("engines"), f"the engines of {model!r}"),
        {key: _count(nodes, f"{key!r} of {model!r}") for key, nodes in fallbacks.items()},
    )


def _object(value: object, place: str, *keys: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BaselineError(f"needs an object for {place}")
    if keys and (unknown := sorted(value.keys() - keys)):
        raise BaselineError(f"has {unknown[0]!r} in {place}, which takes {' and '.join(keys)}")
    return value


def _count(value: object, place: str) -> int:
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20:
        value = int(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise BaselineError(f"needs a whole number from 0 up for {place}, not {str(value)[:40]}")
    return value
