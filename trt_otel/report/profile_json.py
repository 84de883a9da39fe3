"""A profile as JSON. Its keys are a promise: add, or else raise `VERSION`."""

import json
from typing import Any, TextIO

import msgspec

from trt_otel.records import Profile

VERSION = 1


def write(profile: Profile, file: TextIO) -> None:
    """The document that `trt-otel profile --format json` prints."""
    file.write(json.dumps({"version": VERSION} | of(profile), indent=2) + "\n")


def of(profile: Profile) -> dict[str, Any]:
    """The record's fields, and what follows from them."""
    causes = [
        {
            "name": cause.name,
            "reason": cause.rows[0].reason,
            "file": cause.rows[0].file,
            "line": cause.rows[0].line,
            "gpu_ms": cause.gpu_ms,
            "host_ms": cause.host_ms,
            "gain_ms": cause.gain_ms,
            "work_share": cause.work_share,
        }
        for cause in profile.causes
    ]
    derived = {"engine_gpu_ms": profile.engine_gpu_ms, "speedup": profile.speedup, "causes": causes}
    fields: dict[str, Any] = msgspec.to_builtins(profile)
    return fields | derived
