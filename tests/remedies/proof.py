"""Runs one form of a pair, on the real compiler or in plain PyTorch."""

import contextlib
import dataclasses
import gc
import os
import re
from unittest import mock

import torch

import trt_otel
from tests.compiler import torch_tensorrt
from tests.remedies import calls
from trt_otel.advice.entries import (
    ChangesAnswer,
    Fails,
    FallsBack,
    Ignored,
    Narrowed,
    Slow,
    Untraced,
)
from trt_otel.nogpu import mode
from trt_otel.runtime import events
from trt_otel.runtime.session import session
from trt_otel.settings import variables


@dataclasses.dataclass
class Run:
    compilations: list = dataclasses.field(default_factory=list)
    sites: list = dataclasses.field(default_factory=list)
    narrowed: list = dataclasses.field(default_factory=list)
    calls: list = dataclasses.field(default_factory=list)
    error: Exception | None = None

    @property
    def fallbacks(self):
        return [fallback for c in self.compilations for fallback in c.fallbacks]

    @property
    def failures(self):
        return [c.failure for c in self.compilations if c.failure]

    @property
    def hazards(self):
        return [hazard for c in self.compilations for hazard in c.hazards]

    @property
    def slow_causes(self):
        return [cause for c in self.compilations for cause in c.slow_causes]

    @property
    def work(self):
        """The nodes that the builder was given and the megabytes that folding made."""
        engines = (engine for c in self.compilations for engine in c.engines)
        nodes = sum(engine.node_count for engine in engines if engine.cache_result != "hit")
        return nodes + sum((each.size_bytes or 0) / 1e6 for each in self.slow_causes)

    @property
    def ignored(self):
        return [keyword for c in self.compilations for keyword in c.ignored_settings]

    @property
    def advice(self):
        """What was said about its sites, failures, hazards, slow causes and ignored settings."""
        settings = [remedy for c in self.compilations for remedy in c.ignored_settings_remedies]
        records = self.sites + self.failures + self.hazards + self.slow_causes + self.narrowed
        return [found.remedy for found in records] + settings

    def keep_if_narrowed(self, event):
        if isinstance(event, trt_otel.SavedModule) and event.narrowing:
            self.narrowed.append(event)

    def showing(self, symptom):
        """The records that have the symptom."""
        match symptom:
            case FallsBack(reason, operator):
                return [
                    f for f in self.fallbacks if reason in ("", f.reason) and operator in f.operator
                ]
            case Untraced(cause):
                return [site for site in self.sites if cause in (site.cause, site.reason)]
            case Fails(pattern):
                return [
                    f
                    for f in self.failures
                    if re.search(pattern, f"{f.error_type}\n{f.cause}\n{f.message}")
                ]
            case ChangesAnswer(cause):
                return [hazard for hazard in self.hazards if hazard.cause == cause]
            case Slow(cause):
                return [found for found in self.slow_causes if found.cause == cause]
            case Narrowed():
                return self.narrowed
            case Ignored(keyword):
                return [ignored for ignored in self.ignored if ignored == keyword]

    def __str__(self):
        found = [f"{f.key} ({f.detail})" for f in self.fallbacks] + [s.key for s in self.sites]
        found += [f"{f.error_type}: {f.message[:300]}" for f in self.failures] + self.ignored
        found += [f"{hazard.key}: {hazard.detail}" for hazard in self.hazards]
        found += [f"{each.cause}: {each.detail}" for each in self.slow_causes]
        return "; ".join(found) or repr(self.error)


def compiled(script, path, *, build, target_gpu="", times=calls.CALLS):
    torch._dynamo.reset()
    session._history.clear()  # Each form is a process of its own.
    gc.freeze()  # The compiler collects garbage after every engine.
    run = Run()
    capability = variables.capability("target_gpu", target_gpu or variables.DEFAULT_TARGET)
    with contextlib.ExitStack() as stack:
        current = dataclasses.replace(mode.current, build=build, capability=capability)
        stack.enter_context(mock.patch.object(mode, "current", current))
        stack.enter_context(mock.patch.dict(os.environ, TRT_OTEL_VERIFY="1"))
        stack.enter_context(trt_otel.on_compilation(run.compilations.append))
        stack.enter_context(trt_otel.on_untraced(run.sites.append))
        stack.enter_context(events.on_event(run.keep_if_narrowed))
        try:
            run.calls = calls.run(script, path, times)
        except Exception as error:
            run.error = error
        trt_otel.flush()
    return run


def eager(script, path):
    """What the program gives when nothing is compiled."""

    def unchanged(model, *args, **kwargs):
        return model

    with (
        mock.patch.object(torch, "compile", unchanged),
        mock.patch.object(torch.export, "export", unchanged),
        mock.patch.multiple(torch_tensorrt, compile=unchanged, save=unchanged),
        mock.patch.object(torch_tensorrt.dynamo, "compile", unchanged),
    ):
        return calls.run(script, path)
