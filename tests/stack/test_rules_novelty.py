from tests.stack.history import DAY, HOUR, JOB

ARMED = "sum(torchtrt:novelty:armed)"
REJECTED = {"reason": "converter_rejected"}


def case(model="m", operator="lgamma", reason="no_converter", kind="refused"):
    return JOB | {"model": model, "operator": operator, "reason": reason, "kind": kind}


def expect_fired(history, until, reasons=(), fallbacks=()):
    history.expect_ever_fired(until, "NewFallbackReason", *reasons)
    history.expect_ever_fired(until, "NewFallback", *fallbacks)


def remember(history, hours, **jobs):
    """What the rules had recorded before an outage: hours watched, and when each model last ran."""
    ticks = dict.fromkeys(range(1, hours * HOUR, HOUR), 1)
    history.series("torchtrt:watch:hourly", ticks)
    history.series("torchtrt:compile:hourly", ticks)
    history.series("torchtrt:reason:first_seen", {max(jobs.values()): 0}, reason="no_converter")
    for model, at in jobs.items():
        # The oldest stored history has no service and no owner.
        history.series("torchtrt:fallback:first_seen", {at: 0}, **case(model) | {"job": ""})


def test_one_sample_fires_for_one_unbroken_hour_and_never_again(history):
    history.job(0)
    history.end_learning(10)
    for at in (20, 50, 100, 400):
        history.job(at, **REJECTED)
    for alert, labels in (("NewFallbackReason", REJECTED), ("NewFallback", case(**REJECTED))):
        history.expect_firing(19, alert)
        history.expect_firing(20, alert, labels)
        history.expect_firing(79, alert, labels)
        history.expect_firing(80, alert)
    history.expect(500, 'sum(count_over_time(ALERTS{alertstate="firing"}[9h]))', (2 * 60, {}))
    history.check("novelty")


def test_a_known_reason_in_a_new_place_raises_only_the_lesser_alert(history):
    history.job(0)
    history.end_learning(5)
    history.job(10, model="other")
    history.job(10, operator="digamma")
    expect_fired(history, 20, fallbacks=[case(model="other"), case(operator="digamma")])
    history.check("novelty")


def test_collateral_is_a_new_reason_but_not_a_new_fallback(history):
    history.end_learning(5)
    history.job(10, reason="block_too_small", kind="collateral")
    expect_fired(history, 20, reasons=[{"reason": "block_too_small"}])
    history.check("novelty")


def test_a_counter_at_zero_is_no_fallback(history):
    history.end_learning(1)
    history.process("fallback_nodes_total", {5: 0}, **case())
    expect_fired(history, 10)
    history.check("novelty")


def test_a_fresh_install_learns_for_a_day_from_its_first_compilation(history):
    history.step = 5
    start = 2 * DAY
    history.job(start)
    history.job(start + 24 * HOUR, reason="dynamic_shape")
    history.job(start + 28 * HOUR, reason="dynamic_shape")
    history.job(start + 28 * HOUR, **REJECTED)
    history.expect(start + 24 * HOUR, ARMED, (0, {}))
    history.expect(start + 28 * HOUR, ARMED, (1, {}))
    expect_fired(history, start + 30 * HOUR, [REJECTED], [case(**REJECTED)])
    history.check("novelty")


def test_ending_learning_early_leaves_no_gap_and_then_lapses(history):
    history.step = 5
    history.job(0)
    pushed = dict.fromkeys(range(5, 3 * DAY, 5), 300)
    history.series("push_time_seconds", pushed, job="trt-otel-end-learning")
    history.expect(2 * DAY, "min_over_time(torchtrt:novelty:armed[2870m])", (1, {}))
    history.check("novelty")


def test_learning_that_ends_in_time_is_not_overdue(history):
    history.step = 30
    history.job(DAY)
    history.expect_ever_fired(5 * DAY, "LearningOverdue")
    history.check("novelty")


def test_learning_is_overdue_after_three_days(history):
    history.step = 3 * HOUR  # Prometheus is down so much that it never has its 26 hours.
    history.job(0)
    history.expect_firing(3 * DAY - 3 * HOUR, "LearningOverdue")
    history.expect_firing(3 * DAY, "LearningOverdue", {})
    history.check("novelty")


def test_an_old_request_to_end_learning_arms_nothing(history):
    history.step = 30
    history.series("push_time_seconds", {30 * HOUR: 0}, job="trt-otel-end-learning")
    history.expect(30 * HOUR, ARMED, (0, {}))
    history.check("novelty")


def test_nightly_and_weekly_jobs_pod_churn_and_restarts_are_silent(long_history):
    history = long_history
    history.step = 30
    for night in range(23):
        for _rank in range(8):
            history.job(night * DAY + 7, model="nightly")
    for week in (0, 1, 3):  # One run is missed.
        history.job(week * 7 * DAY + 11, model="weekly", **REJECTED)
    restarting = {minute: 2 + minute % 3 for minute in range(0, 22 * DAY, 50)}
    history.process("fallback_nodes_total", restarting, **case("server"))
    history.expect(22 * DAY, ARMED, (1, {}))
    expect_fired(history, 22 * DAY)
    history.check("novelty")


def test_what_has_been_gone_for_longer_than_the_memory_is_new_again(long_history):
    history = long_history
    history.step = 60
    for day in range(17):
        history.job(day * DAY)
    history.job(0, **REJECTED)
    history.job(16 * DAY, **REJECTED)
    expect_fired(history, 16 * DAY + HOUR, [REJECTED], [case(**REJECTED)])
    history.check("novelty")


def test_after_an_outage_of_five_days_only_the_new_fires(history):
    history.step = back = 12 * DAY
    remember(history, hours=7 * 24, nightly=7 * DAY - 1, weekly=DAY)
    for model in ("nightly", "weekly", "new"):
        history.job(back, model=model)
    expect_fired(history, back, fallbacks=[case("new")])
    history.check("novelty")


def test_after_an_outage_longer_than_the_memory_it_learns_again(history):
    history.step = back = 20 * DAY
    remember(history, hours=48, nightly=DAY)
    history.job(back, model="nightly")
    history.expect(back, ARMED, (0, {}))
    expect_fired(history, back)
    history.check("novelty")


def test_an_alert_cut_short_by_an_outage_returns_only_if_it_may_not_have_been_sent(history):
    history.step = back = 40
    alert = {"alertname": "TorchTRTNewFallbackReason", "alertstate": "firing"}
    alert |= {"severity": "warning", "torchtrt_topic": "fallback"}
    fired = {"sent": range(10, 32), "unsent": [10, 12], "quick_restart": range(10, 34)}
    for reason, minutes in fired.items():
        history.series("torchtrt:reason:first_seen", {10: 600}, reason=reason)
        history.series("ALERTS", dict.fromkeys(minutes, 1), reason=reason, **alert)
    history.expect_firing(
        back, "NewFallbackReason", {"reason": "unsent"}, {"reason": "quick_restart"}
    )
    history.check("novelty")


def test_a_sample_that_is_first_read_hours_later_still_fires(history):
    history.step = 170
    history.end_learning(170)
    history.job(1, **REJECTED)
    expect_fired(history, 170, [REJECTED], [case(**REJECTED)])
    history.check("novelty")


def test_names_stay_text_in_summaries_queries_and_links(history):
    name = 'a"} or {b&c=\\ {{ . }}'
    history.end_learning(1)
    history.job(5, reason=name)
    encoded = "a%22%7D+or+%7Bb%26c%3D%5C+%7B%7B+.+%7D%7D"
    history.expect_alert(
        5,
        "NewFallbackReason",
        {"reason": name, "severity": "warning", "torchtrt_topic": "fallback"},
        {
            "summary": f"Nodes fell back to PyTorch for a reason new to the fleet: {name}",
            "description": "Up to three of the cases: lgamma in m;",
            "dashboard_url": "http://localhost:3000/d/trt-otel-fleet?from=now-7d&to=now"
            f"&var-reason={encoded}",
            "runbook_url": "docs/runbooks.md#torchtrtnewfallbackreason",
        },
    )
    history.check("novelty")
