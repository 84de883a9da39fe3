"""`trt-otel demo`"""

import argparse
import os
import sys

import trt_otel
from trt_otel.cli import compiler
from trt_otel.cli.errors import FINE
from trt_otel.nogpu import mode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-gpu", action="store_true", help="use no-GPU mode even with a GPU")


def main(arguments: argparse.Namespace) -> int:
    compiler.require()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # The profiler would talk over the report.
    from trt_otel.cli import output
    from trt_otel.report import progress
    from trt_otel.storage.recording import Recording

    print("Compiling a keyword spotter with Torch-TensorRT...", file=sys.stderr)
    if arguments.no_gpu or not compiler.has_gpu():
        trt_otel.enable_no_gpu()
    mode.enable_if_asked()
    torch_tensorrt = compiler.load()
    telemetry = trt_otel.configure()
    progress.show()
    from trt_otel.cli import demo_model
    from trt_otel.hooks import releases

    model = demo_model.KeywordSpotter().eval().requires_grad_(False).cuda()
    audio = demo_model.example_audio().cuda()
    if releases.installed() < releases.LOWERS_COMPLEX_GRAPHS:  # It would fail on the spectrum.
        audio = model.split_off_spectrogram()(audio)
    compilations: list[trt_otel.Compilation] = []
    with trt_otel.on_compilation(compilations.append):
        compiled = torch_tensorrt.compile(model, inputs=[audio])
    output.print_summary(Recording(trt_otel.ModelRun.by_model(compilations)), sys.stdout)
    print(f"\n{trt_otel.profile(lambda: compiled(audio), eager=lambda: model(audio))}\n")
    sizes = [engine.size_bytes or 0 for each in compilations for engine in each.engines]
    if any(sizes):
        print(f"TensorRT built {len(sizes)} engines, {sum(sizes) / 1e6:.1f} MB in all.")
    elif sizes:
        print("No engine was built: without a GPU, only TensorRT-RTX can build one.")
    print(f"Telemetry: {'; '.join(telemetry.destinations)}")
    return FINE
