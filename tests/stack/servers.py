"""Runs the services of deploy/compose.yaml as local processes.

Flags and configuration files are the shipped ones. Only addresses (free loopback ports), folders
and the intervals in QUICKER differ.
"""

import json
import os
import random
import re
import socket
import subprocess
import time
from pathlib import Path

import requests
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
BIN = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trt-otel" / "bin"
QUICKER = {
    "scrape_interval: 15s": "scrape_interval: 1s",
    "  interval: 1m": "  interval: 2s",
    "  interval: 2m": "  interval: 2s",
    "group_wait: 4m": "group_wait: 6s",
    "group_interval: 15m": "group_interval: 2s",
}

_handed_out = set()


def program(name):
    path = BIN / name
    assert path.exists(), f"{path} is missing: run `bash tests/stack/provision.sh`"
    return str(path)


def free_port():
    """Returns a port below the ephemeral range, so no client takes it while its server is down."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    own = range(15000 + worker, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    for port in random.SystemRandom().sample(own, 200):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _handed_out:
            _handed_out.add(port)
            return port
    raise AssertionError("no free port")


def eventually(probe, timeout=60):
    """Returns probe()'s first true result. Failed assertions and requests are tried again."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = probe()
            assert result, f"still {result!r} after {timeout} s"
            return result
        except (AssertionError, requests.RequestException):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)


class Server:
    """One service. It keeps its ports and its data across stop() and start()."""

    service: str
    binary: str
    container_ports: tuple  # the first is the one in `url`
    ready_path = "/-/ready"

    def __init__(self, stack):
        self.stack = stack
        self.folder = stack.folder / self.service
        self.ports = {port: free_port() for port in self.container_ports}
        self.url = self.url_of(self.container_ports[0])
        self.flags = []
        self.environment = {}
        self.process = None

    def url_of(self, container_port):
        return f"http://127.0.0.1:{self.ports[container_port]}"

    def lay_out(self, service):
        """Copies what the service mounts into `config`, and gives it `data` for its volume."""
        folders = {}
        for volume in service["volumes"]:
            source, target = volume.split(":")[:2]
            folders[target] = self.folder / ("config" if source.startswith("./") else "data")
            folders[target].mkdir(parents=True)
        for path in (DEPLOY / self.service).rglob("*.y*ml"):
            copy = self.folder / "config" / path.relative_to(DEPLOY / self.service)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(self._localise(path.read_text(), folders))
        self.flags += [self._localise(flag, folders) for flag in service["command"]]

    def _localise(self, text, folders):
        targets = "|".join(map(re.escape, folders))
        text = re.sub(rf"(?<=[ =])({targets})\b", lambda match: str(folders[match[1]]), text)
        for port, local in self.ports.items():
            text = re.sub(rf"(0\.0\.0\.0|localhost):{port}\b", f"127.0.0.1:{local}", text)
            text = text.replace(f"0.0.0.0, port: {port}", f"127.0.0.1, port: {local}")
        for server in self.stack.servers:
            for port, local in server.ports.items():
                text = text.replace(f"{server.service}:{port}", f"127.0.0.1:{local}")
        for shipped, quick in self.stack.intervals.items():
            text = text.replace(shipped, quick)
        assert "0.0.0.0" not in text, f"{self.service} would listen beyond loopback"
        return text

    def start(self):
        self.launch()
        self.wait_until_ready()
        return self

    def launch(self):
        assert self.process is None, f"{self.service} is already running"
        with open(self.folder / "log", "a") as log:
            command = [program(self.binary), *self.flags]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.environment)

    def wait_until_ready(self, timeout=90):
        def ready():
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.service} exited:\n{self.log()[-3000:]}")
            return requests.get(self.ready_url(), timeout=5).ok

        eventually(ready, timeout)

    def ready_url(self):
        return self.url + self.ready_path

    def stop(self):
        if self.process is not None:
            self.process.terminate()
            try:
                self.process.wait(timeout=20)
            finally:
                self.kill()

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None

    def restart(self):
        self.stop()
        return self.start()

    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path, **params):
        response = requests.get(self.url + path, params=params, timeout=60)
        assert response.ok, f"{path} {params}: {response.status_code} {response.text}"
        return response.json()


class Collector(Server):
    """`url` takes OTLP over HTTP, and `grpc_url` over gRPC."""

    service, binary, container_ports = "collector", "otelcol", (4318, 4317, 13133, 8888)

    @property
    def grpc_url(self):
        return self.url_of(4317)

    def ready_url(self):
        return self.url_of(13133)

    def log_records(self):
        """Returns each log record that has arrived, as OTLP JSON, with its `resource` added."""
        path = self.folder / "data" / "logs.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [
            record | {"resource": group["resource"]}
            for line in lines
            for group in json.loads(line)["resourceLogs"]
            for scope in group["scopeLogs"]
            for record in scope["logRecords"]
        ]


class Prometheus(Server):
    service, binary, container_ports = "prometheus", "prometheus", (9090,)

    @property
    def otlp_url(self):
        return self.url + "/api/v1/otlp"

    def lay_out(self, service):
        super().lay_out(service)
        # New targets otherwise wait five seconds for their first scrape.
        self.flags.append("--scrape.discovery-reload-interval=200ms")

    def query(self, expression, **params):
        """Returns (labels, value) for each series of an instant query."""
        result = self.get("/api/v1/query", query=expression, **params)["data"]["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def total(self, selector):
        """Sums the last value that each process reported, straight from the raw series."""
        return sum(value for _, value in self.query(f"max_over_time({selector}[1d])"))

    def wait_for(self, expression, value):
        def reached():
            assert [found for _, found in self.query(expression)] == [value], expression
            return True

        eventually(reached)

    def exemplars(self, selector):
        found = self.get("/api/v1/query_exemplars", query=selector)["data"]
        return [exemplar for series in found for exemplar in series["exemplars"]]

    def scrape(self, port):
        """Adds a trt_otel scrape endpoint on loopback, the way a user adds a host."""
        staged = self.folder / "target"
        staged.write_text(json.dumps([{"targets": [f"127.0.0.1:{port}"]}]))
        staged.rename(self.folder / "config" / "targets" / f"{port}.yml")


class Pushgateway(Server):
    service, binary, container_ports = "pushgateway", "pushgateway", (9091,)

    def groups(self):
        return [group["labels"] for group in self.get("/api/v1/metrics")["data"]]

    def end_learning(self):
        """Arms the new-fallback alerts, as the manual says to."""
        url = f"{self.url}/metrics/job/trt-otel-end-learning"
        requests.post(url, timeout=10).raise_for_status()
        self.stack.prometheus.wait_for("torchtrt:novelty:armed", 1)


class Alertmanager(Server):
    service, binary, container_ports = "alertmanager", "alertmanager", (9093,)

    def notify(self, webhook_url):
        """Gives the shipped receiver a destination. Call it before start()."""
        path = self.folder / "config" / "alertmanager.yml"
        config = yaml.safe_load(path.read_text())
        config["receivers"][0]["webhook_configs"] = [{"url": webhook_url, "send_resolved": False}]
        path.write_text(yaml.safe_dump(config))

    def route_by_team(self, webhook_urls):
        """Uses the shipped example, with an address for each of its receivers."""
        text = (self.folder / "config" / "by-team.yml").read_text()
        text = re.sub(r"https://hooks\.example\.com/([\w-]+)", lambda m: webhook_urls[m[1]], text)
        assert "https:" not in text
        (self.folder / "config" / "alertmanager.yml").write_text(text)


class Jaeger(Server):
    service, binary, container_ports = "jaeger", "jaeger", (16686, 16685, 4318)
    ready_path = "/api/services"

    def traces(self, service="trt-otel", tags=None, limit=2000, **params):
        """Searches as Jaeger's own page does; `params` takes operation, minDuration and so on."""
        tags = json.dumps(tags or {})
        return self.get("/api/traces", service=service, tags=tags, limit=limit, **params)["data"]

    def trace(self, trace_id):
        return self.get(f"/api/traces/{trace_id}")["data"][0]


class Stack:
    """All five servers, configured to find each other. None runs until it is started."""

    def __init__(self, folder, intervals=QUICKER):
        self.folder = folder
        self.intervals = intervals
        self.collector = Collector(self)
        self.prometheus = Prometheus(self)
        self.pushgateway = Pushgateway(self)
        self.alertmanager = Alertmanager(self)
        self.jaeger = Jaeger(self)
        self.servers = [value for value in vars(self).values() if isinstance(value, Server)]
        services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
        for server in self.servers:
            server.lay_out(services[server.service])

    def start(self, *servers):
        """Starts the given servers, or all of them, side by side."""
        for server in servers or self.servers:
            server.launch()
        for server in servers or self.servers:
            server.wait_until_ready()
        return self

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for server in self.servers:
            server.kill()
