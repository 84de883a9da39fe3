"""The rules on real Prometheus and Alertmanager, where promtool cannot go."""

import time
from collections import Counter

from tests.stack.reporter import OtlpReporter
from tests.stack.servers import eventually
from trt_otel.telemetry import schema

NODES = "sum(sum_over_time(torchtrt:fallback_nodes:added[1d]))"


def report_fallback(stack, reason, models=("m",), seconds_ago=0):
    process = OtlpReporter(stack)
    for model in models:
        process.record(schema.FALLBACK_NODES, 1, model, "pool", reason, "refused")
    process.flush(seconds_ago)


def alert_names(notification):
    return Counter(alert["labels"]["alertname"] for alert in notification["alerts"])


def test_an_upgrade_across_500_models_is_one_notification_even_through_a_restart(
    stack, prometheus, collector, pushgateway, notifications
):
    pushgateway.end_learning()
    report_fallback(stack, "converter_rejected", [f"model-{number}" for number in range(500)])
    eventually(lambda: notifications)
    prometheus.restart()
    time.sleep(8)  # Four more evaluations, and as many chances to notify.
    assert [alert_names(each) for each in notifications] == [
        {"TorchTRTNewFallbackReason": 1, "TorchTRTNewFallback": 500}
    ]
    prometheus.wait_for(NODES, 500)


def test_what_the_collector_queued_during_an_outage_is_counted_and_alerted_on(
    stack, prometheus, collector, pushgateway, notifications
):
    report_fallback(stack, "no_converter")
    prometheus.wait_for("count(last_over_time(torchtrt:reason:first_seen[1h]))", 1)
    prometheus.wait_for(NODES, 1)
    pushgateway.end_learning()
    prometheus.kill()

    report_fallback(stack, "no_converter")
    report_fallback(stack, "dynamic_shape", seconds_ago=170 * 60)
    collector.kill()
    stack.start(collector, prometheus)

    prometheus.wait_for(NODES, 3)
    (notification,) = eventually(lambda: notifications)
    assert notification["commonLabels"]["torchtrt_fallback_reason"] == "dynamic_shape"
    queues = 'otelcol_exporter_queue_size{job="trt-otel-collector"}'
    prometheus.wait_for(f"count({queues} / otelcol_exporter_queue_capacity)", 2)
