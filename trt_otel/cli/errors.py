"""The exit codes."""

FINE = 0
FINDING = 1
BAD_INPUT = 2


class UsageError(Exception):
    """Bad usage or input: its message is printed, with no traceback, and the exit code is 2."""
