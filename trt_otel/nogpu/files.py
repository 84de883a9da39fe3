"""Follows what a script does with a file that was diverted, and diverts an engine's own file.

A script that saves to a temporary file and renames it would otherwise put that file, still empty,
in the place of the real model. Reads are not followed, so that nothing can upload a stand-in.
"""

import builtins
import io
import os
import pathlib
import shutil
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from trt_otel.nogpu import diversion, unseen
from trt_otel.runtime import stack
from trt_otel.runtime.patching import Patches, wrap_for_good

_ENGINE_SUFFIXES = (".engine", ".plan", ".trt")
_saved: dict[str, str] = {}  # What this process has diverted, by the real path that it asked for.


def install() -> None:
    for module in (builtins, io):  # Like the original, a partial does not become a method.
        Patches().replace(module, "open", partial(_open, module.open))


def divert(path: Any, what: str) -> str:
    """Where to write instead. From now on the script finds that file if it asks for its own."""
    _follow()
    ours = diversion.for_writing(path, what)
    if not diversion.is_ours(path):
        _saved[os.path.realpath(path)] = ours
    return ours


def has_a_folder(path: Any) -> bool:
    """A write into a folder that does not exist is not diverted, so it fails as on a GPU."""
    return os.path.isdir(os.path.dirname(os.path.abspath(path)))


def forget(path: Any) -> None:
    """The real file has just been written."""
    _saved.pop(os.path.realpath(path), None)
    diversion.discard(path)


@unseen.by_dynamo
def _open(original: Callable[..., Any], file: Any, *args: Any, **kwargs: Any) -> Any:
    mode = args[0] if args else kwargs.get("mode")
    if mode in ("wb", "wb+", "w+b") and _name(file).lower().endswith(_ENGINE_SUFFIXES):
        # These only move an engine that was really built.
        is_a_copy = stack.module_of(sys._getframe(1)) in ("shutil", "tarfile", "zipfile")
        if not is_a_copy and has_a_folder(file):
            file = divert(file, "the engine")
    return original(file, *args, **kwargs)


def _name(path: Any) -> str:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    return name if isinstance(name, str) else ""


def _ours(path: Any) -> str | None:
    return _saved.get(os.path.realpath(path)) if _name(path) else None


@cache
def _follow() -> None:
    wrap_for_good(
        *((os, name, _move) for name in ("rename", "replace")),
        *((os, name, _remove) for name in ("remove", "unlink")),
        *((shutil, name, _copy) for name in ("copyfile", "copy", "copy2")),
        *((os.path, name, _ask) for name in ("getsize", "exists", "isfile")),
        (pathlib.Path, "stat", _ask_a_path),
    )


def _move(original: Callable[..., None], src: Any, dst: Any, **options: Any) -> None:
    if options or not (ours := _ours(src)):
        original(src, dst, **options)
        if not options and _ours(dst):
            forget(dst)
        return
    original(ours, divert(dst, "the saved model"))
    _drop(src)


def _remove(original: Callable[..., None], path: Any, **options: Any) -> None:
    if options or not _ours(path):
        original(path, **options)
    else:
        _drop(path)


def _drop(path: Any) -> None:
    """An empty file is the one that `mkstemp` made. Any other is a model that was really built."""
    forget(path)
    if os.path.isfile(path) and not os.path.getsize(path):
        os.remove(path)


def _copy(original: Callable[..., Any], src: Any, dst: Any, **options: Any) -> Any:
    if not (ours := _ours(src)):
        return original(src, dst, **options)
    target = os.path.join(dst, os.path.basename(src)) if os.path.isdir(dst) else dst
    original(ours, divert(target, "the saved model"), **options)
    return target


def _ask(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    ours = _ours(args[0]) if args else None
    return original(ours) if ours else original(*args, **kwargs)


def _ask_a_path(original: Callable[..., Any], path: Any, **options: Any) -> Any:
    return os.stat(ours) if (ours := _ours(path)) else original(path, **options)
