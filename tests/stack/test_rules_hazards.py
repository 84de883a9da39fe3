from tests.stack.history import DAY, HOUR, JOB

LOST = {"hazard": "state_update_dropped"}
MASK = {"hazard": "attention_mask_changed"}


def test_it_fires_for_an_hour_while_the_other_alerts_are_learning(history):
    history.run(10, team="speech").graph(10).add(10, "hazards_total", **LOST)
    history.expect(20, "sum(torchtrt:novelty:armed)", (0, {}))
    labels = JOB | LOST | {"model": "m", "team": "speech"}
    history.expect_firing(9, "NewHazard")
    history.expect_firing(10, "NewHazard", labels)
    history.expect_firing(69, "NewHazard", labels)
    history.expect_firing(71, "NewHazard")
    history.expect_ever_fired(80, "NewFallback")
    history.expect(80, "sum(sum_over_time(torchtrt:hazards:added[2h]))", (1, {}))
    history.check("ledger", "novelty")


def test_a_nightly_job_pages_once_and_another_model_or_cause_again(history):
    history.step = 5
    for night in range(3):
        history.run(night * DAY).add(night * DAY, "hazards_total", **LOST)
    last = 2 * DAY + HOUR
    history.run(last).add(last, "hazards_total", **MASK)
    history.run(last, model="other").add(last, "hazards_total", **LOST)
    history.expect_silence(2 * HOUR, last - 5)
    history.expect_firing(
        last + 5, "NewHazard", JOB | MASK | {"model": "m"}, JOB | LOST | {"model": "other"}
    )
    history.check("novelty")


def test_a_trial_does_not_page_and_does_not_hide_production(history):
    history.run(0, trial="no_gpu").add(0, "hazards_total", **LOST)
    history.run(0, model="idle").add(0, "hazards_total", 0, **LOST)
    history.run(100).add(100, "hazards_total", **LOST)
    history.expect_silence(0, 99)
    history.expect_firing(100, "NewHazard", JOB | LOST | {"model": "m"})
    history.check("novelty")
