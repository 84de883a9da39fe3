"""Where the device changes the answer and cannot be modelled, the record names the line."""

import io

import psutil
import pytest
import torch
from torch import nn

from tests.compiler import torch_tensorrt
from tests.compiler.models import compile_model, example, line_of, torch_compile


@torch.library.custom_op("nogpu_tests::double", mutates_args=(), device_types="cuda")
def double(x: torch.Tensor) -> torch.Tensor:
    return x * 2


double.register_fake(torch.empty_like)


def is_on_a_gpu(x):
    kind = x.device.type
    return kind == "cuda"  # compares


GPU, HOST = torch.device("cuda", 0), torch.device("cpu")


def device_of(x):
    return x.device


def guessed(x, way):
    x = x.cuda().relu()
    if way == "cpu()":
        x = x.cpu()  # cpu()
    elif way == "to text":
        x = x.to("cpu")  # to text
    elif way == "to a device":
        x = x.to(torch.device("cpu"))  # to a device
    elif way == "factory":
        x = x + torch.ones((), device="cpu")  # factory
    elif way == "is_cuda":
        x = x.sin() if x.is_cuda else x  # is_cuda
    elif way == "is_cpu":
        x = x.sin() if x.is_cpu else x  # is_cpu
    elif way == "compares":
        x = x.sin() if is_on_a_gpu(x) else x
    elif way == "returned":
        x = x.sin() if device_of(x).type == "cuda" else x  # returned
    elif way == "constant":
        x = x.sin() if x.device == GPU else x  # constant
    elif way == "to a constant":
        x = x.to(HOST)  # to a constant
    elif way == "second GPU":
        x = x.to("cuda:1")  # second GPU
    elif way == "second by number":
        x = x.cuda(1)  # second by number
    elif way == "kernel":
        x = double(x)  # kernel
    elif way == "operator":
        x = torch.ops.nogpu_tests.double(x)  # operator
    return x + 1


SAID = {
    **dict.fromkeys(("cpu()", "to text", "to a device", "factory"), "puts a tensor on the CPU"),
    "to a constant": "puts a tensor on the CPU",
    **dict.fromkeys(("is_cuda", "is_cpu", "compares", "returned", "constant"), "asks which device"),
    **dict.fromkeys(("second GPU", "second by number"), "names `cuda:1`"),
    **dict.fromkeys(("kernel", "operator"), "`nogpu_tests::double`, which has only a CUDA kernel"),
}


class Model(nn.Module):
    def __init__(self, way):
        super().__init__()
        self.way = way

    def forward(self, x):
        return guessed(x, self.way)


def call(model):
    try:
        torch_compile(model)(example())
    except NotImplementedError as error:
        assert "nogpu_tests::double" in str(error)


def exported_first(model, strict=False):
    program = torch.export.export(model, (example(),), strict=strict)
    torch_tensorrt.dynamo.compile(program, inputs=[example()], min_block_size=1)


def strictly(model):
    exported_first(model, strict=True)


@pytest.mark.parametrize("compile", [compile_model, strictly, call])
@pytest.mark.parametrize("way", SAID)
def test_the_line_is_named(way, compile, telemetry, no_build):
    compile(Model(way))
    (caveat,) = telemetry.only.caveats
    line = line_of(is_on_a_gpu if way == "compares" else guessed, f"# {way}")
    assert caveat.startswith(f"At {__file__}:{line}, ")
    assert SAID[way] in caveat


def test_a_guess_stays_with_its_program(telemetry, no_build):
    doubtful, plain = (torch.export.export(Model(way), (example(),)) for way in ("is_cuda", ""))
    torch.export.save(doubtful, saved := io.BytesIO())
    for program in (plain, doubtful.run_decompositions(), torch.export.load(saved)):
        torch_tensorrt.dynamo.compile(program, inputs=[example()])
    assert [len(each.caveats) for each in telemetry.compilations] == [0, 1, 1]


def test_what_a_script_does_outside_its_model_is_no_guess(telemetry, no_build, tmp_path):
    x = example().cuda()
    assert x.cpu().is_cpu
    compiled = compile_model(Model(""), x, device=x.device)
    torch_tensorrt.save(compiled, tmp_path / "model.pt2", inputs=[x])
    compiled(x.to(x.get_device())).to("cpu")
    compile_model(Model(""))
    assert [each.caveats for each in telemetry.compilations] == [(), ()]


@pytest.mark.parametrize(
    "spread",
    [
        lambda: torch.cuda.set_device(1),
        lambda: nn.DataParallel(nn.ReLU()),
        lambda: compile_model(nn.ReLU(), device=torch_tensorrt.Device(gpu_id=1)),
    ],
)
def test_several_gpus_bear_on_every_later_model(spread, telemetry, no_build):
    spread()
    compile_model(Model(""))
    assert "stands in for one GPU" in telemetry.compilations[-1].caveats[0]


def test_a_recurrent_layer_is_a_guess(telemetry, no_build):
    compile_model(nn.Sequential(nn.ReLU(), Recurrent()))
    (caveat,) = telemetry.only.caveats
    assert f":{line_of(Recurrent, 'self.gru(x)')}, the model has a recurrent layer" in caveat


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(8, 8)

    def forward(self, x):
        return self.gru(x)[0]


def test_an_assertion_that_a_tensor_is_on_the_gpu_holds(telemetry, no_build):
    # pytest rewrites this file's assertions, but leaves them on their lines.
    class Careful(nn.Module):
        def forward(self, x):
            assert x.is_cuda and x.device.type == "cuda"
            assert x.device.type != "cpu" and not self.training
            if not x.is_cuda:
                raise ValueError("it needs a GPU")
            return x + 1

    x = example().cuda()
    assert x.is_cuda
    assert not x.cpu().is_cuda
    model = Careful().eval()
    model(x), compile_model(model), torch_compile(model)(x)
    assert [(each.outcome, each.caveats) for each in telemetry.compilations] == [("full", ())] * 2


def test_what_is_on_the_gpu_is_not_charged_to_the_hosts_memory(telemetry, no_build):
    _held = torch.ones(256 << 20, dtype=torch.uint8, device="cuda")
    budget = psutil.Process().memory_info().rss - (128 << 20)
    compile_model(nn.Linear(8, 8), enable_resource_partitioning=True, cpu_memory_budget=budget)
    (caveat,) = telemetry.only.caveats
    assert "`cpu_memory_budget`" in caveat
