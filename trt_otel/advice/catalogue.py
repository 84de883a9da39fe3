"""Reads the catalogue: each part once, and only when it is first needed."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from trt_otel.advice.entries import Reason, ReasonFile, Remedy, RemedyFile

FOLDER = Path(__file__).parent
# Each is a folder. A compile reads only the one for what it met.
TOPICS = ("hazards", "fallbacks", "untraced", "failures", "killed", "slow", "settings")

_File = TypeVar("_File")


class CatalogueError(ValueError):
    """A file of the catalogue is wrong. The message names the file and the cause."""


@cache
def reasons() -> dict[str, Reason]:
    """Every reason, by its name."""
    path = FOLDER / "reasons.toml"
    found = _read(path, ReasonFile).reason
    _refuse_duplicates((reason.name, path) for reason in found)
    return {reason.name: reason for reason in found}


@cache
def remedies(*topics: str) -> dict[str, Remedy]:
    """The remedies of these topics, or of all, by their names and in the files' order."""
    files = [each for topic in topics or TOPICS for each in _files(topic).items()]
    _refuse_duplicates((remedy.name, path) for path, file in files for remedy in file.remedy)
    return {remedy.name: remedy for _, file in files for remedy in file.remedy}


def sections() -> dict[str, list[Remedy]]:
    """Every remedy, under its heading."""
    remedies()  # Refuses a name that two topics have.
    found: dict[str, list[Remedy]] = {}
    for topic in TOPICS:
        for file in _files(topic).values():
            found.setdefault(file.section, []).extend(file.remedy)
    return found


@cache
def _files(topic: str) -> dict[Path, RemedyFile]:
    paths = sorted((FOLDER / topic).glob("[!.]*.toml"))
    if not paths:
        raise CatalogueError(f"{FOLDER / topic}: the folder has no .toml file")
    files = {path: _read(path, RemedyFile) for path in paths}
    for path, file in files.items():
        for remedy in file.remedy:
            for name in (*remedy.reasons, *remedy.default_for):
                if name not in reasons():
                    raise CatalogueError(f"{path}: `{name}` in `{remedy.name}` is not a reason")
    return files


def _read(path: Path, kind: type[_File]) -> _File:
    try:
        return msgspec.toml.decode(path.read_bytes(), type=kind)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise CatalogueError(f"{path}: {error}") from None


def _refuse_duplicates(names: Iterable[tuple[str, Path]]) -> None:
    seen: dict[str, Path] = {}
    for name, path in names:
        if name in seen:
            raise CatalogueError(f"{path}: the name `{name}` is already used in {seen[name]}")
        seen[name] = path
