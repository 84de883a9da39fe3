"""Says which change made `torch.compile` build a function again, from the guard that failed."""

import re

from trt_otel.advice import lookup
from trt_otel.advice.entries import Evidence
from trt_otel.analysis import privacy
from trt_otel.records import Compilation, SlowCause, slow

_SIZE = re.compile(r"tensor '(.*)' size mismatch at index (\d+)\. expected (\S+), actual (\w+)(.*)")


def of(graph: Compilation, builds: int) -> SlowCause | None:
    """`builds` counts those of this function for this module, and includes this one."""
    if builds < 2 or not (graph.dynamo and graph.dynamo.recompilation and graph.engines):
        return None
    guard = re.sub(r"^[\d/!_]+: ", "", graph.dynamo.recompile_reason)
    if size := _SIZE.match(guard):
        name = privacy.of_a_source(size[1])
        change = f"dimension {size[2]} of `{name}` changed from {size[3]} to {size[4]}{size[5]}"
    else:
        change = f"this guard failed: `{guard}`"
    known = lookup.recognize("slow", Evidence(message=guard, phase=slow.RECOMPILED))
    assert known is not None, "the catalogue's last entry fits every guard"
    return SlowCause(
        cause=slow.RECOMPILED,
        detail=f"The same code was built {builds:,} times, the last time because {change}.",
        seconds=graph.seconds,
        remedy=known.remedy.advice_and_pointer,
        file=graph.file,
        line=graph.line,
    )
