"""Runs code just before and just after Torch-TensorRT is imported.

Every Python child of `trt-otel run` loads this module, so it imports next to nothing.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

COMPILER = "torch_tensorrt"

_before: list[Callable[[], None]] = []
_after: list[Callable[[], None]] = []


def before_compiler_import(action: Callable[[], None]) -> None:
    """Runs `action` when the import starts, or now if it has already started."""
    _schedule(action, _before)


def after_compiler_import(action: Callable[[], None]) -> None:
    """Runs `action` when the import has finished, or now if it already has."""
    _schedule(action, _after)


def cancel(action: Callable[[], None]) -> None:
    for waiting in (_before, _after):
        if action in waiting:
            waiting.remove(action)
    _leave_if_idle()


def _schedule(action: Callable[[], None], waiting: list[Callable[[], None]]) -> None:
    importing = _Loader.running and waiting is _after
    if sys.modules.get(COMPILER) is not None and not importing:
        action()
    elif action not in waiting:
        waiting.append(action)
        if _finder not in sys.meta_path:
            sys.meta_path.insert(0, _finder)


def _leave_if_idle() -> None:
    if not _before and not _after and _finder in sys.meta_path:
        sys.meta_path.remove(_finder)


class _Loader:
    """Stands in for the real loader until the module runs, and leaves no trace on it."""

    running = False

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        _Loader.running = True
        try:
            while _before:
                _before.pop(0)()
            self._loader.exec_module(module)
        finally:
            _Loader.running = False
        while _after:
            _after.pop(0)()
        _leave_if_idle()


class _Finder:
    searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != COMPILER or self.searching:
            return None
        from importlib.util import find_spec

        self.searching = True
        try:
            spec = find_spec(name)
        finally:
            self.searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


_finder = _Finder()
