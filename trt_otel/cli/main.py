"""Finds the subcommand, and imports that one alone.

Each has a module here with `add_arguments(parser)` and `main(arguments) -> int`.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from trt_otel import __version__
from trt_otel.cli.errors import BAD_INPUT, UsageError
from trt_otel.settings.environment import SettingError

COMMANDS = {
    "demo": "Compile a built-in model, and show what fell back and what that costs",
    "run": "Run a command with its Python processes instrumented",
    "report": "Show recorded compilations: fallbacks by cost, time by phase",
    "profile": "Show what each fallback costs, from a torch.profiler trace",
    "diff": "Compare two recordings",
    "check": "Fail if there is more fallback than a baseline allows",
    "bisect": "Find the engines that make a command fail",
    "reduce": "Shrink a failing compile to a small script that fails in the same way",
    "send": "Deliver recorded or undelivered telemetry",
    "explain": "Show the remedy for an operator, a reason or a failure",
    "doctor": "Check the versions, the hooks and the exporters",
}


def build_parser(selected: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="trt-otel",
        description="OpenTelemetry for Torch-TensorRT compilation.",
        epilog="Exit codes: 0 fine, 1 a finding, 2 bad usage or input.",
    )
    parser.add_argument("--version", action="version", version=f"trt-otel {__version__}")
    subparsers = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=purpose, description=purpose + ".", allow_abbrev=False
        )
        if name in selected:
            import_module(f"trt_otel.cli.{name}").add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    arguments = build_parser(argv[:1]).parse_args(argv, argparse.Namespace(argv=argv))
    try:
        code: int = import_module(f"trt_otel.cli.{arguments.subcommand}").main(arguments)
        sys.stdout.flush()
    except (UsageError, SettingError) as error:
        print(f"trt-otel {arguments.subcommand}: {error}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print(f"trt-otel {arguments.subcommand}: the input does not fit in memory", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return code
