"""A fleet's history, in minutes, played through the shipped rules by `promtool test rules`."""

import itertools
import json
import subprocess

import yaml

from tests.stack.servers import DEPLOY, program

HOUR, DAY = 60, 24 * 60
SHORT_NAMES = {
    "model": "torchtrt_model_name",
    "operator": "torchtrt_operator_name",
    "reason": "torchtrt_fallback_reason",
    "kind": "torchtrt_fallback_kind",
    "outcome": "torchtrt_outcome",
    "placement": "torchtrt_placement",
    "dry_run": "torchtrt_dry_run",
    "phase": "torchtrt_phase",
    "hook": "torchtrt_hook",
}


def selector(name, **labels):
    pairs = (f"{SHORT_NAMES.get(key, key)}={json.dumps(value)}" for key, value in labels.items())
    return f"{name}{{{','.join(pairs)}}}"


class History:
    def __init__(self, promtool, folder):
        self.promtool, self.folder = promtool, folder
        self.step = 1  # Between evaluations. Prometheus is, in effect, down in between.
        self._series, self._queries, self._alerts = [], [], []
        self._instances = (f"process-{number}" for number in itertools.count())

    def series(self, name, samples, **labels):
        """`samples` maps a minute to the value reported in it."""
        values, written = [], 0
        for minute, value in sorted(samples.items()):
            values += [f"_x{minute - written}"] * (minute > written) + [str(value)]
            written = minute + 1
        self._series.append({"series": selector(name, **labels), "values": " ".join(values)})

    def process(self, name, samples, **labels):
        """A series of a process that has not been seen before."""
        labels = {"job": "trt-otel", "instance": next(self._instances), **labels}
        self.series(f"torchtrt_{name}", samples, **labels)

    def job(self, at, model="m", operator="lgamma", reason="no_converter", kind="refused"):
        """One compilation with one fallback: a single sample, and then the process is gone."""
        self.process("compilations_total", {at: 1}, model=model, outcome="partial")
        labels = {"model": model, "operator": operator, "reason": reason, "kind": kind}
        self.process("fallback_nodes_total", {at: 2}, **labels)

    def expect(self, at, expr, *samples):
        """Each sample is a value and its labels."""
        expected = [{"value": value, "labels": selector("", **labels)} for value, labels in samples]
        self._queries.append({"expr": expr, "eval_time": f"{at}m", "exp_samples": expected})

    def expect_firing(self, at, alert, *labels):
        firing = selector("ALERTS", alertname=f"TorchTRT{alert}", alertstate="firing")
        expr = f"group without (alertname, alertstate, severity, torchtrt_topic) ({firing})"
        self.expect(at, expr, *((1, each) for each in labels))

    def expect_ever_fired(self, until, alert, *labels):
        firing = selector("ALERTS", alertname=f"TorchTRT{alert}", alertstate="firing")
        ever = f"last_over_time({firing}[{until + 1}m])"
        expr = f"group without (alertname, alertstate, severity, torchtrt_topic) ({ever})"
        self.expect(until, expr, *((1, each) for each in labels))

    def expect_alert(self, at, alert, labels, annotations):
        labels = {SHORT_NAMES.get(key, key): value for key, value in labels.items()}
        expected = [{"exp_labels": labels, "exp_annotations": annotations}]
        self._alerts.append(
            {"eval_time": f"{at}m", "alertname": f"TorchTRT{alert}", "exp_alerts": expected}
        )

    def check(self, *rule_files):
        assert self._queries or self._alerts
        test = {
            "interval": "1m",
            "input_series": self._series,
            "promql_expr_test": self._queries,
            "alert_rule_test": self._alerts,
        }
        document = {
            "rule_files": [str(DEPLOY / f"prometheus/rules/{name}.yml") for name in rule_files],
            "group_eval_order": [f"torchtrt-{name}" for name in rule_files],
            "evaluation_interval": f"{self.step}m",
            "tests": [test],
        }
        path = self.folder / "history.yml"
        path.write_text(yaml.safe_dump(document))
        command = [program(self.promtool), "test", "rules", path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
