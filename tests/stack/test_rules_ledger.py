import itertools

from tests.stack.history import DAY, HOUR, JOB

NODES = "sum(sum_over_time(torchtrt:fallback_nodes:added[{}m]))"
BOUNDS = (1, 10, 60)


def timed(history, samples, bound_formats=("{}",), **labels):
    """`samples` maps a minute to the durations of all that the process has compiled by then."""
    labels = {"model": "m", "outcome": "full", "dry_run": "false", **labels}
    labels["instance"] = f"{min(samples)}-{sorted(labels.values())}"

    def write(suffix, value_of, **more):
        values = {minute: value_of(durations) for minute, durations in samples.items()}
        history.process(f"compile_duration_seconds_{suffix}", values, **labels, **more)

    write("count", len)
    write("sum", sum)
    write("bucket", len, le="+Inf")
    for bound, bound_format in itertools.product(BOUNDS, bound_formats):
        le = bound_format.format(bound)
        write("bucket", lambda seconds, bound=bound: sum(s <= bound for s in seconds), le=le)


def test_one_shot_jobs_are_each_counted_once_in_the_range_where_they_ran(history):
    history.step = 5
    for at in (1, 1, 62, 300):
        history.job(at)
    history.expect(10 * HOUR, NODES.format(601), (8, {}))
    history.expect(2 * HOUR, NODES.format(HOUR), (2, {}))
    history.expect(10 * HOUR, "sum(increase(torchtrt_fallback_nodes_total[10h]))")
    history.check("ledger")


def test_a_long_lived_process_and_a_lingering_pushgateway_group_count_only_growth(history):
    history.step = 30
    minutes = range(0, 3 * DAY, 10)
    history.process("fallback_nodes_total", dict.fromkeys(minutes, 100), model="m")
    history.process("fallback_nodes_total", {at: 1 + at // DAY for at in minutes}, model="m")
    history.expect(3 * DAY, NODES.format(3 * DAY + 1), (103, {}))
    history.check("ledger")


def test_an_outage_of_most_of_a_day_recounts_nothing(history):
    history.step = 22 * HOUR
    history.process("fallback_nodes_total", {0: 5, 22 * HOUR: 7}, model="m")
    history.expect(22 * HOUR, NODES.format(DAY), (7, {}))
    history.check("ledger")


def test_a_sample_counts_if_it_is_first_read_within_the_lateness(history):
    history.step = 200
    history.process("fallback_nodes_total", {21: 1}, model="m")
    history.process("fallback_nodes_total", {19: 10}, model="m")
    history.expect(200, NODES.format(DAY), (1, {}))
    history.check("ledger")


def test_buckets_from_every_route_add_up_without_dry_runs_and_failures(history):
    timed(history, {1: [5]})
    timed(history, {2: [30]}, bound_formats=["{}.0"])
    timed(history, {4: [6]}, bound_formats=["{}", "{}.0"])  # By two routes at once.
    timed(history, {3: [0.5]}, dry_run="true")
    timed(history, {3: [0.5]}, outcome="failed")
    history.expect(
        2 * HOUR,
        "sum by (le) (sum_over_time(torchtrt:compile_seconds_bucket:added[2h]))",
        *((count, {"le": le}) for le, count in {"1": 0, "10": 2, "60": 3, "+Inf": 3}.items()),
    )
    history.check("ledger")


def test_a_later_compilation_of_a_process_is_timed_on_its_own(history):
    timed(history, {1: [5], 10: [5, 40]})
    buckets = "sum by (le) (sum_over_time(torchtrt:compile_seconds_bucket:added[5m]))"
    history.expect(12, f"histogram_quantile(0.5, {buckets})", (35, {}))
    history.expect(12, "max(max_over_time(torchtrt:compile_seconds:by_process[1h]))", (40, {}))
    history.check("ledger")


def test_a_fallback_is_tied_to_a_version_only_where_its_process_had_just_one(history):
    for instance, versions in {"one": ["1"], "two": ["2", "3"]}.items():
        process = {"model": "m", "instance": instance}
        history.process("fallback_nodes_total", {1: 1}, **process)
        for version in versions:
            history.process(
                "version_nodes_total", {1: 9}, torchtrt_model_version=version, **process
            )
    tied = JOB | {"model": "m", "torchtrt_model_version": "1"}
    history.expect(1, "torchtrt:fallback:by_version * 1", (1, tied))
    history.check("ledger")
