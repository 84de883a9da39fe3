"""Untraced sites raise the new-fallback alerts."""

import re

from tests.stack.history import ALL_RULES, DAY, HOUR, JOB
from tests.stack.servers import DEPLOY
from trt_otel.records import reasons


def site(cause, model="m", reason="graph_break", kind="untraced"):
    return JOB | {"model": model, "reason": reason, "cause": cause, "kind": kind}


def test_a_new_site_raises_both_alerts_and_a_new_cause_only_the_lesser(history):
    history.step = 5
    history.run(0).graph(0)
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


def test_sites_that_were_seen_while_learning_stay_known(history):
    history.step = 30
    for day in range(3):
        history.run(day * DAY).graph(day * DAY).sites(day * DAY, "print")
    history.expect(2 * DAY, "sum(torchtrt:novelty:armed)", (1, {}))
    history.expect_silence(0, 2 * DAY + HOUR)
    history.check("novelty")


def test_the_changelogs_silence_covers_jobs_that_begin_to_report_sites(long_history):
    changelog = (DEPLOY.parent / "CHANGELOG.md").read_text()
    label, silenced = re.search(r"""amtool silence add '(\w+)=~"(.*?)"'""", changelog).groups()
    history = long_history
    history.step = 60
    for day in range(5):
        run = history.run(day * DAY).graph(day * DAY)
        if day >= 2:
            for reason in reasons.SITE_REASONS:
                run.sites(day * DAY, "old", reason=reason)
    fired = 'last_over_time(ALERTS{{alertstate="firing", {}}}[3d])'.format
    both_alerts = 2 * len(reasons.SITE_REASONS)
    history.expect(3 * DAY, f"count({fired(f'{label}=~`{silenced}`')})", (both_alerts, {}))
    history.expect(3 * DAY, fired(f"{label}!~`{silenced}`"))
    # The silence can end an hour after the first such run, and a new site is then heard again.
    history.expect_silence(2 * DAY + HOUR, 5 * DAY - 1)
    history.run(5 * DAY).sites(5 * DAY, "print")
    history.expect_firing(5 * DAY, "NewFallback", site("print"))
    history.check(*ALL_RULES)
