"""`trt-otel reduce`"""

import argparse
import linecache
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from trt_otel.cli.errors import FINE, UsageError
from trt_otel.control.reduce import case as cases
from trt_otel.control.reduce import script, search
from trt_otel.control.reduce.case import Case
from trt_otel.control.reduce.script import Candidate
from trt_otel.control.reduce.trials import NoWorkerError, OutOfTimeError, Trials
from trt_otel.records import Compilation, Failure
from trt_otel.report import units
from trt_otel.report.console import Printer
from trt_otel.settings import variables

_MOST_LINES_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [--output FILE] [--time-limit SECONDS] [--no-gpu] [--verbose] -- COMMAND..."
    )
    parser.add_argument("command", nargs="+", help="is stopped at its first graph that fails")
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        default=Path("repro.py"),
        metavar="FILE",
        help="the script to write (default: repro.py)",
    )
    parser.add_argument(
        "--time-limit",
        type=_seconds,
        default=300,
        metavar="SECONDS",
        help="stop shrinking after this long, with the best so far (default: 300)",
    )
    parser.add_argument("--no-gpu", action="store_true", help="run it in no-GPU mode")
    parser.add_argument("--verbose", action="store_true", help="show the compiler's own output")


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) <= 1e6:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds from 1 to 1000000")


def main(arguments: argparse.Namespace) -> int:
    _check_output(arguments.output, arguments.command)
    printer = Printer(sys.stdout)
    with tempfile.TemporaryDirectory(prefix="trt-otel-") as scratch:
        case = _first_failing_graph(arguments, Path(scratch, "case.json"), printer)
        _show_failure(printer, case.failure)
        best = _shrink(case, arguments, Path(scratch))
    total = sum(bool(value.operator) for value in case.values)
    printer.line()
    printer.line(
        (f"It still fails with {len(best.operators)} of {units.count(total, 'operator')}:", "bold")
    )
    _show_lines(printer, best)
    printer.line(
        f"Wrote {arguments.output}, which fails in the same way with random tensors. "
        "It holds no weights, and needs only torch and Torch-TensorRT."
    )
    if case.environment[variables.NO_GPU] == "1":
        printer.line(
            f"Without a GPU, run it with: trt-otel run --no-gpu -- python {arguments.output}"
        )
    return FINE


def _check_output(output: Path, command: Sequence[str]) -> None:
    """Before the command, which may take long."""
    if output.is_dir() or not os.access(output if output.exists() else output.parent, os.W_OK):
        raise UsageError(
            f"cannot write {output}: give --output a file in a folder that you can write"
        )
    if output.exists() and any(os.path.exists(part) and output.samefile(part) for part in command):
        raise UsageError(f"{output} is a part of the command: give --output another file")


def _first_failing_graph(arguments: argparse.Namespace, path: Path, printer: Printer) -> Case:
    from trt_otel.launch.process import record

    _progress("Running the command until a graph fails to compile")
    overrides = {cases.VARIABLE: str(path), variables.FALLBACK: "1"}
    if arguments.no_gpu:
        overrides[variables.NO_GPU] = "1"
    code, recording = record(
        arguments.command, environment=overrides, quiet=not arguments.verbose, export=False
    )
    if path.exists():
        return cases.read(path)
    if failures := [each.failure for each in recording.compilations if each.failure]:
        _show_failure(printer, failures[0])
        raise UsageError(
            "this failure comes with no graph, so there is nothing to reduce. No script was written"
        )
    raise UsageError(_why_nothing_failed(code, recording.compilations))


def _why_nothing_failed(code: int, compilations: Sequence[Compilation]) -> str:
    compiled = units.count(len(compilations), "graph")
    if code == 0:
        return f"nothing failed, so there is nothing to reduce: the command compiled {compiled}"
    advice = (
        "If it is a result that is wrong, `trt-otel bisect` finds the engine"
        if compilations
        else "On a machine with no GPU, add --no-gpu"
    )
    return (
        f"no compile failed, so there is nothing to reduce: the command compiled {compiled} and "
        f"exited with {code}. --verbose shows its output. {advice}"
    )


def _shrink(case: Case, arguments: argparse.Namespace, scratch: Path) -> Candidate:
    """Each improvement is written at once, so that nothing is lost however this ends."""
    best, started = None, time.monotonic()
    trials = Trials(case, scratch, arguments.time_limit, verbose=arguments.verbose)

    def fails(candidate: Candidate) -> bool:
        before = trials.count
        same = trials.fails(script.write(case, candidate))
        if trials.count > before:
            size = units.count(len(candidate.operators), "operator")
            verdict = "the same error" if same else "not that error"
            _progress(
                f"Trial {trials.count} at {time.monotonic() - started:.0f} s: {size}, {verdict}"
            )
        return same

    try:
        with closing(trials):
            for best in search.shrink(case, fails):
                _write(arguments.output, script.write(case, best))
    except NoWorkerError:
        raise UsageError("the compiler did not load for the trials; --verbose shows why") from None
    except OutOfTimeError:
        if best is None:
            raise UsageError(
                "the time limit passed before a script failed in the same way: raise --time-limit"
            ) from None
        print("The time limit has passed, so this is the best so far. A smaller one may exist.")
    except KeyboardInterrupt:
        if best is None:
            raise
        print("Interrupted, so this is the best so far. A smaller one may exist.")
    if best is None:
        raise UsageError(
            "the graph does not fail in the same way on its own, so no script was written. The "
            "failure needs something that a script cannot hold, such as the values of weights, or "
            "an operator, a converter or a lowering pass of your own"
        )
    return best


def _write(output: Path, text: str) -> None:
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from None


def _progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _show_failure(printer: Printer, failure: Failure) -> None:
    printer.line((failure.cause, "bold"))
    place = f"{'near ' * failure.approximate}{failure.location}" if failure.file else ""
    error = f"{failure.error_type}: {failure.message}".partition("\n")[0]
    printer.facts({"at": place, "error": error, "fix": failure.remedy}, 2)
    sys.stdout.flush()


def _show_lines(printer: Printer, best: Candidate) -> None:
    by_line: dict[str, list[str]] = {}
    for value in best.operators:
        by_line.setdefault(value.location, []).append(value.operator.removeprefix("torch.ops."))
    for location, operators in list(by_line.items())[:_MOST_LINES_SHOWN]:
        file, _, line = location.rpartition(":")
        names = ", ".join(dict.fromkeys(operators))
        printer.line(f"{location or 'With no line of yours'}: {names}", indent=2)
        if location and (text := linecache.getline(file, int(line)).strip()):
            printer.line((text, "dim"), indent=6)
    if len(by_line) > _MOST_LINES_SHOWN:
        printer.line(f"and {len(by_line) - _MOST_LINES_SHOWN} more lines", indent=2)
