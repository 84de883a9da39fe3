"""The baseline file: what each model may leave to PyTorch, and must keep in TensorRT."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

VERSION = 3
MAX_BYTES = 16 << 20

# Deleting the last line of an object or a list leaves a comma that JSON does not allow.
_STRING_OR_LAST_COMMA = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|,(?=\s*[}\]])')


class BaselineError(Exception):
    """The baseline cannot be read or written. The message names the file and the cause."""


@dataclass(frozen=True)
class Work:
    """What a model's engines do together."""

    nodes: int
    flops: int | None  # An estimate, for the example inputs.
    half_precision_percent: int
    inputs: str = ""  # A digest of their shapes, if those are static.


@dataclass(frozen=True)
class Allowance:
    """What a model left to PyTorch once, and so may again."""

    engines: int = 0
    fallbacks: dict[str, int] = field(default_factory=dict)  # Nodes by "<reason>.<operator>".
    # By "<reason>.<cause> in <function>", a "file:line" for each site. Only their number is
    # compared; the lines help to tell which is new. None if sites were not looked for.
    untraced: dict[str, tuple[str, ...]] | None = field(default_factory=dict)
    in_engines: Work | None = None  # This and the command are missing before version 3.
    command: str = ""
    others: "tuple[Allowance, ...]" = ()  # Those of further commands that compile the model.

    @classmethod
    def joined(cls, entries: "Iterable[Allowance]") -> "Allowance":
        """Takes one for each command, and at least one."""
        first, *others = sorted(entries, key=lambda entry: entry.command)
        return replace(first, others=tuple(others))

    @property
    def entries(self) -> "list[Allowance]":
        """One for each command."""
        return [replace(self, others=()), *self.others]


class Baseline(dict[str, Allowance]):
    """The allowances by model."""

    version = VERSION
    has_cpu_artifacts = False  # In the recording that it was made from. It is not stored.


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
        document = json.loads(
            _STRING_OR_LAST_COMMA.sub(r"\1", text), object_pairs_hook=_without_repeats
        )
    except json.JSONDecodeError as error:
        raise BaselineError(f"is not valid JSON at line {error.lineno}: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise BaselineError(f"is not valid JSON: {error}") from None
    if not isinstance(document, dict) or "version" not in document:
        raise BaselineError('has no "version", so it is no trt-otel baseline')
    if (version := _count(document["version"], "version")) not in range(1, VERSION + 1):
        raise BaselineError(f"has version {version}, and this trt-otel reads 1 to {VERSION}")
    models = _object(
        _object(document, "the top level", "version", "models").get("models"), "models"
    )
    baseline = Baseline({name: _allowances(name, entry) for name, entry in models.items()})
    baseline.version = version
    return baseline


def render(baseline: Mapping[str, Allowance]) -> bytes:
    """Sorted, with a line for each count, so that a change is easy to review."""
    models = {name: _entries(allowance) for name, allowance in sorted(baseline.items())}
    text = json.dumps({"version": VERSION, "models": models}, indent=2, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")


def write(path: Path, baseline: Mapping[str, Allowance]) -> None:
    """Replaces the file whole, or leaves it as it was."""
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


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Has commands that update one baseline at once take turns, where the system has such locks."""
    with ExitStack() as held:
        with suppress(ImportError, OSError):
            import fcntl

            held.callback(os.close, folder := os.open(path.resolve().parent, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield


def _entries(allowance: Allowance) -> object:
    return list(map(_entry, allowance.entries)) if allowance.others else _entry(allowance)


def _entry(allowance: Allowance) -> dict[str, object]:
    entry: dict[str, object] = {"command": allowance.command} if allowance.command else {}
    entry |= {"engines": allowance.engines, "fallbacks": dict(sorted(allowance.fallbacks.items()))}
    if allowance.untraced is not None:
        entry["untraced"] = dict(sorted(allowance.untraced.items()))
    if allowance.in_engines:
        entry["in_engines"] = asdict(allowance.in_engines)
    return entry


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in pairs:
        if (first := merged.setdefault(key.strip(), value)) is not value and first != value:
            raise BaselineError(f"gives {key!r} twice, with different values")
    return merged


def _allowances(model: str, value: object) -> Allowance:
    entries = value if isinstance(value, list) and value else [value]
    allowances = [_allowance(model, entry) for entry in entries]
    if len({allowance.command for allowance in allowances}) < len(allowances):
        raise BaselineError(f"gives the model {model!r} twice for one command")
    return Allowance.joined(allowances)


def _allowance(model: str, entry: object) -> Allowance:
    keys = ("engines", "fallbacks", "untraced", "in_engines", "command")
    fields = _object(entry, f"the model {model!r}", *keys)
    fallbacks = _object(fields.get("fallbacks", {}), f"the fallbacks of {model!r}")
    return Allowance(
        _count(fields.get("engines"), f"the engines of {model!r}"),
        {key: _count(nodes, f"{key!r} of {model!r}") for key, nodes in fallbacks.items()},
        _sites(model, fields["untraced"]) if "untraced" in fields else None,
        _work(model, fields["in_engines"]) if "in_engines" in fields else None,
        str(fields.get("command", "")).strip(),
    )


def _work(model: str, value: object) -> Work:
    keys = ("nodes", "flops", "half_precision_percent", "inputs")
    fields = _object(value, f"in_engines of {model!r}", *keys)
    flops = fields.get("flops")
    return Work(
        _count(fields.get("nodes"), f"the nodes of {model!r}"),
        None if flops is None else _count(flops, f"the flops of {model!r}"),
        _count(fields.get("half_precision_percent", 0), f"the half precision of {model!r}"),
        str(fields.get("inputs", "")).strip(),
    )


def _sites(model: str, value: object) -> dict[str, tuple[str, ...]]:
    sites = _object(value, f"the untraced sites of {model!r}")
    for key, lines in sites.items():
        if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
            raise BaselineError(f'needs a list of "file:line" for {key!r} of {model!r}')
    return {key: tuple(lines) for key, lines in sites.items()}


def _object(value: object, place: str, *keys: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BaselineError(f"needs an object for {place}")
    if keys and (unknown := sorted(value.keys() - keys)):
        raise BaselineError(f"has {unknown[0]!r} in {place}, which takes {', '.join(keys)}")
    return value


def _count(value: object, place: str) -> int:
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 20:
        value = int(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise BaselineError(f"needs a whole number from 0 up for {place}, not {str(value)[:40]}")
    return value
