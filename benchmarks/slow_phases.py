"""What shortens a phase, before and after: `python -m benchmarks.slow_phases`.

It uses the GPU if there is one. Each figure is the median of three compiles of a ResNet-18.
"""

import gc
import statistics
import tempfile

import torch
import torchvision

import trt_otel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    trt_otel.enable_no_gpu()
trt_otel.instrument()

import torch_tensorrt  # noqa: E402

PHASES = ("export", "decompose", "lower", "convert", "build", "cleanup")
REFIT_SEARCH = "Determining refit engines"


def seconds(record):
    steps = (step for phase in record.phases for step in phase.walk())
    search = sum(step.seconds for step in steps if step.step == REFIT_SEARCH)
    return record.phase_seconds() | {REFIT_SEARCH: search, "whole": record.seconds}


@torch.no_grad()
def row(name, exported=False, **settings):
    model = torchvision.models.resnet18().eval().to(DEVICE)
    x, records = torch.randn(1, 3, 224, 224, device=DEVICE), []
    build = torch_tensorrt.dynamo.compile if exported else torch_tensorrt.compile
    model = torch.export.export(model, (x,)) if exported else model
    with trt_otel.on_compilation(records.append):
        for _ in range(4):  # The first fills the caches.
            build(model, inputs=[x], min_block_size=1, **settings)
    times = list(map(seconds, records[1:]))
    names = (*PHASES, REFIT_SEARCH, "whole")
    medians = (statistics.median(each.get(phase, 0) for each in times) for phase in names)
    print(f"| {name} | {len(records[-1].engines)} |", *(f"{s:.2f} |" for s in medians), flush=True)


def main():
    print("| Change | Engines |", *(f"{name} |" for name in (*PHASES, REFIT_SEARCH, "whole")))
    row("None")
    row("Exported beforehand", exported=True)
    row("`optimization_level=0`", optimization_level=0)
    row("`immutable_weights=False`", immutable_weights=False)
    with tempfile.TemporaryDirectory() as folder:
        cache = {"cache_built_engines": True, "reuse_cached_engines": True}
        row("A hit in the engine cache", immutable_weights=False, engine_cache_dir=folder, **cache)
    split = {"torch_executed_ops": {"torch.ops.aten.add.Tensor"}}
    row("Split at each `add`", **split)
    gc.freeze()
    row("The same after `gc.freeze()`", **split)


if __name__ == "__main__":
    main()
