"""Watches each engine: cache, conversion, build and clean-up."""

import dataclasses
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from trt_otel.hooks import builder, layout, result, source
from trt_otel.hooks.entry_points import as_root, joins_current
from trt_otel.hooks.graph import Block, operator_name, qualified_name, shapes_of, snapshot
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.recording import Recording, active, current, timed
from trt_otel.session import session

_SLOWEST = 5


def _engine(call: Call, name: str) -> Steps:
    recording = active()
    recording.settings = recording.settings or call["settings"]
    phase = recording.timeline.open("engine")
    if recording.graph.layout is None and not recording.graph.partitioned:
        _take_as_whole_graph(recording, call["module"], name)
    engines = recording.graph.layout.engines if recording.graph.layout else {}
    phase.fields["engine"] = engines.get(name)
    if name in engines and not engines[name].input_shapes:
        placeholders = call["module"].graph.find_nodes(op="placeholder")
        _update(recording, input_shapes=shapes_of(placeholders))
    yield
    if serialized := getattr(call.result, "serialized_engine", None):
        _update(recording, size_bytes=len(serialized))
    recording.close(phase, call.error)


def _take_as_whole_graph(recording: Recording, module: Any, name: str) -> None:
    """The serialized-engine API has no partitioner, nor has a full compilation from 2.15."""
    ops = recording.graph.ops = snapshot(module)
    block = Block([op.node for op in ops], name, session.take_engine_ids(1)[0])
    recording.graph.layout = layout.lay_out(recording, [block], "")


def _update(recording: Recording, **fields: Any) -> None:
    """Adds to the record of the engine that is being made."""
    phase, found = recording.timeline.innermost("engine"), recording.graph.layout
    if phase and found and (engine := phase.fields.get("engine")):
        phase.fields["engine"] = found.engines[engine.name] = dataclasses.replace(engine, **fields)


def _converter_of(name_of: Callable[[Call], str]) -> Callable[[Call], Steps]:
    def observe(call: Call) -> Steps:
        recording = current.get()
        if recording and recording.timeline.innermost("engine"):
            return
        steps = _engine(call, name_of(call) or result.WHOLE_GRAPH)
        if joins_current():
            yield from steps
        elif not source.is_called_by("compile_module"):  # One engine of many is no clean compile.
            yield from as_root(call, "serialized_engine", call["module"], steps)

    return observe


def _cache_look_up(call: Call) -> Steps:
    recording = active()
    phase = recording.timeline.open("cache")
    yield
    if call.error is None:
        phase.fields["cache_result"] = outcome = "miss" if call.result is None else "hit"
        _update(recording, cache_result=outcome)
    recording.close(phase, call.error)


def _convert(call: Call) -> Steps:
    recording = active()
    if recording.timeline.innermost("convert"):
        return
    phase = recording.timeline.open("convert")
    recording.converter_ns = Counter()
    yield
    phase.fields["slowest_converters"] = tuple(
        (qualified_name(target), nanoseconds / 1e9)
        for target, nanoseconds in recording.converter_ns.most_common(_SLOWEST)
    )
    recording.close(phase, call.error)


def _converter(call: Call) -> Steps:
    start = time.perf_counter_ns()
    yield
    recording, target = active(), call["target"]
    recording.converter_ns[target] += time.perf_counter_ns() - start
    if call.error is not None:
        recording.note_error(call.error, operator_name(target, call["args"]))


def _start_build(call: Call) -> Steps:
    """The build has no function of its own. It runs from here to the end of `run`."""
    recording = active()
    phase = recording.timeline.open("build")
    yield
    if call.error is None:
        builder.watch(call.result, recording, phase)


def _run(call: Call) -> Steps:
    recording = active()
    recording.tensorrt_errors.clear()
    yield
    if phase := recording.timeline.innermost("build"):
        recording.close(phase, call.error)
        recording.build_monitor = None


_CONVERSION = ".dynamo.conversion._conversion"
_INTERPRETER = ".dynamo.conversion._TRTInterpreter:TRTInterpreter"

HOOKS = [
    Hook(
        "engine",
        (f"{_CONVERSION}:convert_module",),
        _converter_of(lambda call: str(call["name"])),
        ("module", "settings", "name"),
        essential=True,
    ),
    Hook(
        "raw_engine",
        (f"{_CONVERSION}:interpret_module_to_result",),
        _converter_of(lambda call: ""),
        ("module", "settings"),
    ),
    Hook("cache_look_up", (f"{_CONVERSION}:pull_cached_engine",), _cache_look_up, only_in=current),
    Hook(
        "cache_insert",
        (f"{_CONVERSION}:insert_engine_to_cache",),
        lambda call: timed(call, "cache"),
        only_in=current,
    ),
    Hook("convert", (f"{_INTERPRETER}._construct_trt_network_def",), _convert, only_in=current),
    Hook("converter", (f"{_INTERPRETER}.call_function",), _converter, ("target", "args"), current),
    Hook(
        "builder_config",
        (f"{_INTERPRETER}._populate_trt_builder_config",),
        _start_build,
        only_in=current,
    ),
    Hook("build", (f"{_INTERPRETER}.run",), _run, only_in=current),
    Hook(
        "cleanup",
        (".dynamo.utils:release_host_and_device_memory",),
        lambda call: timed(call, "cleanup"),
        only_in=current,
    ),
]
