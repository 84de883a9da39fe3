"""Tells a line inside an installed package from the user's own, and what to do from outside."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from trt_otel.runtime import stack

Frame = tuple[str, str]  # A file and a function.

_FRAME = re.compile(r'File "(.+)", line \d+, in (.*)')
_PACKAGE = re.compile(r"(?:site|dist)-packages[/\\](?!trt_otel\b)(\w+)")


def frames_of(node: Any) -> list[Frame]:
    """Outermost first."""
    return _FRAME.findall(node.meta.get("stack_trace") or "")


def package_of(frames: Iterable[Frame]) -> str:
    """That of the innermost `forward`, since users can replace any call that their own makes."""
    outside = [(file, name) for file, name in frames if not stack.is_framework(file)]
    files = [file for file, name in outside if name == "forward"] or [
        file for file, _ in outside[:1]
    ]
    return found[1] if files and (found := _PACKAGE.search(files[-1])) else ""


def from_outside(package: str, module_path: str = "", traced_whole: Sequence[str] = ()) -> str:
    """`traced_whole` has the paths of the submodules that are worth compiling alone."""
    around = "compile only the submodules that do not run it"
    if traced_whole:
        names = ", ".join(f"`{path}`" for path in traced_whole)
        around = f"compile only the submodules that were traced whole ({names})"
    owner = f"`{module_path}`" if module_path else "its module"
    return (
        f"The line is inside {package}. From outside it, you can {around} and put each in the "
        f"original's place, or replace the `forward` of {owner} with a changed copy."
    )
