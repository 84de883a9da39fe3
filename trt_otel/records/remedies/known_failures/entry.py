"""How a known failure is recognized."""

import re
from dataclasses import dataclass

from trt_otel.records.remedies.entry import Remedy


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a failed compile left behind, as text."""

    phase: str
    message: str  # The exception's type and message, and then TensorRT's own errors.
    files: str  # Those of the traceback.
    operators: str  # Those of the graph.
    line: str  # The source of the user's line that is at fault.


@dataclass(frozen=True, kw_only=True)
class KnownFailure:
    """One way to fail. Each pattern is searched for in the `Evidence` field of the same name."""

    remedy: Remedy  # Its `problem` is the failure's cause.
    phase: str = ""
    message: str = ""
    files: str = ""
    operators: str = ""  # If no node is known to be at fault, the first that matches is.
    line: str = ""
    detail: str = ""  # A sentence to follow the cause, with the named groups of `message`.
    at_the_call: bool = False  # The call's arguments are at fault, and no line of the model.
    excludable: bool = False  # Leaving the operator to PyTorch gets round it as well.

    def cause(self, evidence: Evidence) -> str | None:
        """The cause in plain words, or None if the evidence is of some other failure."""
        found = re.search(self.message, evidence.message)
        others = ("phase", "files", "operators", "line")
        fits = (re.search(getattr(self, n), getattr(evidence, n), re.MULTILINE) for n in others)
        if not found or not all(fits):
            return None
        return f"{self.remedy.problem} {self.detail.format(**found.groupdict())}".strip()
