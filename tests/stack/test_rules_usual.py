"""A model's normal state raises no alert, however many tiny graphs and recompilations it has."""

import random
from functools import partial

from tests.stack.history import ALL_RULES, DAY, HOUR, JOB

STEP = 30
RULES = ("ledger", "alerts")


def detector(history, at, model, tiny=6, recompiled=14, limit_hits=0, backbone=400, seconds=200):
    """Like Mask R-CNN: a slow backbone, and later many small graphs, some with no engine."""
    run = history.run(at, model)
    graph = partial(run.graph, frontend="torch_compile")
    graph(at, tensorrt=backbone, pytorch=400 - backbone, seconds=seconds)
    run.sites(at, "data_dependent_branching")
    at += STEP
    for _ in range(tiny):
        graph(at, tensorrt=0, pytorch=1, seconds=1)
    for _ in range(recompiled):
        graph(at, tensorrt=2, pytorch=0, seconds=2)
    run.add(at, "recompilations_total", recompiled)
    if limit_hits:
        run.add(at, "recompile_limit_hits_total", limit_hits)


def models(*names):
    return [JOB | {"model": name} for name in names]


def test_a_month_of_an_unchanged_fleet_raises_no_alert(long_history):
    history, chance = long_history, random.Random(0)
    history.step = STEP
    for day in range(30):
        for _rank in range(chance.choice([1, 1, 4])):
            varying = {"tiny": chance.randint(5, 7), "recompiled": chance.randint(12, 17)}
            detector(history, day * DAY, "nightly", seconds=chance.randint(180, 220), **varying)
        at = day * DAY + HOUR
        history.run(at, "never in TensorRT").graph(at, tensorrt=0).sites(at)
    for week in (0, 1, 3, 4):  # One run is missed.
        detector(history, week * 7 * DAY + 5 * HOUR, "weekly", limit_hits=2)
    history.expect_silence(0, 30 * DAY)
    history.check(*ALL_RULES)


def test_a_change_from_the_models_own_history_raises_its_alert(history):
    history.step = STEP
    changes = {
        "unchanged": {},
        "a few more": {"tiny": 9, "recompiled": 21, "limit_hits": 3},
        "many more tiny graphs": {"tiny": 10},
        "lost its backbone": {"backbone": 0},
        "more recompilations": {"recompiled": 22},
        "more at the limit": {"limit_hits": 4},
        "slower": {"seconds": 2000},
    }
    for model, change in changes.items():
        detector(history, 0, model, limit_hits=2)
        detector(history, 5 * HOUR, model, **{"limit_hits": 2} | change)
    detector(history, 5 * HOUR, "new", limit_hits=2)
    fired = partial(history.expect_ever_fired, 8 * HOUR)
    fired("GraphFellBack", *models("many more tiny graphs", "lost its backbone"))
    fired("RecompileStorm", *models("more recompilations", "more at the limit"))
    fired("CoverageDropped", *models("lost its backbone"))
    fired("CompileSlower", *models("slower"))
    history.check(*RULES)


def test_a_server_that_was_calm_is_compared_with_its_own_past(history):
    history.step = STEP
    server = history.run(0).graph(0, frontend="torch_compile")
    for hour in range(6):
        server.add(hour * HOUR, "recompilations_total", 9 if hour < 5 else 14)
    history.expect_ever_fired(4 * HOUR, "RecompileStorm")
    history.expect_firing(5 * HOUR, "RecompileStorm", *models("m"))
    history.check(*RULES)
