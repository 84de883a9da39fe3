"""Watches each engine: cache, conversion, build and clean-up."""

import dataclasses
import time
from collections import Counter
from typing import Any

from trt_otel.analysis import layout
from trt_otel.analysis.graph import (
    Block,
    operator_name,
    qualified_name,
    shape_range,
    shapes_of,
    snapshot,
)
from trt_otel.hooks import result, slowness
from trt_otel.hooks.draft import Draft, active, current, timed
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.lifecycle import as_root, joins_current
from trt_otel.hooks.torch_tensorrt import builder
from trt_otel.runtime import guards, naming, stack
from trt_otel.runtime.session import session

_SLOWEST = 5


def _engine(call: Call, name: str) -> Steps:
    draft = active()
    draft.graph.settings = draft.graph.settings or call["settings"]
    phase = draft.timeline.open("engine")
    if draft.graph.layout is None and not draft.graph.partitioned:
        _take_as_whole_graph(draft, call["module"], name)
    engines = draft.graph.layout.engines if draft.graph.layout else {}
    phase.fields["engine"] = engines.get(name)
    if name in engines and not engines[name].input_shapes:
        placeholders = call["module"].graph.find_nodes(op="placeholder")
        _update(draft, input_shapes=shapes_of(placeholders))
    inputs = call["inputs"] or ()
    if any(isinstance(getattr(each, "shape", None), dict) for each in inputs):
        _update(draft, input_ranges=tuple(map(shape_range, inputs)))
    draft.answers.before_engine(name, call["module"])
    yield
    draft.answers.after_engine(name, call["module"], call.result)
    if hasattr(call.result, "forward"):
        naming.engine_models[call.result] = draft.model_name
    else:
        _note_size(draft, call.result)
    draft.close(phase, call.error)


def _raw_engine(call: Call) -> Steps:
    draft = current.get()
    if draft and draft.timeline.innermost("engine"):
        yield
        _note_size(draft, call.result)
    else:
        yield from _in_a_compile(call, _engine(call, result.WHOLE_GRAPH))


def _note_size(draft: Draft, converted: Any) -> None:
    """From the converter's result. From 2.15, asking the module would serialize it again."""
    if serialized := getattr(converted, "serialized_engine", None):
        _update(draft, size_bytes=len(serialized))


def _engine_module(call: Call) -> Steps:
    draft = current.get()
    if not (draft and draft.timeline.innermost("engine")):
        yield from _in_a_compile(call, _engine(call, str(call["name"]) or result.WHOLE_GRAPH))


def _in_a_compile(call: Call, steps: Steps) -> Steps:
    if joins_current():
        yield from steps
    elif not stack.is_called_by("compile_module"):  # One engine of many is no clean compile.
        yield from as_root(call, "serialized_engine", call["module"], steps)


def _take_as_whole_graph(draft: Draft, module: Any, name: str) -> None:
    """The serialized-engine API has no partitioner, nor has a full compilation from 2.15."""
    ops = draft.graph.ops = snapshot(module)
    draft.keep_module_stacks(module)
    block = Block([op.node for op in ops], name, session.take_engine_ids(1)[0])
    draft.graph.layout = layout.lay_out(draft.graph, [block], "")


def _update(draft: Draft, **fields: Any) -> None:
    """Adds to the record of the engine that is being made."""
    phase, found = draft.timeline.innermost("engine"), draft.graph.layout
    if phase and found and (engine := phase.fields.get("engine")):
        phase.fields["engine"] = found.engines[engine.name] = dataclasses.replace(engine, **fields)


def _cache_look_up(call: Call) -> Steps:
    draft = active()
    phase = draft.timeline.open("cache")
    yield
    if call.error is None:
        phase.fields["cache_result"] = outcome = "miss" if call.result is None else "hit"
        _update(draft, cache_result=outcome)
        with guards.guard("slow_causes"):
            asked = (call[name] for name in ("module", "inputs", "settings"))
            _update(draft, cache_key=slowness.cache_key(str(call["hash_val"]), *asked))
    draft.close(phase, call.error)


def _convert(call: Call) -> Steps:
    draft = active()
    if draft.timeline.innermost("convert"):
        return
    phase = draft.timeline.open("convert")
    draft.converter_ns = Counter()
    yield
    phase.fields["slowest_converters"] = tuple(
        (qualified_name(target), nanoseconds / 1e9)
        for target, nanoseconds in draft.converter_ns.most_common(_SLOWEST)
    )
    draft.close(phase, call.error)


def _converter(call: Call) -> Steps:
    start = time.perf_counter_ns()
    yield
    draft, target = active(), call["target"]
    draft.converter_ns[target] += time.perf_counter_ns() - start
    if call.error is not None:
        draft.note_error(call.error, operator_name(target, call["args"]))


def _start_build(call: Call) -> Steps:
    """The build has no function of its own. It runs from here to the end of `run`."""
    draft = active()
    phase = draft.timeline.open("build")
    yield
    if call.error is None:
        builder.watch(call.result, draft, phase)


def _run(call: Call) -> Steps:
    draft = active()
    draft.tensorrt_errors.clear()
    yield
    if monitor := draft.build_monitor:
        draft.build_monitor, call.raise_instead = None, monitor.held_exceptions.release()
    if phase := draft.timeline.innermost("build"):
        draft.close(phase, call.raise_instead or call.error)


_CONVERSION = ".dynamo.conversion._conversion"
_INTERPRETER = ".dynamo.conversion._TRTInterpreter:TRTInterpreter"

HOOKS = [
    Hook(
        "engine",
        (f"{_CONVERSION}:convert_module",),
        _engine_module,
        ("module", "inputs", "settings", "name"),
        essential=True,
    ),
    Hook(
        "raw_engine",
        (f"{_CONVERSION}:interpret_module_to_result",),
        _raw_engine,
        ("module", "inputs", "settings"),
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
