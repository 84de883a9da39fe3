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
    "cause": "torchtrt_untraced_cause",
    "hazard": "torchtrt_hazard_cause",
    "frontend": "torchtrt_frontend",
    "trial": "torchtrt_trial",
    "silent": "torchtrt_silent",
    "environment": "deployment_environment_name",
}
ALL_RULES = ("ledger", "novelty", "alerts")
JOB = {"job": "trt-otel"}


def selector(name, **labels):
    pairs = (f"{SHORT_NAMES.get(key, key)}={json.dumps(value)}" for key, value in labels.items())
    return f"{name}{{{','.join(pairs)}}}"


class Run:
    """What one process reports of one model. Counters add up, as they do in a process."""

    def __init__(self, history, process, labels):
        self._history, self.process, self._labels = history, process, labels

    def add(self, at, name, amount=1, **labels):
        samples = self._history.samples(f"torchtrt_{name}", self.process | self._labels | labels)
        samples[at] = samples[max(samples)] + amount if samples else amount
        return self

    def set(self, at, name, value, **labels):
        self._history.samples(f"torchtrt_{name}", self.process | self._labels | labels)[at] = value
        return self

    def graph(self, at, tensorrt=90, pytorch=10, seconds=10, frontend="export", **fallback):
        """One compilation, whose nodes in PyTorch are of one fallback."""
        outcome = "full" if not pytorch else "partial" if tensorrt else "none"
        self.add(at, "compilations_total", outcome=outcome, frontend=frontend)
        timed = {"outcome": outcome, "dry_run": fallback.pop("dry_run", "false")}
        self.add(at, "compile_duration_seconds_count", **timed)
        self.add(at, "compile_duration_seconds_sum", seconds, **timed)
        self.add(at, "graph_nodes_total", tensorrt, placement="tensorrt")
        self.add(at, "graph_nodes_total", pytorch, placement="pytorch")
        case = {"operator": "lgamma", "reason": "no_converter", "kind": "refused", **fallback}
        return self.add(at, "fallback_nodes_total", pytorch, **case) if pytorch else self

    def sites(self, at, *causes, reason="graph_break"):
        for cause in causes:
            self.add(at, "untraced_sites_total", reason=reason, cause=cause)
        return self


class History:
    def __init__(self, promtool, folder):
        self.promtool, self.folder = promtool, folder
        self.deploy = DEPLOY
        self.step = 1  # Between evaluations. Prometheus is, in effect, down in between.
        self._series, self._queries, self._alerts = {}, [], []
        self._instances = (f"process-{number}" for number in itertools.count())

    def samples(self, name, labels):
        """A series, as a dictionary from a minute to the value reported in it."""
        return self._series.setdefault(selector(name, **labels), {})

    def series(self, name, samples, **labels):
        self.samples(name, labels).update(samples)

    def run(self, at, model="m", job="trt-otel", trial=None, **resource):
        """A new process. With no resource attributes it has no target_info."""
        process = {"job": job, "instance": next(self._instances)}
        if resource:
            self.series("target_info", {at: 1}, **process, **resource)
        return Run(self, process, {"model": model} | ({"trial": trial} if trial else {}))

    def end_learning(self, at):
        scraped = dict.fromkeys(range(at, at + DAY, 30), at * 60)
        self.series("push_time_seconds", scraped, job="trt-otel-end-learning")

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

    def expect_silence(self, since, until):
        ever = f'last_over_time(ALERTS{{alertstate="firing"}}[{until - since}m])'
        self.expect(until, ever)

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
            "input_series": [
                {"series": name, "values": _notation(samples)}
                for name, samples in self._series.items()
            ],
            "promql_expr_test": self._queries,
            "alert_rule_test": self._alerts,
        }
        document = {
            "rule_files": [
                str(self.deploy / f"prometheus/rules/{name}.yml") for name in rule_files
            ],
            "group_eval_order": [f"torchtrt-{name}" for name in rule_files],
            "evaluation_interval": f"{self.step}m",
            "tests": [test],
        }
        path = self.folder / "history.yml"
        path.write_text(yaml.safe_dump(document))
        command = [program(self.promtool), "test", "rules", path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr


def _notation(samples):
    values, written = [], 0
    for minute, value in sorted(samples.items()):
        values += [f"_x{minute - written}"] * (minute > written) + [str(value)]
        written = minute + 1
    return " ".join(values)
