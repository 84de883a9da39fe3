"""Every alert, with a case on each side of its threshold."""

from tests.stack.history import HOUR, JOB

RULES = ("ledger", "alerts")


def models(*names):
    return [JOB | {"model": name} for name in names]


def expect_for_an_hour(history, at, alert, *labels):
    history.expect_ever_fired(at + 65, alert, *labels)
    history.expect_firing(at - 1, alert)
    history.expect_firing(at, alert, *labels)
    history.expect_firing(at + 61, alert)


def test_graph_fell_back(history):
    cases = {
        "no engine": ("none", "no_converter"),
        "tiny": ("none", "graph_too_small"),
        "split": ("partial", "no_converter"),
    }
    for model, (outcome, reason) in cases.items():
        history.process("compilations_total", {5: 1}, model=model, outcome=outcome)
        history.process("fallback_nodes_total", {5: 2}, model=model, reason=reason)
    expect_for_an_hour(history, 5, "GraphFellBack", *models("no engine"))
    history.check(*RULES)


def test_compile_failed(history):
    failure = JOB | {"model": "broken", "error_type": "RuntimeError"}
    lingering = dict.fromkeys(range(5, 80), 1)
    history.process("compilations_total", lingering, outcome="failed", **failure)
    history.process("compilations_total", {5: 1}, model="fine", outcome="full")
    expect_for_an_hour(history, 5, "CompileFailed", failure)
    history.check(*RULES)


def test_coverage_dropped(history):
    def compiled(model, at, tensorrt):
        for placement, nodes in {"tensorrt": tensorrt, "pytorch": 1000 - tensorrt}.items():
            history.process("graph_nodes_total", {at: nodes}, model=model, placement=placement)

    changes = {"over": (900, 849), "under": (900, 851), "all": (1000, 0), "better": (0, 900)}
    for model, (before, after) in changes.items():
        compiled(model, 1, before)
        compiled(model, 2 * HOUR, after)
    compiled("new", 2 * HOUR, 100)
    expect_for_an_hour(history, 2 * HOUR, "CoverageDropped", *models("over", "all"))
    history.check(*RULES)


def test_slower_than_eager(history):
    for model, speedup in {"slower": 0.99, "equal": 1, "faster": 3}.items():
        lingering = dict.fromkeys(range(5, 80), speedup)
        history.process("profile_speedup", lingering, model=model)
    expect_for_an_hour(history, 5, "SlowerThanEager", *models("slower"))
    history.check(*RULES)


def test_a_better_profile_ends_the_alert_while_the_old_process_still_reports(history):
    history.process("profile_speedup", dict.fromkeys(range(5, 30), 0.5), model="m")
    history.process("profile_speedup", {20: 1.5}, model="m")
    history.expect_firing(19, "SlowerThanEager", *models("m"))
    history.expect_firing(21, "SlowerThanEager")
    history.check(*RULES)


def test_compile_slower(history):
    def compiled(model, at, count, seconds, outcome="full", dry_run="false"):
        labels = {"model": model, "instance": str(at), "outcome": outcome, "dry_run": dry_run}
        history.process("compile_duration_seconds_count", {at: count}, **labels)
        history.process("compile_duration_seconds_sum", {at: count * seconds}, **labels)

    cases = {
        "over the factor": (3, 100, 151),
        "under the factor": (3, 100, 149),
        "over the seconds": (3, 10, 41),
        "under the seconds": (3, 10, 39),
        "thin baseline": (2, 100, 900),
    }
    for model, (count, before, after) in cases.items():
        compiled(model, 1, count, before)
        compiled(model, 2 * HOUR, 1, after)
    for model, left_out in {"dry": {"dry_run": "true"}, "failed": {"outcome": "failed"}}.items():
        compiled(model, 1, 3, 1, **left_out)
        compiled(model, 2 * HOUR, 1, 900)
    slower = models("over the factor", "over the seconds")
    expect_for_an_hour(history, 2 * HOUR, "CompileSlower", *slower)
    history.check(*RULES)


def test_compile_stuck(history):
    def clock(first, last):
        return {minute: minute * 60 for minute in range(first, last + 1)}

    def elapsed(model, samples, phase="build"):
        history.process("compile_elapsed_seconds", samples, model=model, instance="p", phase=phase)

    elapsed("stuck", clock(1, 63) | {64: 0}, phase="convert")
    elapsed("stuck", clock(64, 80) | {81: 0})
    elapsed("slow", clock(1, 59) | {60: 0})
    elapsed("killed", clock(1, 62))
    elapsed("killed, in Pushgateway", clock(1, 62) | dict.fromkeys(range(63, 90), 62 * 60))
    stuck = {"model": "stuck", "job": "trt-otel", "instance": "p"}
    history.expect_firing(65, "CompileStuck")
    history.expect_firing(66, "CompileStuck", stuck)
    history.expect_firing(81, "CompileStuck")
    history.expect_ever_fired(90, "CompileStuck", stuck)
    history.check(*RULES)


def compiling(history, model, first, last, then=(), **resource):
    run = history.run(first, model, **resource)
    for minute in range(first, last + 1):
        run.set(minute, "compile_elapsed_seconds", minute * 60, phase="build")
    for minute, value in dict(then).items():
        run.set(minute, "compile_elapsed_seconds", value, phase="build")
    return run


def test_compile_vanished_with_its_owner_on_either_route(history):
    history.series("up", dict.fromkeys(range(200), 0), job="trt-otel-pushgateway")  # Not in use.
    pod = compiling(history, "pod", 1, 20, team="vision")
    pushed = compiling(history, "pushed", 1, 20, dict.fromkeys(range(21, 200), 20 * 60))
    once = compiling(history, "seen once", 20, 20)
    compiling(history, "trial", 1, 20, trial="no_gpu")
    vanished = [
        pod.process | {"model": "pod", "phase": "build", "team": "vision"},
        pushed.process | {"model": "pushed", "phase": "build"},
        once.process | {"model": "seen once", "phase": "build"},
    ]
    history.expect_firing(34, "CompileVanished")
    history.expect_firing(35, "CompileVanished", *vanished)
    history.expect_firing(79, "CompileVanished", *vanished)
    history.expect_firing(82, "CompileVanished")
    history.expect_ever_fired(190, "CompileVanished", *vanished)
    history.check(*RULES)


def test_a_long_healthy_build_and_a_short_gap_have_not_vanished(history):
    compiling(history, "long", 1, 180, {181: 0})
    compiling(history, "gap", 1, 20, {minute: minute * 60 for minute in range(34, 50)} | {50: 0})
    compiling(history, "ended in the gap", 1, 20, {34: 0})
    history.expect_ever_fired(260, "CompileVanished")
    history.check(*RULES)


def test_an_outage_of_the_collector_holds_back_only_the_living(history):
    up = {minute: int(not 20 < minute < 60) for minute in range(90)}
    history.series("up", up, job="trt-otel-collector")
    compiling(history, "alive", 1, 20, {61: 61 * 60, 62: 0})
    dead = compiling(history, "dead", 1, 20).process | {"model": "dead", "phase": "build"}
    history.expect_firing(64, "CompileVanished")
    history.expect_ever_fired(85, "CompileVanished", dead)
    history.check(*RULES)


def test_a_kill_that_was_reported_raises_one_alert(history):
    compiling(history, "m", 1, 20)
    history.run(21).add(21, "compilations_total", outcome="failed", error_type="SIGKILL")
    history.expect_ever_fired(100, "CompileFailed", JOB | {"model": "m", "error_type": "SIGKILL"})
    history.expect_ever_fired(100, "CompileVanished")
    history.check(*RULES)


def test_recompile_storm(history):
    history.process("recompilations_total", {5: 10}, model="storm")
    for _rank in range(8):
        history.process("recompilations_total", {5: 9}, model="ranks")
    history.process("recompile_limit_hits_total", {5: 1}, model="limit")
    expect_for_an_hour(history, 5, "RecompileStorm", *models("storm", "limit"))
    history.check(*RULES)


def test_instrumentation_blind(history):
    history.process("instrumentation_errors_total", {5: 1}, hook="partition")
    history.process("instrumentation_errors_total", {5: 0}, hook="lower")
    history.process("compilations_total", {5: 1}, model="unseen", outcome="unknown")
    history.process("compilations_total", {5: 1}, model="seen", outcome="full")
    expect_for_an_hour(
        history, 5, "InstrumentationBlind", JOB | {"hook": "partition"}, *models("unseen")
    )
    history.check(*RULES)


def test_pipeline_down(history):
    def constant(name, value, minutes=15, **labels):
        history.series(name, dict.fromkeys(range(minutes), value), **labels)

    collector = {"job": "trt-otel-collector"}
    constant("up", 0, job="trt-otel-pushgateway")
    constant("up", 0, job="trt-otel-hosts")  # A host that compiles nothing has no endpoint.
    history.series("up", {minute: int(minute > 8) for minute in range(15)}, **collector)
    for exporter, size in {"over": 51, "under": 49}.items():
        constant("otelcol_exporter_queue_size", size, exporter=exporter, **collector)
        constant("otelcol_exporter_queue_capacity", 100, exporter=exporter, **collector)
    down = [{"job": "trt-otel-pushgateway"}, collector | {"exporter": "over"}]
    history.expect_firing(9, "PipelineDown")
    history.expect_ever_fired(14, "PipelineDown", *down)
    history.check(*RULES)
