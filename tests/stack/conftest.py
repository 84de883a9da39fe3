"""Each test gets servers of its own, with empty storage. Asking for one by name starts it."""

import pytest

from tests.stack import webhook
from tests.stack.history import History
from tests.stack.servers import Stack


@pytest.fixture
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        yield stack


@pytest.fixture
def collector(stack):
    return stack.collector.start()


@pytest.fixture
def prometheus(stack):
    return stack.prometheus.start()


@pytest.fixture
def pushgateway(stack):
    return stack.pushgateway.start()


@pytest.fixture
def jaeger(stack):
    return stack.jaeger.start()


@pytest.fixture(params=["promtool", "promtool-2"], ids=["prometheus-3", "prometheus-2.42"])
def history(request, tmp_path):
    return History(request.param, tmp_path)


@pytest.fixture
def long_history(tmp_path):
    """For histories of weeks, which take too long to be played twice."""
    return History("promtool", tmp_path)


@pytest.fixture
def notifications(stack):
    """Starts Alertmanager, and collects what it sends."""
    with webhook.listening() as (url, received):
        stack.alertmanager.notify(url)
        stack.alertmanager.start()
        yield received
