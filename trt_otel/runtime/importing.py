"""Runs code just before and just after a module is imported.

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

    Waiting = dict[str, list[Callable[[], None]]]

COMPILER = "torch_tensorrt"

_before: Waiting = {}
_after: Waiting = {}
_running: set[str] = set()


def before(module: str, action: Callable[[], None]) -> None:
    """Runs `action` when the import starts, or now if it has already started."""
    _schedule(module, action, _before)


def after(module: str, action: Callable[[], None]) -> None:
    """Runs `action` when the import has finished, or now if it already has."""
    _schedule(module, action, _after)


def cancel(action: Callable[[], None]) -> None:
    for actions in (*_before.values(), *_after.values()):
        if action in actions:
            actions.remove(action)
    _leave_if_idle()


def _schedule(module: str, action: Callable[[], None], waiting: Waiting) -> None:
    importing = module in _running and waiting is _after
    if sys.modules.get(module) is not None and not importing:
        action()
    elif action not in waiting.setdefault(module, []):
        waiting[module].append(action)
        if _finder not in sys.meta_path:
            sys.meta_path.insert(0, _finder)


def _run(module: str, waiting: Waiting) -> None:
    while waiting.get(module):
        waiting[module].pop(0)()


def _leave_if_idle() -> None:
    if not any((*_before.values(), *_after.values())) and _finder in sys.meta_path:
        sys.meta_path.remove(_finder)


class _Loader:
    """Stands in for the real loader until the module runs, and leaves no trace on it."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        _running.add(name)
        try:
            _run(name, _before)
            self._loader.exec_module(module)
        finally:
            _running.discard(name)
        _run(name, _after)
        _leave_if_idle()


class _Finder:
    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (_before.get(name) or _after.get(name)) or name in self._searching:
            return None
        from importlib.util import find_spec

        self._searching.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._searching.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


_finder = _Finder()
