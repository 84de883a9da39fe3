"""Each test gets servers of its own, with empty storage. Asking for one by name starts it."""

import pytest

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
