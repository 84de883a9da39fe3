"""Where a compile changed what the model computes, and what a comparison found."""

from dataclasses import dataclass
from typing import Annotated

from trt_otel.records.declaring import Approximate, Attribute, FilePath, LineNumber, Located

STATE_UPDATE_DROPPED = "state_update_dropped"
ATTENTION_MASK_CHANGED = "attention_mask_changed"
COPY_REMOVED = "copy_removed"
VALUE_FROZEN = "value_frozen"
OUTPUTS_DIFFER = "outputs_differ"

CAUSES = {
    STATE_UPDATE_DROPPED: "An in-place update no longer reaches its input, buffer or attribute.",
    ATTENTION_MASK_CHANGED: "An attention mask or bias was replaced or cast.",
    COPY_REMOVED: "A copy was removed, so an in-place update of it or its source changes both.",
    VALUE_FROZEN: "A number that is passed in was replaced by the value that it had once.",
    OUTPUTS_DIFFER: "A comparison found a difference that no known cause explains.",
}

ENGINE = "engine"  # The subject of a difference that appears only in one.

SAME, DIFFERS, NOT_COMPARED = "same", "differs", "not_compared"


@dataclass(frozen=True, kw_only=True, slots=True)
class Hazard(Located):
    """A line whose meaning the compiler changed. If it is in a library, it is the library's."""

    cause: Annotated[str, Attribute("torchtrt.hazard.cause", "See [below](#hazard-causes)")]
    subject: Annotated[
        str,
        Attribute(
            "torchtrt.hazard.subject",
            "What tells it from others of its cause, such as the buffer's or the pass's name",
        ),
    ] = ""
    step: Annotated[str, Attribute("torchtrt.hazard.step", "The pass that made the change")] = ""
    detail: Annotated[str, Attribute("torchtrt.hazard.detail", "What will be wrong, and when")] = ""
    remedy: Annotated[str, Attribute("torchtrt.hazard.remedy", "What to change")] = ""
    confirmed: Annotated[
        bool, Attribute("torchtrt.hazard.confirmed", "A comparison has shown a difference")
    ] = False
    file: FilePath = ""
    line: LineNumber = 0
    approximate: Approximate = False
    called_from: Annotated[
        str,
        Attribute("torchtrt.hazard.called_from", "Your own `file:line`, if that is in a library"),
    ] = ""

    @property
    def key(self) -> str:
        """`<cause>.<subject>`, which stays the same when lines move."""
        return f"{self.cause}.{self.subject}" if self.subject else self.cause


@dataclass(frozen=True, kw_only=True, slots=True)
class Verification:
    """The result of running the graph that went into the compiler, and the one that came out."""

    result: Annotated[
        str,
        Attribute(
            "torchtrt.verify.result",
            "`same`, `differs`, or `not_compared` if any part was not. Absent unless asked for",
            if_missing=NOT_COMPARED,
        ),
    ]
    detail: Annotated[
        str, Attribute("torchtrt.verify.detail", "What was not compared, and why")
    ] = ""
    ran_engines: Annotated[
        bool,
        Attribute(
            "torchtrt.verify.ran_engines", "Real engines ran, and not only the lowered graph"
        ),
    ] = False
