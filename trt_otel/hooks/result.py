"""Makes the frozen record of a compilation that has ended."""

import dataclasses
from typing import Any

from trt_otel.analysis import compiler_settings, layout, source
from trt_otel.analysis.failures import diagnosis
from trt_otel.analysis.failures.wreck import ErrorSite, Wreck, causes
from trt_otel.analysis.graph import Block, Layout
from trt_otel.control.reduce import capture
from trt_otel.hooks import circumstances
from trt_otel.hooks.draft import Draft
from trt_otel.nogpu import mode
from trt_otel.records import Compilation, Engine, Failure, Fallback, Phase, Section
from trt_otel.runtime import guards, process_memory

WHOLE_GRAPH = "_run_on_acc_0"


def settle(draft: Draft) -> None:
    """Gives a place to the nodes of a graph that has ended with no partitioner call."""
    graph = draft.graph
    if graph.layout is not None or graph.ops is None or graph.partitioned or draft.blind:
        return
    nodes = [op.node for op in graph.ops]
    # From 2.15, a dry run returns early where the whole graph would be one engine.
    whole = draft.dry_run and nodes and graph.all_accepted
    block = Block(nodes, WHOLE_GRAPH if whole else "")
    graph.layout = layout.lay_out(draft.graph, [block], "graph_too_small")


def compilation(draft: Draft, error: BaseException | None) -> Compilation:
    end_ns = draft.timeline.now()
    swallowed = error is None and draft.swallowed_error is not None
    if error is not None:
        draft.answers.abandon(runs_eagerly=False)
    error = error or draft.swallowed_error
    found, failure, around = None, None, {}
    with guards.guard("result"):
        found = _layout(draft, failed=error is not None)
    if draft.frontend == "torch_compile":
        with guards.guard("context"):
            draft.keywords = circumstances.backend_options()
    if error is not None:
        failure = failure_of(draft, error, found, swallowed=swallowed)
        with guards.guard("reduce"):
            capture.if_asked(failure, draft.frontend, draft.graph, draft.program, draft.keywords)
    if failure and swallowed:
        found = whole_graph_failed(draft, failure)
    elif draft.blind and not failure:
        found = None
    with guards.guard("context"):
        around = _circumstances(draft)
    engines = sorted(found.engines.values(), key=lambda engine: engine.id or 0) if found else []
    record = dataclasses.replace(
        draft.outline(),
        outcome="failed" if failure else _outcome(found),
        end_ns=end_ns,
        node_count=found.node_count if found else None,
        hazards=draft.answers.hazards,
        hazards_watched=draft.answers.watched,
        verification=draft.answers.verification,
        fallbacks=found.fallbacks if found else (),
        engines=tuple(engine for engine in engines if not engine.forced),
        forced_engines=tuple(engine for engine in engines if engine.forced),
        sections=found.sections if found else (),
        flops_coverage=found.flops_coverage if found else None,
        engine_flops=found.engine_flops if found else None,
        half_precision_flops=found.half_precision_flops if found else None,
        phases=_phases(draft, engines, end_ns, failure),
        failure=failure,
        dynamo=draft.dynamo,
        unmatched_exclusions=draft.graph.unmatched_exclusions,
        uncounted_operators=found.uncounted_operators if found else (),
        caveats=mode.take_guesses(draft.program),
        **around,
    )
    with guards.guard("slow_causes"):
        if slow_causes := draft.slowness.causes(record):
            return dataclasses.replace(record, slow_causes=slow_causes)
    return record


def whole_graph_failed(draft: Draft, failure: Failure) -> Layout:
    """`torch.compile` runs all of it in PyTorch, whatever had been decided or built."""
    ops = draft.graph.ops or draft.graph.traced_ops
    count = len(ops) or 1  # Dynamo may have failed before there was a graph.
    fallback = Fallback(
        operator="graph",
        reason="compile_failed",
        count=count,
        detail=", ".join((failure.error_type, *failure.operators)),
        file=failure.file,
        line=failure.line,
        approximate=failure.approximate,
        module_path=failure.module_path,
        locations=source.as_text([(failure.file, failure.line)]),
        explanation=failure.cause,
        remedy=failure.remedy,
    )
    section = Section(placement="pytorch", node_count=count, operator="graph")
    return Layout(count, (fallback,), {}, (section,), 0.0, engine_flops=0, half_precision_flops=0)


def _layout(draft: Draft, *, failed: bool) -> Layout | None:
    graph = draft.graph
    if not failed:
        settle(draft)
    elif graph.layout is None and graph.ops is not None:
        return layout.refusals_only(draft.graph)
    return graph.layout


def failure_of(
    draft: Draft, error: BaseException, found: Layout | None, *, swallowed: bool
) -> Failure:
    """A fault in the search for the line and the remedy must not cost the failure its record."""
    site = draft.site_of(error) or ErrorSite(error, draft.timeline.position()[0])
    errors = list(causes(error, draft.earlier_error))
    wreck = Wreck(
        errors=errors if any(each is site.error for each in errors) else [*errors, site.error],
        site=site,
        graph=draft.graph,
        fallbacks=found.fallbacks if found else (),
        tensorrt_errors=draft.tensorrt_errors,
        module_stacks=draft.module_stacks,
        guard_stacks=draft.guard_stacks,
    )
    failure = diagnosis.outline(wreck, swallowed=swallowed, no_gpu=mode.current is not None)
    with guards.guard("diagnosis"):
        finding, place = diagnosis.examine(wreck, failure, called=draft.frontend != "torch_compile")
        return dataclasses.replace(failure, **finding._asdict(), **place._asdict())
    return failure


def _outcome(found: Layout | None) -> str:
    if found is None:
        return "unknown"
    if not found.node_count:
        return "empty"
    if all(engine.forced for engine in found.engines.values()):
        return "none"
    return "partial" if found.fallbacks else "full"


def _circumstances(draft: Draft) -> dict[str, Any]:
    ignored = compiler_settings.ignored(draft.frontend, draft.keywords, draft.graph.settings)
    return {
        "ignored_settings": tuple(ignored),
        "ignored_settings_remedies": tuple(ignored.values()),
        "versions": circumstances.versions(),
        "gpu": circumstances.gpu_name(draft.graph.settings),
        "settings": circumstances.changed_settings(draft.graph.settings),
        "peak_memory_bytes": process_memory.peak_bytes(),
    }


def _phases(
    draft: Draft, engines: list[Engine], end_ns: int, failure: Failure | None
) -> tuple[Phase, ...]:
    """An engine that was never converted gets a phase of no length, to carry its id."""
    error_type = failure.error_type if failure else ""
    phases = [phase.freeze(end_ns, error_type) for phase in draft.timeline.phases]
    converted = {phase.engine.name for phase in phases if phase.engine}
    return (
        *phases,
        *(
            Phase(name="engine", start_ns=end_ns, end_ns=end_ns, engine=engine)
            for engine in engines
            if engine.name not in converted
        ),
    )
