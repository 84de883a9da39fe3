"""What no-GPU mode builds never reaches a path of the user's."""

import os
import pickle
import shutil
import tempfile
from pathlib import Path

import pytest
import torch
from torch_tensorrt.dynamo._engine_cache import BaseEngineCache

from tests.compiler import torch_tensorrt
from tests.compiler.models import Gamma, compile_model, example
from trt_otel.nogpu import engines

REAL = b"built on a GPU"
CACHED = {"immutable_weights": False, "cache_built_engines": True, "reuse_cached_engines": True}
builds = pytest.mark.skipif(engines.builder_needs_a_gpu, reason="the builder needs a GPU")


@pytest.fixture
def deployed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "deploy").mkdir()
    monkeypatch.chdir(tmp_path / "deploy")
    path = tmp_path / "deploy" / "model.pt2"
    path.write_bytes(REAL)
    return path


def export(module):
    return torch.export.export(module, (example(),))


def unpickle(path):
    return torch.load(path, weights_only=False)["model"]


ROUTES = {
    "torch_tensorrt": (
        lambda module, path: torch_tensorrt.save(module, path.name, inputs=[example()]),
        lambda path: torch_tensorrt.load(str(path)).module(),
    ),
    "export": (
        lambda module, path: torch.export.save(export(module), path),
        lambda path: torch.export.load(path).module(),
    ),
    "pickle": (lambda module, path: torch.save({"model": module}, f=path), unpickle),
    "jit": (
        lambda module, path: torch.jit.save(torch.jit.trace(module, example()), path),
        torch.jit.load,
    ),
    "jit method": (
        lambda module, path: torch.jit.trace(module, example()).save(str(path)),
        lambda path: torch.jit.load(path, map_location="cuda"),
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_save_leaves_the_real_file_and_loads_again(route, deployed, no_build, capsys):
    save, load = ROUTES[route]
    save(compile_model(Gamma()), deployed)
    assert (os.listdir(), deployed.read_bytes()) == (["model.pt2"], REAL)
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "trt_otel: " in line]
    assert str(deployed.parent.parent / "cache" / "trt-otel" / "no-gpu") in line
    x = example()
    torch.testing.assert_close(load(deployed)(x), Gamma()(x), equal_nan=True)
    assert capsys.readouterr().err.count("is loaded from") == 1


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize(
    "publish",
    [
        lambda old, new: os.replace(old, new),
        lambda old, new: Path(old).rename(new),
        lambda old, new: shutil.move(old, new),
        lambda old, new: (shutil.copy2(old, new), os.remove(old)),
        lambda old, new: (shutil.copyfile(old, new), Path(old).unlink()),
    ],
)
def test_a_save_that_is_moved_into_place_leaves_the_real_file(publish, exists, deployed, no_build):
    temporary = "new.pt2"
    if exists:
        with tempfile.NamedTemporaryFile(dir=".", suffix=".pt2", delete=False) as file:
            temporary = file.name
    torch_tensorrt.save(compile_model(Gamma()), temporary, inputs=[example()])
    assert os.path.getsize(temporary) == Path(temporary).stat().st_size > 1000
    publish(temporary, deployed)
    assert (os.listdir(), deployed.read_bytes()) == (["model.pt2"], REAL)
    assert torch.export.load(deployed).module()(example()).shape == Gamma()(example()).shape


def test_an_engine_that_the_script_writes_itself_leaves_the_real_one(deployed):
    deployed = deployed.rename("model.engine")
    assert Path(shutil.copy(deployed, "backup.engine")).read_bytes() == REAL
    with open(deployed, "wb") as file:
        file.write(b"no engine")
    deployed.write_bytes(b"nor this")
    assert (deployed.read_bytes(), os.path.getsize(deployed)) == (REAL, 8)


@pytest.mark.parametrize("route", ["export", "pickle", "jit"])
def test_a_module_that_is_one_engine_is_diverted_too(route, deployed, no_build):
    ROUTES[route][0](compile_model(torch.nn.ReLU(), require_full_compilation=True), deployed)
    assert deployed.read_bytes() == REAL


def test_a_module_that_got_no_engine_is_diverted_too(deployed, no_build):
    ROUTES["export"][0](compile_model(Gamma(), min_block_size=99), deployed)
    assert deployed.read_bytes() == REAL


@pytest.mark.parametrize("route", ["export", "pickle", "jit"])
def test_what_was_not_compiled_is_saved_where_it_was_asked_for(route, deployed):
    ROUTES[route][0](Gamma(), deployed)
    assert deployed.read_bytes().startswith(b"PK")


def test_a_real_file_that_is_newer_is_loaded(deployed, no_build):
    torch.save({"model": compile_model(Gamma())}, deployed)
    torch.save({"model": "real"}, deployed)
    assert unpickle(deployed) == "real"


def test_a_home_that_cannot_be_written_to_stops_nothing(deployed, no_build, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(deployed))
    monkeypatch.setattr("tempfile.tempdir", str(deployed.parent.parent))
    torch.save({"model": compile_model(Gamma())}, deployed)
    assert deployed.read_bytes() == REAL
    assert callable(unpickle(deployed))


@pytest.mark.parametrize(
    "take",
    [
        lambda: pickle.dumps(compile_model(Gamma())),
        lambda: compile_model(Gamma())._run_on_acc_0.serialized_engine,
        lambda: torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine(
            export(torch.nn.Tanh()), arg_inputs=[example()]
        ),
    ],
)
def test_the_script_is_told_when_it_takes_an_engine_itself(take, no_build, capsys):
    take()
    assert capsys.readouterr().err.count("do not deploy that file") == 1


@builds
def test_the_caches_are_our_own_and_are_hit(deployed, telemetry):
    for _ in range(2):
        compile_model(
            torch.nn.Linear(8, 8),
            engine_cache_dir="engines",
            timing_cache_path="cache/timing.bin",
            **CACHED,
        )
    assert os.listdir() == ["model.pt2"]
    assert [c.engines[0].cache_result for c in telemetry.compilations] == ["miss", "hit"]


@builds
def test_a_cache_of_the_users_own_class_is_not_used(deployed, telemetry):
    class Shared(BaseEngineCache):
        def __init__(self):
            self.calls = []

        def save(self, *arguments):
            self.calls.append(arguments)

        load = save

    cache = Shared()
    for _ in range(2):
        compile_model(torch.nn.Linear(8, 8), custom_engine_cache=cache, **CACHED)
    assert cache.calls == []
    assert [c.engines[0].cache_result for c in telemetry.compilations] == ["miss", "hit"]


def test_a_runtime_cache_is_our_own(deployed):
    caches = pytest.importorskip("torch_tensorrt.runtime._runtime_cache")
    caches.RuntimeCache("runtime/cache.bin").save()
    assert os.listdir() == ["model.pt2"]
