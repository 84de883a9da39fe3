"""Replaces attributes, and the copies that `from x import y` made of them, reversibly."""

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

_INHERITED = object()


def resolve(target: str) -> tuple[Any, str]:
    """The owner and the attribute's name for "package.module:Class.attribute"."""
    module, _, path = target.partition(":")
    *owners, name = path.split(".")
    owner = import_module(module)
    for step in owners:
        owner = getattr(owner, step)
    getattr(owner, name)
    return owner, name


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[Any, str, Any, Any]] = []
        self._copied: list[tuple[Any, Any]] = []

    def replace(self, owner: Any, name: str, replacement: Any, *, copies: bool = False) -> None:
        """With `copies`, the next `spread` also replaces it in every module that holds it."""
        original = vars(owner).get(name, _INHERITED)
        setattr(owner, name, replacement)
        self._made.append((owner, name, original, replacement))
        if copies:
            self._copied.append((original, replacement))

    def wrap(self, owner: Any, name: str, stand_in: Callable[..., Any]) -> None:
        """Has `stand_in` called in its place, with the original and then the arguments."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return stand_in(original, *args, **kwargs)

        self.replace(owner, name, wrapper, copies=not isinstance(owner, type))

    def spread(self) -> None:
        _swap_in_every_module({id(original): new for original, new in self._copied})

    def undo(self) -> None:
        """Leaves alone whatever somebody else has replaced since."""
        for owner, name, original, replacement in reversed(self._made):
            if vars(owner).get(name) is not replacement:
                continue
            if original is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
        _swap_in_every_module({id(new): original for original, new in self._copied})
        self._made.clear()
        self._copied.clear()


def wrap_for_good(*stand_ins: tuple[Any, str, Callable[..., Any]]) -> None:
    """`Patches.wrap` for each owner, name and stand-in, in every copy too, and with no way back."""
    patches = Patches()
    for owner, name, stand_in in stand_ins:
        patches.wrap(owner, name, stand_in)
    patches.spread()


def _swap_in_every_module(by_id: dict[int, Any]) -> None:
    for module in list(sys.modules.values()) if by_id else ():
        # Neither isinstance nor vars: either would make a lazy module load itself.
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")
            if not by_id.keys().isdisjoint(map(id, list(names.values()))):
                names.update({k: by_id[id(v)] for k, v in list(names.items()) if id(v) in by_id})
