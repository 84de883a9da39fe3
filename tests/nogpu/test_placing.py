"""Every ordinary way to name the GPU gives a tensor on the CPU, and the graph of the CPU's twin."""

import io
import threading
import zipfile

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from tests.compiler.models import compile_model, example, structure, torch_compile
from trt_otel.nogpu import placing

GPU = torch.device("cuda", 0)


def in_a_context():
    with torch.device("cuda"):
        return nn.Linear(2, 2).weight


def by_default():
    torch.set_default_device("cuda")
    try:
        return torch.ones(2)
    finally:
        torch.set_default_device(None)


def after_set_device():
    torch.cuda.set_device(0)
    with torch.cuda.device(0):
        return torch.ones(2, device=torch.cuda.current_device())


def in_a_thread():
    made = []
    thread = threading.Thread(target=lambda: made.append(torch.ones(2, device="cuda")))
    thread.start()
    thread.join()
    return made[0]


def loaded(tag=b"cpu", **options):
    saved, tagged = io.BytesIO(), io.BytesIO()
    torch.save(torch.ones(2), saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tagged, "w") as new:
        for name in old.namelist():
            text = b"X" + len(tag).to_bytes(4, "little") + tag
            new.writestr(name, old.read(name).replace(b"X\3\0\0\0cpu", text))
    tagged.seek(0)
    return torch.load(tagged, **options)


WAYS = {
    "cuda": lambda: torch.ones(2).cuda(),
    "cuda(0)": lambda: torch.ones(2).cuda(0, non_blocking=True),
    "to": lambda: torch.ones(2).to("cuda"),
    "to a number": lambda: torch.ones(2).to(0),
    "to a device": lambda: torch.ones(2).to(device=GPU, dtype=torch.half),
    "pinned": lambda: torch.ones(2).pin_memory().to("cuda:0", non_blocking=True),
    "module.cuda": lambda: nn.Linear(2, 2).cuda().weight,
    "module.to": lambda: nn.Linear(2, 2).to("cuda", torch.half).weight,
    "module.to_empty": lambda: nn.Linear(2, 2, device="meta").to_empty(device="cuda").weight,
    "layer": lambda: nn.Conv2d(2, 2, 1, device="cuda").weight,
    "factory": lambda: torch.randn(2, device="cuda:0"),
    "factory with a number": lambda: torch.arange(3, device=0),
    "from a list": lambda: torch.tensor([1.0, 2.0], device="cuda"),
    "as_tensor": lambda: torch.as_tensor(torch.ones(2).numpy(), device=GPU),
    "like": lambda: torch.zeros_like(torch.ones(2), device="cuda"),
    "new": lambda: torch.ones(2).new_full((2,), 3, device="cuda"),
    "indices": lambda: torch.triu_indices(2, 2, device="cuda"),
    "window": lambda: torch.hann_window(4, device="cuda"),
    "generator": lambda: torch.rand(2, generator=torch.Generator("cuda"), device="cuda"),
    "tensor type": lambda: torch.cuda.FloatTensor([1.0]),
    "type": lambda: torch.ones(2).type(torch.cuda.HalfTensor),
    "accelerator": lambda: torch.ones(2, device=torch.accelerator.current_accelerator(True)),
    "context": in_a_context,
    "default": by_default,
    "set_device": after_set_device,
    "thread": in_a_thread,
    "map_location": lambda: loaded(map_location="cuda"),
    "map_location as a device": lambda: loaded(map_location=GPU),
    "map_location as a function": lambda: loaded(map_location=lambda data, _: data.cuda(0)),
    "checkpoint from a GPU": lambda: loaded(b"cuda:0"),
}


@pytest.mark.parametrize("way", WAYS)
def test_what_is_put_on_the_gpu_is_on_the_cpu(way):
    tensor = WAYS[way]()
    assert (tensor.device, (tensor + torch.ones(())).shape) == (torch.device("cpu"), tensor.shape)


def test_other_devices_and_dtypes_are_left_alone():
    assert torch.ones(2).to("meta").is_meta
    assert torch.ones(2).type("torch.cuda.HalfTensor").dtype == torch.half
    assert isinstance(torch.default_generator, torch.Generator)
    with pytest.raises(RuntimeError, match="Invalid device string"):
        torch.ones(2).to("cuda:first")


def test_the_script_has_a_gpu_and_torch_has_none():
    assert (torch.cuda.is_available(), torch.accelerator.is_available()) == (True, True)
    assert (torch.cuda.device_count(), torch.cuda.is_bf16_supported()) == (1, True)
    assert torch._utils._get_available_device_type() is None


def test_the_queries_answer():
    cuda, device = torch.cuda, torch.ones(1).cuda().device
    cuda.manual_seed_all(0)
    cuda.set_rng_state(cuda.get_rng_state())
    cuda.reset_peak_memory_stats(device)
    cuda.empty_cache()
    cuda.ipc_collect()
    with cuda.nvtx.range("a"), torch.random.fork_rng([0]):
        assert cuda.max_memory_allocated(device) == cuda.memory_reserved() == 0
    assert cuda.memory_stats()["allocated_bytes.all.peak"] == cuda.utilization() == 0
    assert "no GPU memory" in cuda.memory_summary()
    assert cuda.mem_get_info()[1] == cuda.get_device_properties(device).total_memory
    assert (cuda.get_device_name(0), cuda.get_device_capability("cuda")) == ("none", (8, 9))


def test_a_profile_of_the_gpu_alone():
    with (
        torch.cuda.profiler.profile(),
        torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile,
    ):
        example().cuda().relu()
    assert "aten::relu" in profile.key_averages().table()


def test_attention_that_allows_only_a_gpus_kernel(telemetry, no_build):
    def attend(x):
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
            return nn.functional.scaled_dot_product_attention(x, x, x)

    x = torch.randn(1, 2, 4, 8, device="cuda")
    torch.testing.assert_close(torch_compile(attend)(x), attend(x))
    assert (telemetry.only.outcome, torch.backends.cuda.math_sdp_enabled()) == ("full", True)


def test_streams_and_events_work_and_say_once_that_times_mean_nothing(capsys):
    stream, (start, end) = torch.cuda.Stream(), (torch.cuda.Event(True), torch.cuda.Event(True))
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        start.record()
        torch.ones(2).cuda().record_stream(stream)
        end.record(stream)
    torch.cuda.synchronize()
    torch.accelerator.synchronize()
    assert start.elapsed_time(end) > 0
    assert capsys.readouterr().err.count("mean nothing") == 1


@pytest.mark.parametrize("compile", [compile_model, torch_compile])
def test_a_cuda_graph_is_replayed_on_the_new_input(compile, no_build):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.ReLU(inplace=True)).cuda(), example().cuda()
    compiled, graph = compile(model), torch.cuda.CUDAGraph()
    with torch.no_grad():
        compiled(x)
        with torch.cuda.graph(graph):
            y = compiled(x)
        x.copy_(x + 1)
        graph.replay()
        torch.testing.assert_close(y, model(x))


class Names(nn.Module):
    def __init__(self, device):
        super().__init__()
        self.has_gpu = device != "cpu"
        self.device, self.linear = device, nn.Linear(8, 8, device=device)

    def forward(self, x):
        device = self.device
        x = self.linear(x.to(device)) + torch.ones(8, device=device)
        x = x.cuda() if self.has_gpu else x.to(x.device)
        x = torch.lgamma(x * torch.tensor([2.0], device=device))
        x = x + torch.arange(8).to(device, torch.float32) + x.new_ones(8, device=device)
        if not torch.compiler.is_dynamo_compiling():  # Dynamo breaks there on any device.
            with torch.device(device):
                x = x + torch.full((8,), 3.0)
        if torch.cuda.is_available():
            x = x.relu()
        return x.to(device=device, dtype=torch.half).float() + torch.zeros_like(x, device=device)


def strictly(model):
    return compile_model(torch.export.export(model, (example(),), strict=True).module())


def call(model):
    torch_compile(model)(example())


def report(telemetry):
    found = [
        (c.node_count, len(c.engines), c.caveats, [(f.operator, f.location) for f in c.fallbacks])
        for c in telemetry.compilations
    ]
    telemetry.compilations.clear()
    torch._dynamo.reset()
    return found


@pytest.mark.parametrize("compile", [compile_model, strictly, call])
@pytest.mark.parametrize("device", ["cuda", 0, GPU])
def test_a_model_that_names_the_gpu_has_the_report_of_its_twin(
    compile, device, telemetry, no_build
):
    twin = compile(Names("cpu"))
    expected = report(telemetry)
    assert not placing.gpu_was_named
    compiled = compile(Names(device))
    assert report(telemetry) == expected
    assert len(expected) == 1
    assert compile is call or structure(compiled) == structure(twin)


def test_the_stand_ins_are_never_compiled():
    def move(x):
        with torch.autocast("cuda"):
            x = x.cuda().to("cuda").pin_memory() + torch.ones(8, device="cuda")
        torch.cuda.synchronize()
        return x if x.is_cuda or torch.cuda.current_device() else x.device

    torch._dynamo.eval_frame.skip_code(move.__code__)  # What it calls is still compiled.
    frames = torch._dynamo.utils.counters["frames"]
    frames.clear()
    torch._dynamo.optimize("eager")(move)(example())
    assert frames["total"] == 0


def test_a_model_asks_whether_there_is_a_gpu(telemetry, no_build):
    torch_compile(lambda x: x.lgamma() if torch.cuda.is_available() else x + 1)(example())
    assert telemetry.only.fallback_count == 1


class Overlapped(nn.Module):
    def __init__(self):
        super().__init__()
        self.stream = torch.cuda.Stream()

    def forward(self, x):
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream), torch.cuda.device(0):
            x = x.relu()
        event = torch.cuda.Event()
        event.record()
        torch.cuda.synchronize()
        return x + 1


@pytest.mark.parametrize("compile", [compile_model, torch_compile])
def test_a_model_may_use_streams(compile, telemetry, no_build):
    x = example()
    torch.testing.assert_close(compile(Overlapped())(x), x.relu() + 1)
    assert not [c.failure for c in telemetry.compilations if c.failure]
