"""`trt-otel bisect`"""

import argparse
import sys
from collections.abc import Sequence

from trt_otel.cli import recordings
from trt_otel.cli.errors import FINDING, FINE, UsageError
from trt_otel.control import bisection
from trt_otel.records import Engine
from trt_otel.report import units
from trt_otel.report.console import Printer
from trt_otel.settings import variables
from trt_otel.settings.engine_ids import EngineIds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--no-gpu] [--verbose] -- COMMAND..."
    parser.add_argument("command", nargs="+", help="fails with its engines, passes without them")
    parser.add_argument("--no-gpu", action="store_true", help="run it in no-GPU mode")
    parser.add_argument("--verbose", action="store_true", help="show the command's own output")


class _Trials:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self.runs = 0
        self.engines: dict[int, tuple[str, Engine]] = {}  # Of the latest run, with their model.

    def fails(self, forced: EngineIds, description: str) -> bool:
        from trt_otel.launch.process import record

        self.runs += 1
        print(f"Run {self.runs}, {description}: ", end="", file=sys.stderr, flush=True)
        overrides = {variables.FORCE_FALLBACK: str(forced)} | (
            {variables.NO_GPU: "1"} if self._arguments.no_gpu else {}
        )
        returncode, recording = record(
            self._arguments.command,
            environment=overrides,
            quiet=not self._arguments.verbose,
            export=False,
        )
        print(f"fails (exit code {returncode})" if returncode else "passes", file=sys.stderr)
        if not returncode:  # A run that crashed may well have torn its last record.
            recordings.require_whole(recording)
        self.engines = {}
        for compilation in recording.compilations:
            for engine in (*compilation.engines, *compilation.forced_engines):
                if engine.id is not None:
                    self.engines.setdefault(engine.id, (compilation.model_name, engine))
        return returncode != 0


def main(arguments: argparse.Namespace) -> int:
    already = variables.forced_ids()
    trials = _Trials(arguments)
    if not trials.fails(already, "with its engines"):
        print("The command passes anyway, with its engines: there is nothing to bisect.")
        return FINE
    if trials.fails(EngineIds.all_but(()), "with no engine"):
        raise UsageError(
            "the command fails anyway, with every engine in PyTorch, so no engine is to blame. "
            "--verbose shows its output"
        )
    known = {id: engine for id, engine in trials.engines.items() if id not in already}

    def fails_with(enabled: frozenset[int]) -> bool:
        listed = f"with engines {EngineIds.of(enabled)}" if enabled else "with no engine"
        failed = trials.fails(EngineIds.all_but(enabled), listed)
        for id in known.keys() & trials.engines.keys():
            if known[id][1].operators != trials.engines[id][1].operators:
                raise bisection.NotRepeatableError(f"engine {id} differs from run to run")
        return failed

    try:
        if not known:
            raise bisection.NotRepeatableError("it failed and then passed, and has no engine")
        blame = bisection.find(sorted(known), fails_with)
    except bisection.NotRepeatableError as error:
        raise UsageError(f"the command is not repeatable: {error}") from error
    printer = Printer(sys.stdout)
    for group in blame.groups:
        _show(printer, [known[id] for id in group])
    workaround = EngineIds.parse(f"{already},{EngineIds.of(blame.workaround)}")
    printer.line(f"Found among {len(known)} engines in {trials.runs} runs. It passes with:")
    printer.line((f"{variables.FORCE_FALLBACK}={workaround}", "bold"), indent=2)
    return FINDING


def _show(printer: Printer, group: Sequence[tuple[str, Engine]]) -> None:
    together = "These engines fail together" if len(group) > 1 else "This engine is to blame"
    printer.line((f"{together}:", "bold"))
    for model, engine in group:
        nodes = units.count(engine.node_count, "node")
        printer.line(f"engine {engine.id} of {model}, {nodes}", indent=2)
        facts = {"operators": ", ".join(engine.operators), "lines": "\n".join(engine.locations)}
        printer.facts(facts, 4, 10)
