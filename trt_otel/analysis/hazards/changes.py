"""What a step changed, and its record: the line, what will be wrong and when, and the remedy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch.fx import Node

from trt_otel.advice import lookup
from trt_otel.advice.entries import Evidence
from trt_otel.analysis import source
from trt_otel.analysis.graph import GraphFacts
from trt_otel.analysis.hazards import masks
from trt_otel.analysis.hazards.writes import Slot
from trt_otel.records import Hazard, hazards

RETURNED = "returned"  # The subject of a removed copy that the graph returns.

_MOST_NAMED = 3
# By a hazard's key, or else by its cause.
_DETAILS = {
    f"{hazards.ATTENTION_MASK_CHANGED}.{masks.REPLACED}": (
        "`{step}` replaced the attention's mask with a causal one. The result is wrong in every "
        "call whose mask is not exactly causal, as with padding, a bias or a window, or where a "
        "token may see later ones."
    ),
    f"{hazards.ATTENTION_MASK_CHANGED}.{masks.CAST}": (
        "`{step}` cast the attention's bias to bool, so its values are lost and a 0 hides its "
        "position. The result is wrong in every call."
    ),
    f"{hazards.COPY_REMOVED}.{RETURNED}": (
        "After `{step}`, this copy is gone, and the graph returns the original in its place. If "
        "either is later updated in place, as a reused input buffer is, the other changes too."
    ),
    hazards.STATE_UPDATE_DROPPED: (
        "After `{step}`, this line's update no longer reaches {names}. Code that reads it after "
        "the call gets the old values, so a model that keeps state there is wrong from its second "
        "call."
    ),
    hazards.COPY_REMOVED: (
        "`{step}` removed this copy. The copy or its source is then updated in place, which now "
        "changes both. The result is wrong wherever a later read meets a value that should have "
        "stayed as it was."
    ),
    hazards.VALUE_FROZEN: (
        "`{step}` replaced {names} with the value that it had during this compile. A call with "
        "another value is not compiled again, and gives the result for the old one."
    ),
}


@dataclass
class Change:
    """One node whose meaning a step changed."""

    cause: str
    step: str
    node: Node | None
    subject: str = ""
    name: str = ""  # Of the tensor or the number, as the user would write it.
    slot: Slot | None = None
    detail: str = ""  # Unless the cause has its own.
    confirmed: bool = False
    place: dict[str, Any] = field(default_factory=dict)  # Unless the node can still tell.

    @property
    def shows_at_once(self) -> bool:
        """The others give the right answer in the call that they were compiled for."""
        is_returned = (self.cause, self.subject) == (hazards.COPY_REMOVED, RETURNED)
        return self.cause != hazards.VALUE_FROZEN and not is_returned


def as_hazards(changes: Sequence[Change], facts: GraphFacts, frontend: str) -> tuple[Hazard, ...]:
    """One for each cause and line, though a line may run in every layer."""
    groups: dict[Hazard, list[Change]] = {}
    for change in changes:
        place = change.place or place_of(facts, change.node)
        outline = Hazard(cause=change.cause, subject=change.subject, step=change.step, **place)
        groups.setdefault(outline, []).append(change)
    return tuple(_completed(outline, group, frontend) for outline, group in groups.items())


def place_of(facts: GraphFacts, node: Node | None) -> dict[str, Any]:
    """The fields of a hazard that say where it is. With no node, it is at the compile call."""
    if node is None:
        return {"file": facts.location[0], "line": facts.location[1], "approximate": True}
    own, users = (source.place_of(facts, node, innermost=choice) for choice in (True, False))
    caller = f"{users.file}:{users.line}" if users[:2] != own[:2] else ""
    place = {"file": own.file, "line": own.line, "approximate": own.approximate}
    return {**place, "called_from": caller}


def listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _spoken(name: str) -> str:
    return "a value from before a graph break" if name.startswith("___stack") else f"`{name}`"


def _completed(outline: Hazard, group: list[Change], frontend: str) -> Hazard:
    names = listed(list(dict.fromkeys(_spoken(change.name) for change in group)))
    template = _DETAILS.get(outline.key) or _DETAILS.get(outline.cause, "")
    found = lookup.recognize("hazards", Evidence(message=outline.key, phase=frontend))
    return replace(
        outline,
        detail=group[0].detail or template.format(step=outline.step, names=names),
        remedy=found.remedy.advice_and_pointer if found else "",
        confirmed=any(change.confirmed for change in group),
    )
