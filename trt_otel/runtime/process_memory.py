"""How much memory this process has needed."""

import sys

try:
    import resource
except ImportError:  # Windows.
    resource = None  # type: ignore[assignment]

_UNIT = 1 if sys.platform == "darwin" else 1024


def peak_bytes() -> int | None:
    """The most that has been resident at once."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _UNIT if resource else None
