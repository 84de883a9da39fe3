"""Makes text that is not ours fit to be shown."""

import re
from collections.abc import Sequence

# Control characters, and those that reorder or break a line.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

# With no driver, TensorRT says one of these at every build, and adds it to any other error.
_NO_DRIVER = re.compile(
    r"^.*(CUDA driver version is insufficient|Error Code 1: Cuda Runtime \(In \w+ at).*\n?",
    re.MULTILINE,
)
_RESUMED = re.compile(r"^(?:torch_dynamo_resume_in_)+(.*?)(?:_at_\d+)+$")


def printable(text: str) -> str:
    """One line, in which a control character is spelled out as in Python."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def function_name(code_name: str) -> str:
    """The user's name for a function, of which Dynamo may have made a continuation."""
    return _RESUMED.sub(r"\1", code_name)


def without_driver_noise(text: str) -> str:
    """For no-GPU mode, in which the missing driver is no news."""
    return _NO_DRIVER.sub("", text).strip()


def some(items: Sequence[str], limit: int) -> str:
    """The first few, and the number of the rest."""
    rest = len(items) - limit
    return ", ".join(items[:limit]) + (f" and {rest:,} more" if rest > 0 else "")
