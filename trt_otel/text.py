"""Keeps users' text on one line, in a terminal or a log."""

import re

# Control characters, and those that reorder or break a line.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line, in which a control character is spelled out as in Python."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
