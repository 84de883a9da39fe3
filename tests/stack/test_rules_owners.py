"""Whose an alert is, and which runs may raise one."""

from tests.stack import generated
from tests.stack.history import ALL_RULES, DAY, HOUR, JOB

CASE = {"model": "m", "operator": "lgamma", "reason": "no_converter", "kind": "refused"}
VISION = {"team": "vision", "environment": "production"}
NODES = "sum by ({}) (sum_over_time(torchtrt:fallback_nodes:added[1d]))"
PER_MODEL = (
    *("NewFallback", "GraphFellBack", "CompileFailed", "CoverageDropped", "SlowerThanEager"),
    *("CompileSlower", "CompileStuck", "RecompileStorm", "InstrumentationBlind"),
)


def go_wrong_in_every_way(history, dry_run="false", **who):
    """A model that was well at the start, and two hours later raises every alert that it can."""
    for _ in range(3):
        history.run(0, **who).graph(0, pytorch=0, dry_run=dry_run)
    at = 2 * HOUR
    run = history.run(at, **who).graph(at, tensorrt=0, seconds=900, dry_run=dry_run)
    run.add(at, "compilations_total", outcome="failed").sites(at, "print")
    run.add(at, "compilations_total", outcome="unknown").add(at, "recompilations_total", 50)
    run.set(at, "profile_speedup", 0.5)
    history.series("torchtrt_instrumentation_errors_total", {at: 1}, hook="lower", **run.process)
    for minute in range(at, at + 20):
        run.set(minute, "compile_elapsed_seconds", 3600 + minute, phase="build")


def test_every_alert_of_a_model_has_its_service_and_owners(history):
    history.step = 5
    history.end_learning(5)
    go_wrong_in_every_way(history, job="ml/builder", **VISION)
    go_wrong_in_every_way(history, job="ownerless")
    firing = 'ALERTS{alertstate="firing"}'
    history.expect(
        135,
        f"group by (alertname, job, team, deployment_environment_name) ({firing})",
        (1, {"alertname": "TorchTRTNewFallbackReason"}),
        *(
            (1, {"alertname": f"TorchTRT{name}", **owner})
            for name in PER_MODEL
            for owner in ({"job": "ml/builder", **VISION}, {"job": "ownerless"})
        ),
    )
    history.check(*ALL_RULES)


def test_no_trial_run_raises_any_alert_or_starts_the_learning(history):
    history.step = 5
    history.end_learning(5)
    go_wrong_in_every_way(history, trial="no_gpu", torchtrt_no_gpu="true")
    go_wrong_in_every_way(history, trial="dry_run", dry_run="true")
    history.expect_silence(0, 140)
    history.expect(140, "last_over_time(torchtrt:watch:hourly[1d])")
    counted = ((10, {"silent": why}) for why in ("no_gpu", "dry_run"))
    history.expect(140, NODES.format("torchtrt_silent"), *counted)
    history.check(*ALL_RULES)


def test_a_laptop_does_not_hide_a_fallback_from_production(history):
    history.step = 10
    history.run(0).graph(0, pytorch=0)
    history.run(0, trial="no_gpu").graph(0)
    history.run(0, torchtrt_no_gpu="true").graph(0)
    history.end_learning(10)
    history.run(5 * HOUR).graph(5 * HOUR)
    history.expect_firing(5 * HOUR, "NewFallback", JOB | CASE)
    history.expect_firing(5 * HOUR, "NewFallbackReason", {"reason": "no_converter"})
    history.check("novelty")


def test_a_dry_run_does_not_silence_the_real_build_in_its_process(history):
    history.end_learning(1)
    process = history.run(2, trial="dry_run").graph(2, dry_run="true", operator="digamma").process
    history.process("fallback_nodes_total", {3: 1}, **process, **CASE)
    history.expect_ever_fired(5, "NewFallback", JOB | CASE)
    history.check("novelty")


def test_a_job_may_ask_to_be_treated_as_production(history):
    history.end_learning(1)
    asked = {"torchtrt_no_gpu": "true", "torchtrt_treat_as_production": "true"}
    history.run(2, trial="no_gpu", **asked).graph(2)
    history.expect_firing(2, "NewFallback", JOB | CASE)
    history.check("novelty")


def test_other_owners_and_silent_environments_can_be_set(history, tmp_path):
    history.deploy = generated.deploy_folder(
        tmp_path, OWNER_ATTRIBUTES=("k8s.namespace.name",), SILENT_ENVIRONMENTS=("ci", "dev.eu")
    )
    history.step = 5
    history.end_learning(5)
    go_wrong_in_every_way(history, environment="dev.eu")
    history.expect_silence(0, 140)
    history.run(150, environment="dev-eu", team="vision", k8s_namespace_name="ml").graph(150)
    history.expect_firing(150, "NewFallback", JOB | CASE | {"k8s_namespace_name": "ml"})
    history.check(*ALL_RULES)


def test_a_process_with_two_target_infos_or_a_late_one_is_counted_once(history):
    twice = history.run(1, **VISION).graph(1)
    history.series("target_info", {1: 1}, **twice.process, **VISION, pod="added by a scrape")
    late = history.run(1).graph(1).graph(5)
    history.series("target_info", {5: 1}, **late.process, team="speech")
    teams = ((10, {"team": "vision"}), (10, {"team": "speech"}), (10, {}))
    history.expect(70, NODES.format("team"), *teams)
    history.check("ledger")


def test_naming_or_renaming_an_owner_is_no_news(history):
    history.step = 30
    history.run(0).graph(0)
    history.run(0, "renamed", team="old").graph(0)
    history.run(2 * DAY, **VISION).graph(2 * DAY)
    history.run(2 * DAY, "renamed", job="new", team="new").graph(2 * DAY)
    history.expect_silence(0, 2 * DAY + HOUR)
    history.check("novelty")


def test_staging_does_not_hide_a_models_new_fallback_from_production(history):
    history.step = 30
    staging = VISION | {"environment": "staging"}
    for who, regressed in ((staging, 2 * DAY), (VISION, 3 * DAY)):
        history.run(0, **who).graph(0, pytorch=0)
        history.run(regressed, **who).graph(regressed)
        history.expect_firing(regressed, "NewFallback", JOB | CASE | who)
    history.check("novelty")
