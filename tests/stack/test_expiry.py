import subprocess
import sys

import pytest
from prometheus_client import CollectorRegistry, Counter, push_to_gateway

from tests.stack.servers import DEPLOY, eventually


def push(stack, instance, value=1, job="trt-otel", metric="torchtrt_compilations"):
    registry = CollectorRegistry()
    Counter(metric, "", registry=registry).inc(value)
    push_to_gateway(stack.pushgateway.url, job, registry, grouping_key={"instance": instance})


def expire(stack, *flags):
    """Runs it as compose does: with no package but the standard library."""
    command = [sys.executable, "-I", "-S", DEPLOY / "pushgateway" / "expire.py"]
    command += ["--pushgateway", stack.pushgateway.url + "/", "--prometheus", stack.prometheus.url]
    return subprocess.run([*command, *flags], capture_output=True, text=True, timeout=60)


def instances(stack):
    return {group["instance"] for group in stack.pushgateway.groups()}


def wait_for_total(stack, total):
    eventually(lambda: stack.prometheus.total("torchtrt_compilations_total") == total)


def test_our_groups_go_once_they_are_old_and_scraped(stack, prometheus, pushgateway):
    push(stack, "foreign", metric="backups")
    push(stack, "plain")
    push(stack, "a/b?c", job="équipe/compile")
    wait_for_total(stack, 2)

    assert expire(stack).returncode == 0
    assert instances(stack) == {"foreign", "plain", "a/b?c"}

    assert "groups deleted: 2" in expire(stack, "--min-age=0").stderr
    assert instances(stack) == {"foreign"}
    assert prometheus.total("torchtrt_compilations_total") == 2


def test_a_push_that_prometheus_has_not_seen_stays(stack, prometheus, pushgateway):
    push(stack, "done")
    push(stack, "pushed-again")
    wait_for_total(stack, 2)
    prometheus.stop()
    push(stack, "pushed-again", value=5)
    push(stack, "never-scraped")

    down = expire(stack, "--min-age=0")
    assert (down.returncode, len(instances(stack))) == (1, 3)
    assert "Traceback" not in down.stderr

    (prometheus.folder / "config" / "prometheus.yml").write_text("")  # Up, but scraping nothing.
    prometheus.start()
    assert expire(stack, "--min-age=0").returncode == 0
    assert instances(stack) == {"pushed-again", "never-scraped"}


@pytest.mark.parametrize("flag", ["--min-age=-1", "--every=soon", "--prometheus=localhost:9090"])
def test_a_bad_flag_is_named(stack, flag):
    done = expire(stack, flag)
    assert done.returncode == 2
    assert f"argument {flag.split('=')[0]}: expected" in done.stderr
