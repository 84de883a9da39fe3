"""Brings the records of spans that name no format version up to today's meaning."""

import re
from dataclasses import replace

from trt_otel.records import Compilation, reasons

# Operators whose FLOPs the estimate has always counted.
_COUNTED = re.compile(
    r"\.(add|sub|mul|div|relu|gelu|silu|sigmoid|tanh|sin|cos|exp|log|lgamma|digamma|erfc|erfinv|i0"
    r"|hypot|xlogy|_to_copy|getitem|linear|matmul|mm|bmm|addmm|convolution|deform_conv2d)(\.|$)"
)


def of(record: Compilation) -> Compilation:
    """Each step goes by what the record lacks, since several releases wrote no version."""
    # A fallback was called an artefact of the CPU even where it was the real result.
    if not record.no_gpu and any(fallback.cpu_artifact for fallback in record.fallbacks):
        real = (
            replace(fallback, cpu_artifact=False, remedy="") if fallback.cpu_artifact else fallback
            for fallback in record.fallbacks
        )
        record = replace(record, fallbacks=tuple(sorted(real, key=lambda each: each.rank)))
    # Hooks that did not fit had no names. Only a release that looked for sites gave calls an id.
    frame = record.dynamo
    if frame and frame.call_id and not (frame.sites_watched or frame.unfit_hooks):
        record = replace(record, dynamo=replace(frame, unfit_hooks=("unknown",)))
    # What the estimate of FLOPs leaves out was first recorded along with dtypes and calls' ids.
    is_told = any(engine.dtypes for engine in record.engines) or (frame and frame.call_id)
    if record.engines and not (is_told or record.uncounted_operators):
        causes = (each.operator for each in record.fallbacks if each.kind != reasons.COLLATERAL)
        uncounted = dict.fromkeys(name for name in causes if not _COUNTED.search(name))
        record = replace(record, uncounted_operators=tuple(uncounted))
    return record
