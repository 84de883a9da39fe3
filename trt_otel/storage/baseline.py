"""The baseline file: what each model may leave to PyTorch, and must keep in TensorRT."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

VERSION = 4
MAX_BYTES = 16 << 20

# Deleting the last line of an object or a list leaves a comma that JSON does not allow.
_STRING_OR_LAST_COMMA = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|,(?=\s*[}\]])')
_FROM_AN_EARLIER_RELEASE = (
    "was written by an earlier release of trt-otel, which counted and named some things "
    "differently, so a failure need not come from your change. The project's CHANGELOG.md lists "
    "the differences. Run `trt-otel check --update` on code that you trust to bring it up to date"
)

_Count = Annotated[int, msgspec.Meta(ge=0)]
_Lines = tuple[str, ...]


class BaselineError(Exception):
    """The baseline cannot be read or written. The message names the file and the cause."""


class Work(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a model's engines do together."""

    nodes: _Count
    flops: _Count | None = None  # An estimate, for the example inputs.
    half_precision_percent: _Count = 0
    inputs: str = ""  # A digest of their shapes, if those are static.


class Allowance(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one command's model left to PyTorch once, and so may again.

    The file has the fields in this order. One that is None or "" was not recorded, and is left out.
    """

    command: str = ""
    # Those that were accepted: by "<cause>.<subject>", a "file:line" for each.
    hazards: dict[str, _Lines] | None = None
    engines: _Count
    fallbacks: dict[str, _Count] = {}  # Nodes by "<reason>.<operator>".
    # By "<reason>.<cause> in <function>", a "file:line" for each site. Only their number is
    # compared; the lines help to tell which is new.
    untraced: dict[str, _Lines] | None = None
    in_engines: Work | None = None


class _TopLevel(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    models: dict[str, Any]


@dataclass(frozen=True)
class Baseline:
    """What is allowed. `Baseline()` allows nothing."""

    models: dict[str, list[Allowance]] = field(default_factory=dict)  # One for each command.
    # Without sites, a model that never became a graph is missing, though it may not be new.
    records_sites: bool = True
    caveat: str = ""  # What to know about the file if a model fails against it.


def read(path: Path) -> Baseline:
    """Raises `BaselineError` for a file that is missing or is no baseline."""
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
        document = json.loads(_STRING_OR_LAST_COMMA.sub(r"\1", text), object_pairs_hook=_tidied)
    except json.JSONDecodeError as error:
        raise BaselineError(f"is not valid JSON at line {error.lineno}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise BaselineError(f"is not valid JSON: {error}") from None
    if not isinstance(document, dict) or "version" not in document:
        raise BaselineError('has no "version", so it is no trt-otel baseline')
    if (version := _typed(document["version"], int, "its version")) not in range(1, VERSION + 1):
        raise BaselineError(f"has version {version}, and this trt-otel reads 1 to {VERSION}")
    models = _typed(document, _TopLevel, "its top level").models
    # Each version has only added keys to an entry, so this is all of the migration.
    return Baseline(
        {name: _allowances(name, entries) for name, entries in models.items()},
        records_sites=version >= 2,
        caveat=_FROM_AN_EARLIER_RELEASE if version < 3 else "",
    )


def render(models: Mapping[str, Sequence[Allowance]]) -> bytes:
    """Sorted, with a line for each count, so that a change is easy to review."""
    stored = {name: _stored(entries) for name, entries in sorted(models.items())}
    text = json.dumps({"version": VERSION, "models": stored}, indent=2, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")


def write(path: Path, models: Mapping[str, Sequence[Allowance]]) -> None:
    """Replaces the file whole, or leaves it as it was."""
    path = path.resolve()  # Through a symbolic link, not over it.
    partial = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(render(models))
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BaselineError(f"cannot write the baseline {path}: {error.strerror}") from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Has commands that update one baseline at once take turns, where the system has such locks."""
    with ExitStack() as held:
        with suppress(ImportError, OSError):
            import fcntl

            held.callback(os.close, folder := os.open(path.resolve().parent, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield


def _stored(allowances: Sequence[Allowance]) -> object:
    ordered = sorted(allowances, key=lambda allowance: allowance.command)
    entries = [
        {key: value for key, value in entry.items() if value not in (None, "")}
        for entry in msgspec.to_builtins(ordered, order="deterministic")
    ]
    return entries if len(entries) > 1 else entries[0]


def _tidied(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An edit can leave stray spaces, and a merge a key twice, of which JSON keeps the last."""
    merged: dict[str, Any] = {}
    for key, value in pairs:
        value = value.strip() if isinstance(value, str) else value
        if (first := merged.setdefault(key.strip(), value)) is not value and first != value:
            raise BaselineError(f"gives {key!r} twice, with different values")
    return merged


def _allowances(model: str, value: object) -> list[Allowance]:
    entries = value if isinstance(value, list) and value else [value]
    allowances = [_allowance(entry, f"the model {model!r}") for entry in entries]
    if len({allowance.command for allowance in allowances}) < len(allowances):
        raise BaselineError(f"gives the model {model!r} twice for one command")
    return sorted(allowances, key=lambda allowance: allowance.command)


def _allowance(entry: object, place: str) -> Allowance:
    # msgspec does not name the key of a dict at fault, so those values are tried one at a time.
    for table, kind in (("fallbacks", _Count), ("untraced", _Lines), ("hazards", _Lines)):
        if isinstance(entry, dict) and isinstance(entry.get(table), dict):
            for key, value in entry[table].items():
                _typed(value, kind, f"{key!r} of {place}")
    allowance: Allowance = _typed(entry, Allowance, place)
    return allowance


def _typed(value: object, kind: Any, place: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)  # A count may be "2" or 2.0.
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BaselineError(f"has a mistake in {place}: {error}") from None
