"""How a model's measured costs changed between two profiles."""

from dataclasses import dataclass

from trt_otel.profiling.causes import traced_name
from trt_otel.profiling.notes import NEEDS_RECORDS
from trt_otel.records import Profile
from trt_otel.records.profile import CauseTime


@dataclass(frozen=True)
class CauseChange:
    """One cause in two profiles. It is None in a profile that does not have it."""

    before: CauseTime | None
    after: CauseTime | None

    @property
    def name(self) -> str:
        """The operator or function."""
        return next(cause.name for cause in (self.after, self.before) if cause)

    def growth(self, figure: str) -> float:
        """By how much one of `CauseTime`'s figures rose."""
        before, after = (getattr(cause, figure, None) or 0.0 for cause in (self.before, self.after))
        return after - before


@dataclass(frozen=True)
class ProfileChange:
    """Two profiles of one model."""

    before: Profile
    after: Profile
    # What the causes are compared by: "gpu_ms", "work_share", or "" if both have neither.
    figure: str
    causes: tuple[CauseChange, ...]  # The largest change first.

    def notes(self) -> list[str]:
        """Those of either profile, since what limits one limits the comparison."""
        before, after = self.before.notes, self.after.notes
        sides = {(True, True): "Both", (True, False): "Before", (False, True): "After"}
        return [
            f"{sides[note in before, note in after]}: {note}"
            for note in dict.fromkeys((*before, *after))
            if note != NEEDS_RECORDS  # A comparison shows no reasons or lines.
        ]


def compare(before: Profile, after: Profile) -> ProfileChange:
    """Pairs causes by name, which stays the same when a line moves or a reason changes."""
    # A CUDA graph hides its operators, which would look as if they had gone.
    if before.gpu_share is not None and after.gpu_share is not None:
        figure = "gpu_ms"
    elif before.work_share is not None and after.work_share is not None:
        figure = "work_share"
    else:
        return ProfileChange(before, after, "", ())
    old, new = _by_name(before), _by_name(after)
    changes = [CauseChange(old.get(name), new.get(name)) for name in old | new]
    changes.sort(key=lambda change: (-abs(change.growth("gain_ms")), -abs(change.growth(figure))))
    return ProfileChange(before, after, figure, tuple(changes))


def _by_name(profile: Profile) -> dict[str, CauseTime]:
    causes: dict[str, CauseTime] = {}
    for cause in profile.causes:
        # Without a recording a row has the profiler's name, which has no overload.
        name = traced_name(cause.name) if cause.name.startswith("torch.ops.") else cause.name
        causes[name] = CauseTime(causes[name].rows + cause.rows) if name in causes else cause
    return causes
