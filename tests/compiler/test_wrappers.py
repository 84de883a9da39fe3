"""A model keeps its own name inside the wrappers that distribute, average or checkpoint it."""

import pytest
import torch
import torch_tensorrt
from torch.distributed._composable import replicate
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.fsdp import fully_shard

from tests.compiler.models import example, torch_compile
from trt_otel.analysis import source

pytestmark = pytest.mark.usefixtures("no_build")


class Ranker(torch.nn.Linear):
    def __init__(self):
        super().__init__(8, 8)

    def forward(self, x):
        return super().forward(x).sin()


@pytest.fixture(scope="module", autouse=True)
def _one_rank():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize(
    "wrap",
    [
        torch.nn.parallel.DistributedDataParallel,
        torch.nn.DataParallel,
        torch.optim.swa_utils.AveragedModel,
        torch.nn.utils.parametrizations.weight_norm,
        lambda model: torch.nn.parallel.DistributedDataParallel(checkpoint_wrapper(model)),
    ],
)
def test_under_torch_compile(wrap, telemetry):
    with torch.no_grad():
        torch_compile(wrap(Ranker()))(example())
    assert {each.model_name for each in (*telemetry.compilations, *telemetry.sites)} == {"Ranker"}


def test_exported(telemetry):
    program = torch.export.export(torch.optim.swa_utils.AveragedModel(Ranker()), (example(),))
    torch_tensorrt.dynamo.compile(program, inputs=[example()], min_block_size=1)
    assert telemetry.only.model_name == "Ranker"


@pytest.mark.parametrize("change", [fully_shard, replicate])
def test_those_that_change_the_class(change):
    change(model := Ranker())
    assert (type(model) is Ranker, source.class_name(model)) == (False, "Ranker")
