import subprocess
import tempfile
from contextlib import ExitStack

import pytest

from tests.export.backends import HttpBackend
from tests.export.jobs import cache_bytecode
from trt_otel.export.configure import shutdown


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, tmp_path_factory, monkeypatch):
    cache_bytecode(monkeypatch, tmp_path_factory.getbasetemp())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setenv("no_proxy", "*")
    yield
    shutdown()


@pytest.fixture
def no_compiler(tmp_path):
    """A PYTHONPATH on which the import starts, which is all that the launcher waits for."""
    (tmp_path / "path").mkdir()
    (tmp_path / "path" / "torch_tensorrt.py").write_text("raise ImportError")
    return str(tmp_path / "path")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "trt-otel-data"


@pytest.fixture
def spool(data):
    return data / "undelivered"


@pytest.fixture
def make():
    """Makes a backend, not yet started, that is stopped after the test."""
    with ExitStack() as stack:

        def make(kind=HttpBackend, **options):
            backend = kind(**options)
            stack.callback(backend.stop)
            stack.callback(shutdown)  # Nothing may still be sending once the port is given up.
            return backend

        yield make


@pytest.fixture
def backend(make):
    return make().start()


@pytest.fixture
def warnings(caplog):
    return lambda: [record.getMessage() for record in caplog.records if record.levelno >= 30]


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A certificate for 127.0.0.1 and its key. It is its own authority, and the client's too."""
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -out certificate.pem -keyout key.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "certificate.pem", folder / "key.pem"
