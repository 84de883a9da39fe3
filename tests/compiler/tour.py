"""Small compiles that between them reach every hook."""

import contextlib
import os
import tempfile
from unittest import mock

import torch
import torch_tensorrt
from torch.fx.passes import operator_support, splitter_base
from torch_tensorrt.dynamo import partitioning

from tests.compiler.cases import CASES, Only
from tests.compiler.models import (
    Gamma,
    compile_case,
    compile_model,
    example,
    structure,
    torch_compile,
)


def gives_up(x):
    x = Gamma()(x)
    print(end="")
    x = x.sin().cos()
    y = x + 1
    try:
        print(end="")
    finally:
        y = y + 1
    return y


def through_dynamo():
    torch._dynamo.reset()
    compiled = torch_compile(gives_up, dryrun=True)
    outputs = [compiled(torch.ones(rows, 8)).tolist() for rows in (2, 3)]
    with mock.patch.dict(os.environ, TORCHDYNAMO_DISABLE="1"):
        torch_compile(Gamma())
    return outputs


def through_each_partitioner():
    graph = torch.export.export(Gamma(), (example(),)).module(check_guards=False)
    split, _ = partitioning.hierarchical_adjacency_partition(graph, min_block_size=1)
    support = operator_support.OperatorSupport({"relu": None, "sin": None})
    traced, settings = torch.fx.symbolic_trace(Gamma()), splitter_base._SplitterSettingBase()
    ranged = torch_tensorrt.Input(min_shape=(3, 8), opt_shape=(4, 8), max_shape=(8, 8))
    modules = [
        split,
        splitter_base._SplitterBase(traced, [example()], support, settings)(),
        compile_model(Gamma(), use_fast_partitioner=False, dryrun=True),
        compile_model(Gamma(), enable_resource_partitioning=True, dryrun=True),
        torch_tensorrt.compile(Only(lambda x: x[1:].sin()), inputs=[ranged], dryrun=True),
        compile_model(Only(lambda x: x + torch.ones(8).sin()), dryrun=True),
        compile_case(CASES["dynamic_shape_converter"](), dryrun=True),
    ]
    return list(map(structure, modules))


def through_the_builder(folder):
    model, x = Only(lambda x: x.relu().sin()), example()
    cache = {"cache_built_engines": True, "reuse_cached_engines": True, "engine_cache_dir": folder}
    compiled = compile_model(model, immutable_weights=False, **cache)
    engine = torch_tensorrt.convert_method_to_trt_engine(model, arg_inputs=[x], ir="dynamo")
    mutable = torch_tensorrt.MutableTorchTensorRTModule(torch.nn.Linear(8, 8), min_block_size=1)
    mutable(x)
    mutable.load_state_dict(torch.nn.Linear(8, 8).state_dict())
    torch_tensorrt.save(compiled, f"{folder}/saved.pt2", inputs=[x])
    return structure(compiled), bool(engine), mutable(x).tolist()


def compile_with_an_error_from_tensorrt():
    def build(*_):
        logger = torch_tensorrt.logging.TRT_LOGGER
        logger.log(logger.ERROR, "Error Code 2: Internal")
        raise RuntimeError("no engine")

    ways = dict.fromkeys(("build_serialized_network", "build_engine_with_config"), build)
    with mock.patch.multiple("tensorrt.Builder", create=True, **ways):
        compile_model(Gamma())


def into_refusals(folder):
    program, errors = torch.export.export(Gamma(), (example(),)), []
    for refused in (
        lambda: torch_tensorrt.cross_compile_for_windows(Gamma(), folder, inputs=[example()]),
        lambda: torch_tensorrt.dynamo.cross_compile_for_windows(program, [example()]),
        lambda: torch_tensorrt.save(Gamma(), f"{folder}/model.pt2"),
        lambda: torch.export.load(f"{folder}/missing.pt2"),
        compile_with_an_error_from_tensorrt,
    ):
        with contextlib.ExitStack() as stack:
            stack.push(lambda kind, *_: errors.append(kind) or True)
            refused()
    return errors


def tour():
    """Returns what came out, which must be the same with and without the hooks."""
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        return [
            through_dynamo(),
            through_each_partitioner(),
            through_the_builder(folder),
            into_refusals(folder),
        ]
