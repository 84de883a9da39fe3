"""Untraced sites raise the new-fallback alerts, but not on the day that a job upgrades."""

from tests.stack.history import DAY, HOUR, JOB


def site(cause, model="m", reason="graph_break", kind="untraced"):
    return JOB | {"model": model, "reason": reason, "cause": cause, "kind": kind}


def test_a_new_site_raises_both_alerts_and_a_new_cause_only_the_lesser(history):
    history.step = 5
    history.run(0).graph(0).sites(0)
    history.end_learning(5)
    history.run(10).graph(10).sites(10, "print")
    history.expect_firing(10, "NewFallbackReason", {"reason": "graph_break"})
    history.expect_firing(10, "NewFallback", site("print"))
    history.run(90).graph(90).sites(90, "print", "item")
    history.expect_firing(90, "NewFallbackReason")
    history.expect_firing(90, "NewFallback", site("item"))
    history.check("novelty")


def test_a_new_model_of_which_no_graph_was_traced_is_news(history):
    history.end_learning(1)
    history.run(2).sites(2, "disabled", reason="compiler_disabled")
    disabled = site("disabled", reason="compiler_disabled", kind="requested")
    history.expect_firing(2, "NewFallback", disabled)
    history.check("novelty")


def test_a_rolling_upgrade_with_a_weekly_job_is_silent_until_a_site_is_new(long_history):
    history = long_history
    history.step = 30
    upgraded_on = {"first": 2, "second": 5, "clean": 2}
    for day in range(10):
        for model, since in upgraded_on.items():
            run = history.run(day * DAY, model).graph(day * DAY)
            if day >= since:
                run.sites(day * DAY, *([] if model == "clean" else ["print"]))
    # On the day of the upgrade: a replica that has not had it, and a later job with other inputs.
    history.run(2 * DAY + HOUR, "first").graph(2 * DAY + HOUR)
    history.run(2 * DAY + 20 * HOUR, "first").sites(2 * DAY + 20 * HOUR, "item")
    history.run(HOUR, "weekly").graph(HOUR)
    history.run(7 * DAY, "weekly").graph(7 * DAY).sites(7 * DAY, "loop", reason="frame_skipped")
    # The first release could not see this one at all, or gave it another name.
    history.run(8 * DAY, "unseen").sites(8 * DAY, "shape", reason="recompile_limit")
    history.expect_silence(0, 9 * DAY)

    history.run(9 * DAY + HOUR, "clean").sites(9 * DAY + HOUR, "print")
    history.expect_firing(9 * DAY + HOUR, "NewFallback", site("print", "clean"))
    history.check("novelty")


def test_upgrading_the_rules_and_every_job_at_once_is_silent(history):
    history.step = back = 3 * DAY
    ticks = dict.fromkeys(range(1, back, HOUR), 1)
    for name in ("watch", "compile"):
        history.series(f"torchtrt:{name}:hourly", ticks)
    history.run(back).sites(back, "print")
    history.expect(back, "sum(torchtrt:novelty:armed)", (1, {}))
    history.expect_silence(0, back)
    history.check("novelty")
