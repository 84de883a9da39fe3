"""`trt-otel doctor`"""

import argparse
import platform
import sys
from importlib import metadata

import trt_otel
from trt_otel.cli import compiler
from trt_otel.cli.errors import FINDING, FINE, UsageError
from trt_otel.nogpu import mode
from trt_otel.report.console import Printer
from trt_otel.settings import variables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def main(arguments: argparse.Namespace) -> int:
    from trt_otel.export import health

    variables.check()
    exporters = health.check()
    printer = Printer(sys.stdout)
    printer.line(("Versions", "bold"))
    _row(printer, "trt-otel", trt_otel.__version__)
    _row(printer, "python", platform.python_version())
    _row(printer, "opentelemetry-sdk", metadata.version("opentelemetry-sdk"))
    healthy = _compiler(printer)
    printer.line(("Exporters", "bold"))
    for exporter in exporters:
        state = ": ".join(filter(None, ("ok" if exporter.ok else "FAILED", exporter.detail)))
        _row(printer, exporter.description, state, ok=exporter.ok)
    healthy = healthy and all(exporter.ok for exporter in exporters)
    printer.line("All is well." if healthy else "Something needs attention.")
    return FINE if healthy else FINDING


def _compiler(printer: Printer) -> bool:
    try:
        compiler.require()
        has_gpu = compiler.has_gpu()
        if not has_gpu:
            mode.enable_no_gpu()  # Before 2.15 the import itself needs a driver.
        compiler.load()
    except UsageError as error:
        _row(printer, "torch_tensorrt", str(error), ok=False)
        return False
    try:
        from trt_otel.hooks import attachment, circumstances, releases
    except (AttributeError, ImportError) as error:
        _row(printer, "hooks", f"none fits this Torch-TensorRT release: {error}", ok=False)
        return False

    for name, version in circumstances.versions().items():
        _row(printer, name, version)
    if not releases.is_tested():
        _row(printer, "note", "trt_otel has not been tested with this Torch-TensorRT release")
    _row(printer, "GPU", "found" if has_gpu else "none: compile with `trt-otel run --no-gpu`")
    attachment.attach()
    printer.line(("Hooks", "bold"))
    for name, state in attachment.states.items():
        _row(printer, name, state, ok=name not in attachment.misfits())
    return not attachment.misfits()


def _row(printer: Printer, name: str, value: str, *, ok: bool = True) -> None:
    printer.line(f"{name:<22} ", (value, "" if ok else "red"), indent=2)
