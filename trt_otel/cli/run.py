"""`trt-otel run`."""

import argparse
import shutil
import sys
from contextlib import suppress

from trt_otel.cli.errors import UsageError
from trt_otel.settings import variables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describes the command line."""
    parser.usage = "%(prog)s [-h] [--no-gpu] [--target-gpu CC] [--verify] -- COMMAND..."
    parser.add_argument(
        "--no-gpu", action="store_true", help="compile with no driver; the results run in PyTorch"
    )
    parser.add_argument(
        "--target-gpu", metavar="CC", help="in no-GPU mode, the compute capability, such as 8.9"
    )
    parser.add_argument(
        "--verify",
        action="store_true",
        help="run each graph before and after its compile, and compare the answers",
    )
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program and its arguments"
    )


def main(arguments: argparse.Namespace) -> int:
    """Exits with the command's code."""
    from trt_otel.cli import output
    from trt_otel.launch.process import launch
    from trt_otel.runtime import guards

    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        raise UsageError("give a command, as in `trt-otel run -- python build.py`")
    run = launch(command, _overrides(arguments), quiet=False, export=True)
    # The terminal may be gone, and the exit code is still the child's.
    with guards.guard("launcher"), suppress(OSError):
        output.print_summary(run.recording, sys.stderr)
        if run.exit.code and not run.recording.events and _may_need_no_gpu_mode(arguments):
            print("If it failed for want of a GPU, use `trt-otel run --no-gpu`.", file=sys.stderr)
        if run.destinations:
            print(f"\nTelemetry: {'; '.join(run.destinations)}", file=sys.stderr)
    return run.exit.code


def _may_need_no_gpu_mode(arguments: argparse.Namespace) -> bool:
    """A guess, since asking torch would take seconds."""
    return not _in_no_gpu_mode(arguments) and shutil.which("nvidia-smi") is None


def _in_no_gpu_mode(arguments: argparse.Namespace) -> bool:
    return bool(arguments.no_gpu or variables.no_gpu())


def _overrides(arguments: argparse.Namespace) -> dict[str, str]:
    overrides = {variables.NO_GPU: "1"} if arguments.no_gpu else {}
    if arguments.verify:
        overrides[variables.VERIFY] = "1"
    if arguments.target_gpu is not None:
        variables.capability("--target-gpu", arguments.target_gpu)
        if not _in_no_gpu_mode(arguments):
            raise UsageError("--target-gpu needs --no-gpu; otherwise the real GPU is the target")
        overrides[variables.TARGET_GPU] = arguments.target_gpu
    return overrides
