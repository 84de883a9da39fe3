"""The alerts other than those on novelty, each with its runbook entry."""

from deploy.generate import links, profiles, searches, settings, usual
from deploy.generate.promql import (
    ERROR_TYPE,
    HOOK,
    MODEL,
    OUTCOME,
    OWNED_MODEL,
    PHASE,
    PLACEMENT,
    PRODUCTION,
    REASON,
    SUCCEEDED,
    WHOSE,
    coverage,
    mean_seconds,
    running,
    select,
    total,
    vanished,
)
from deploy.generate.rules import Alert, label
from deploy.generate.runs import LEDGER_RUNS
from deploy.generate.settings import BASELINE, MEMORY, RECENT, UNUSUAL_FACTOR
from trt_otel.analysis.failures.killed import UNKNOWN_SIGNAL
from trt_otel.telemetry import schema

VANISHED = "TorchTRTCompileVanished"
PIPELINE_DOWN = "TorchTRTPipelineDown"
GATEWAYS = 'up{job=~"trt-otel-(collector|pushgateway)"}'
EARLIER = f"{RECENT}1ms"  # Prometheus 2 would put a sample on the border into both windows.
MODEL_DASHBOARD = links.from_owned_alert(links.MODEL, model=MODEL)
TIME_DASHBOARD = links.from_owned_alert(links.COMPILE_TIME, model=MODEL)


def rules() -> list[Alert]:
    """They read the ledger, and only production's part of it."""
    alerts = (
        *(_graph_fell_back, _compile_failed, _coverage_dropped, _slower_than_eager),
        *(_slower, _stuck, _vanished, _recompile_storm),
        *(_blind, _pipeline_down),
    )
    return [alert() for alert in alerts]


def _recent(ledger: str, *matchers: str, by: str = MODEL) -> str:
    return total(ledger, RECENT, PRODUCTION, *matchers, by=f"{by}, {WHOSE}")


def _earlier(ledger: str, *matchers: str) -> str:
    return total(ledger, BASELINE, PRODUCTION, *matchers, by=OWNED_MODEL, offset=EARLIER)


def _unless_part_of_a_run(measure: str) -> str:
    """A window may hold only a model's smallest or slowest graphs, so a whole run must be worse."""
    return f"unless ({usual.TORCH_COMPILED} unless {usual.unusual(measure)})"


def _graph_fell_back() -> Alert:
    no_engine = _recent("compilations", f'{OUTCOME}="none"')
    causes = _recent("fallback_nodes", f'{REASON}!="graph_too_small"')
    return Alert(
        name="TorchTRTGraphFellBack",
        expr=f"{no_engine}\nand {causes}\nand {usual.unusual('engineless_graphs')}",
        severity="warning",
        topic="fallback",
        summary=f"A whole graph of {label(MODEL)} runs in PyTorch",
        dashboard_url=MODEL_DASHBOARD,
        problem="A graph has no engine",
        traces=(searches.of_model({schema.OUTCOME: "none"}),),
        meaning=(
            f"A compilation in the last {RECENT} built no engine, which is not normal for this "
            f"model. One process had over {UNUSUAL_FACTOR} times as many such graphs as any in the "
            f"last {MEMORY}, or had more of them and left {settings.COVERAGE_DROP:.0%} more of the "
            "model's nodes in PyTorch. A model whose only fallback is graph_too_small does not "
            "raise it, and nor does the first run of a torch.compile model."
        ),
        steps=(
            "Open the dashboard and read **Fallbacks**. Start with the refused operators: the "
            "collateral ones follow from them.",
            "If the blocks between them are too small, lower `min_block_size`.",
        ),
    )


def _compile_failed() -> Alert:
    return Alert(
        name="TorchTRTCompileFailed",
        expr=_recent("compilations", f'{OUTCOME}="failed"', by=f"{MODEL}, {ERROR_TYPE}"),
        severity="warning",
        topic="fallback",
        summary=f"Compiling {label(MODEL)} failed with {label(ERROR_TYPE)}",
        dashboard_url=MODEL_DASHBOARD,
        problem="Compile failed",
        is_broken=True,
        traces=(searches.FAILURES,),
        meaning=(
            f"A compilation failed in the last {RECENT}. Under torch.compile the job may have "
            "carried on, with the whole graph in PyTorch. A signal's name, or Killed, means that "
            "the process died in mid-compile."
        ),
        steps=(
            "Open the dashboard and click the error under **Failures**.",
            "The `torchtrt.failure.*` attributes on the `torchtrt.compile` span give the phase, "
            "the message, the operators at fault and, where one is known, the remedy.",
        ),
    )


def _coverage_dropped() -> Alert:
    in_tensorrt = _earlier("graph_nodes", f'{PLACEMENT}="tensorrt"')
    before = f"{in_tensorrt} / {_earlier('graph_nodes')}"
    now = coverage(RECENT, PRODUCTION, by=OWNED_MODEL)
    dropped = f"{before}\n- {now}\n> {settings.COVERAGE_DROP}"
    return Alert(
        name="TorchTRTCoverageDropped",
        expr=f"{dropped}\n{_unless_part_of_a_run('pytorch_nodes')}",
        severity="warning",
        topic="fallback",
        summary=f"{{{{ $value | humanizePercentage }}}} of {label(MODEL)}'s nodes left TensorRT",
        dashboard_url=MODEL_DASHBOARD,
        problem="Coverage dropped",
        traces=(searches.COMPILES,),
        meaning=(
            f"The share of the model's nodes in TensorRT in the last {RECENT} is more than "
            f"{settings.COVERAGE_DROP * 100:g} points below that of the {BASELINE} before. It "
            "returns with each run until the lower share has become the baseline. Under "
            "torch.compile it fires once, when one process leaves that much more of the model in "
            f"PyTorch than any in the last {MEMORY}."
        ),
        steps=(
            "Open the dashboard. **Latest coverage** has the new share, **Versions** shows which "
            "model or compiler version lost nodes, and **Fallbacks that differ between versions** "
            "shows the operators.",
            "If unrelated graphs share one name, name them apart with `trt_otel.model()`.",
        ),
    )


def _slower_than_eager() -> Alert:
    speedup = f"last_over_time({select(profiles.SPEEDUP, PRODUCTION)}[{RECENT}])"
    return Alert(
        name="TorchTRTSlowerThanEager",
        expr=f"min by ({OWNED_MODEL}) ({speedup}) < {settings.MIN_SPEEDUP:g}",
        severity="warning",
        topic="fallback",
        summary=(
            f'Compiled, {label(MODEL)} runs at {{{{ $value | printf "%.2f" }}}} times the speed of '
            "the eager model"
        ),
        dashboard_url=MODEL_DASHBOARD,
        problem="Slower than eager",
        traces=(searches.PROFILES,),
        meaning=(
            f"The model's latest profile, taken in the last {RECENT} by `trt_otel.profile(call, "
            f"eager=...)`, measured a speed-up under {settings.MIN_SPEEDUP:g}."
        ),
        steps=(
            "Open the dashboard, and start at the top of **Fallbacks by measured time**.",
            "Open the alert's traces under **Alerts** for the `torchtrt.profile` span. If its "
            "`torchtrt.profile.bound_by` is `host`, try CUDA graphs first.",
        ),
    )


def _slower() -> Alert:
    enough = f"{_earlier('timed_compilations', SUCCEEDED)} >= {settings.SLOWER_MIN_COMPILATIONS}"
    before = f"{_earlier('compile_seconds', SUCCEEDED)} / ({enough})"
    now = mean_seconds(RECENT, PRODUCTION, by=OWNED_MODEL)
    # Written so that the baseline, which is what costs, is read only once.
    slower = (
        f"{before}\n  < {now} / {settings.SLOWER_FACTOR}\n  < {now} - {settings.SLOWER_SECONDS}"
    )
    return Alert(
        name="TorchTRTCompileSlower",
        expr=f"{now}\n/ (\n  {slower}\n)\n{_unless_part_of_a_run('compile_seconds')}",
        severity="info",
        topic="compile-time",
        summary=f'Compiling {label(MODEL)} takes {{{{ $value | printf "%.1f" }}}} times as long',
        dashboard_url=TIME_DASHBOARD,
        problem="Compile got slower",
        traces=(searches.COMPILES,),
        meaning=(
            f"The mean compile time in the last {RECENT} is over {settings.SLOWER_FACTOR} times "
            f"that of the {BASELINE} before, and over {settings.SLOWER_SECONDS} s longer. The "
            f"baseline needs {settings.SLOWER_MIN_COMPILATIONS} compilations. Dry runs and "
            "failures are left out. Under torch.compile, one process must also have spent that "
            f"many times as long compiling as any in the last {MEMORY}."
        ),
        steps=(
            "Open the dashboard. **Slow causes** has what you can remove, and **Time by phase** "
            "shows what grew.",
            "If it is `build`, look at **Engine cache hits**: a new compiler version or setting "
            "empties the cache.",
            "Open a trace from **Slowest compilations** and compare it with an earlier one. "
            "[The guide](guides/slow-compiles.md) goes through this.",
        ),
    )


def _stuck() -> Alert:
    elapsed = LEDGER_RUNS.label_production(running())
    return Alert(
        name="TorchTRTCompileStuck",
        expr=f"max by ({OWNED_MODEL}, instance) (\n  {elapsed}\n) > {settings.STUCK_SECONDS}",
        hold="5m",
        severity="warning",
        topic="compile-time",
        summary=f"{label(MODEL)} has been compiling for {{{{ $value | humanizeDuration }}}}",
        dashboard_url=TIME_DASHBOARD,
        problem="Compile is stuck",
        traces=(searches.UNFINISHED,),
        meaning=(
            f"A compilation has run for over {settings.STUCK_SECONDS / 60:g} minutes and its "
            "process is still reporting. A job that was killed does not raise it."
        ),
        steps=(
            "Open the dashboard, and click the phase under **Running or vanished**. Its trace has "
            "the phases that have finished.",
            '`target_info{instance="…"}` names the host and the process.',
            "Take a stack with `py-spy dump --pid PID`.",
            "If this model's builds do take that long, raise `STUCK_SECONDS`.",
        ),
    )


def _vanished() -> Alert:
    reported = _recent("compilations", f'{ERROR_TYPE}=~"SIG.*|{UNKNOWN_SIGNAL}"')
    return Alert(
        name=VANISHED,
        expr=(
            f"max by ({OWNED_MODEL}, instance, {PHASE}) (\n"
            f"  {LEDGER_RUNS.label_production(vanished())}\n)\n"
            f"unless on ({OWNED_MODEL}) {reported}\n"
            # One that is configured and never runs must not silence the alert for good.
            f"unless on () ({GATEWAYS} < max_over_time({GATEWAYS}[{RECENT}]))"
        ),
        hold="5m",
        severity="warning",
        topic="compile-time",
        summary=(
            f"A compile of {label(MODEL)} vanished in the phase {label(PHASE)}, after "
            "{{ $value | humanizeDuration }}"
        ),
        dashboard_url=TIME_DASHBOARD,
        problem="Compile vanished",
        is_broken=True,
        traces=(searches.UNFINISHED,),
        meaning=(
            f"A compilation was seen running, and for {settings.VANISHED_AFTER} it has neither "
            "gone on nor ended. Its pod or host was probably killed or lost. It is held back while "
            "the Collector or Pushgateway has an outage, and while TorchTRTCompileFailed reports "
            "a kill of the same model."
        ),
        steps=(
            "Open the dashboard, and then the alert's trace under **Alerts**. It has the phases "
            "that had finished.",
            '`target_info{instance="…"}` names the host and the process. Ask your scheduler why '
            "it ended: the usual causes are memory, preemption and a time limit.",
            "If the job's folder is still there, `trt-otel report` shows the pass and the memory "
            "at which it died, and `trt-otel send` delivers that.",
            "If the job succeeded, its result never arrived. Run `trt-otel send` in its folder, "
            "and use OTLP for jobs that may exit before they are scraped.",
        ),
    )


def _recompile_storm() -> Alert:
    return Alert(
        name="TorchTRTRecompileStorm",
        expr=(
            f"{usual.unusual('recompilations')} >= {settings.STORM_RECOMPILATIONS}\n"
            f"or {usual.unusual('recompile_limit_hits')}"
        ),
        severity="warning",
        topic="compile-time",
        summary=f"torch.compile keeps recompiling {label(MODEL)}",
        dashboard_url=TIME_DASHBOARD,
        problem="Keeps recompiling",
        traces=(searches.RECOMPILES,),
        meaning=(
            f"In the last {RECENT} one process recompiled the model "
            f"{settings.STORM_RECOMPILATIONS} times or more, or a frame reached Dynamo's "
            "recompile limit, after which new inputs run in PyTorch. Either count must also be "
            f"over {UNUSUAL_FACTOR} times the model's highest in the last {MEMORY}. A model's "
            "first run does not raise it."
        ),
        steps=(
            "Open the dashboard, and then the model's traces under **Recompilations**. "
            "`torchtrt.dynamo.recompile_reason` on each trace is the guard that failed.",
            "If it is a size, mark that dimension with `torch._dynamo.mark_dynamic` or pad the "
            "inputs to a few sizes.",
        ),
    )


def _blind() -> Alert:
    unknown = _recent("compilations", f'{OUTCOME}="unknown"')
    return Alert(
        name="TorchTRTInstrumentationBlind",
        expr=f"{_recent('instrumentation_errors', by=HOOK)}\nor {unknown}",
        severity="warning",
        topic="telemetry",
        summary=(
            f"{{{{ if $labels.{HOOK} }}}}trt_otel's hook {label(HOOK)} failed"
            f"{{{{ else }}}}trt_otel could not see how {label(MODEL)} was compiled{{{{ end }}}}"
        ),
        dashboard_url=links.from_owned_alert(links.FLEET, model=MODEL),
        problem="Instrumentation is blind",
        is_broken=True,
        traces=(searches.of_model({schema.OUTCOME: "unknown"}),),
        meaning=(
            f"In the last {RECENT} a hook failed or did not fit, or a compilation ended with the "
            "outcome unknown. Compiles are unharmed, but fallbacks may go unreported."
        ),
        steps=(
            "Run `trt-otel doctor` in the job's environment. The usual cause is a Torch-TensorRT "
            "release that is newer than trt_otel.",
            "The job's log has one warning for each hook that failed.",
        ),
    )


def _pipeline_down() -> Alert:
    return Alert(
        name=PIPELINE_DOWN,
        expr=(
            f"{GATEWAYS} == 0\n"
            'or otelcol_exporter_queue_size{job="trt-otel-collector"}'
            " / otelcol_exporter_queue_capacity > 0.5"
        ),
        hold="10m",
        severity="warning",
        topic="telemetry",
        summary=(
            f"{label('job')} {{{{ if $labels.exporter }}}}cannot empty its queue for "
            f"{label('exporter')}{{{{ else }}}}is down{{{{ end }}}}"
        ),
        dashboard_url=links.from_alert(links.FLEET),
        problem="Pipeline is down",
        is_broken=True,
        meaning=(
            "The Collector or Pushgateway cannot be scraped, or a queue in the Collector is over "
            "half full. Until that is mended, the other alerts may be silent for want of data."
        ),
        steps=(
            "Read the log of the service. For a full queue, check the backend that it feeds.",
            "Afterwards run [`trt-otel send`](delivery.md) where jobs kept what they could not "
            f"deliver. Metrics count if they arrive within {settings.LATENESS}.",
        ),
    )
