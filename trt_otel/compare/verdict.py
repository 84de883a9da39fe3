"""The result of a comparison."""

from dataclasses import dataclass, field

from trt_otel.records import Failure, Fallback, UntracedSite
from trt_otel.storage.baseline import Allowance


@dataclass(frozen=True)
class Difference:
    """One way in which a model is not as it was."""

    model: str
    message: str
    records: tuple[Fallback | UntracedSite | Failure, ...] = ()  # Those that have its lines.
    consequences: tuple[str, ...] = ()  # Other differences that follow from this one.
    is_explained: bool = True  # The first record has the explanation and the remedy.
    advice: str = ""  # Where no record has the remedy.


@dataclass
class Verdict:
    """What was found, and how it differs from what was allowed."""

    measured: dict[str, Allowance] = field(default_factory=dict)
    failures: list[Difference] = field(default_factory=list)  # No baseline allows these.
    regressions: list[Difference] = field(default_factory=list)
    improvements: list[Difference] = field(default_factory=list)
    notes: list[Difference] = field(default_factory=list)
