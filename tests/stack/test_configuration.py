"""Each program's own verdict on the shipped files."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from deploy.generate import settings
from tests.stack.servers import DEPLOY, program


def run(name, *arguments):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def services():
    config = run("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format=json")
    return json.loads(config)["services"]


@pytest.fixture(scope="module")
def manifests():
    documents = yaml.safe_load_all(run("kustomize", "build", DEPLOY / "kubernetes"))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}


def test_the_collector_accepts_its_configuration(stack):
    # Validation wants the queue's folder to exist, so it gets the copy that the tests run.
    run("otelcol", "validate", *stack.collector.flags)


@pytest.mark.parametrize("promtool", ["promtool", "promtool-2"])
def test_prometheus_accepts_its_configuration_and_rules(promtool):
    assert "3 rule files found" in run(
        promtool, "check", "config", DEPLOY / "prometheus" / "prometheus.yml"
    )


def test_compose_publishes_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_compose_pins_every_image_and_sets_no_password(services):
    for service in services.values():
        assert service["image"].split(":")[1].count(".") == 2
    assert "password" not in json.dumps(services).lower()


def test_every_file_that_a_service_names_is_mounted(services):
    checked = set()
    for name, service in services.items():
        mounts = {v["target"]: v["source"] for v in service["volumes"] if v["type"] == "bind"}
        assert all(Path(source).is_dir() for source in mounts.values())
        for word in [*(service["command"] or []), *service.get("environment", {}).values()]:
            path = Path(word.split("=")[-1])
            if path.suffix in (".yaml", ".yml", ".json", ".py"):
                assert Path(mounts[str(path.parent)], path.name).is_file()
                checked.add(name)
    assert checked == services.keys() - {"pushgateway", "volume-owner"}


def test_kubernetes_runs_the_same_collector(manifests, services):
    pod = manifests["StatefulSet", "trt-otel-collector"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    config = manifests["ConfigMap", pod["volumes"][0]["configMap"]["name"]]["data"]["config.yaml"]
    backends = manifests["ConfigMap", container["envFrom"][0]["configMapRef"]["name"]]["data"]
    assert config == (DEPLOY / "collector" / "config.yaml").read_text()
    assert [f"${{env:{name}:" in config for name in backends] == [True, True]
    assert container["image"] == services["collector"]["image"]
    assert container["args"] == services["collector"]["command"]


def test_kubernetes_has_the_same_rules_and_dashboards(manifests):
    groups = manifests["PrometheusRule", "trt-otel"]["spec"]["groups"]
    files = (DEPLOY / "prometheus" / "rules").iterdir()
    shipped = [group for path in files for group in yaml.safe_load(path.read_text())["groups"]]
    assert {group["name"]: group for group in groups} == {g["name"]: g for g in shipped}
    for path in (DEPLOY / "grafana" / "dashboards").iterdir():
        data = manifests["ConfigMap", f"trt-otel-dashboard-{path.stem}"]["data"]
        assert list(data.values()) == [path.read_text()]


def test_applying_the_kustomization_starts_no_job_and_shuts_nothing_out(manifests):
    assert not {kind for kind, _ in manifests} & {"Job", "NetworkPolicy"}


def test_the_example_job_finds_the_collector_from_any_namespace(manifests):
    job = yaml.safe_load((DEPLOY / "kubernetes" / "example-job.yaml").read_text())
    (container,) = job["spec"]["template"]["spec"]["containers"]
    variables = {each["name"]: each.get("value") for each in container["env"]}
    service = manifests["Service", "trt-otel-collector"]["metadata"]
    host = f"{service['name']}.{service['namespace']}.svc"
    assert variables["OTEL_EXPORTER_OTLP_ENDPOINT"] == f"http://{host}:4318"


def test_the_network_policy_lets_in_the_collectors_pods(manifests):
    path = DEPLOY / "kubernetes" / "kube-prometheus-network-policy.yaml"
    policy, collector = (
        yaml.safe_load(path.read_text()),
        manifests["StatefulSet", "trt-otel-collector"],
    )
    assert policy["spec"]["ingress"][0]["from"] == [{"podSelector": collector["spec"]["selector"]}]
    assert policy["metadata"]["namespace"] == collector["metadata"]["namespace"]


def test_the_helm_values_say_what_compose_says_in_flags(services):
    path = DEPLOY / "kubernetes" / "kube-prometheus-stack-values.yaml"
    values = yaml.safe_load(path.read_text())
    spec = values["prometheus"]["prometheusSpec"]
    assert spec["enableOTLPReceiver"] is True
    assert {
        f"--enable-feature={','.join(spec['enableFeatures'])}",
        f"--storage.tsdb.retention.time={spec['retention']}",
    } <= set(services["prometheus"]["command"])
    assert spec["tsdb"]["outOfOrderTimeWindow"] == settings.LATENESS
    assert values["grafana"]["env"].items() <= services["grafana"]["environment"].items()
