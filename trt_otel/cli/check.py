"""`trt-otel check`"""

import argparse
import os
import sys
from contextlib import suppress
from itertools import chain
from pathlib import Path

from trt_otel.cli import exported_program, recordings
from trt_otel.cli.errors import FINDING, FINE, UsageError
from trt_otel.compare import commands, gate, measuring, work
from trt_otel.compare.comparison import Difference, Verdict
from trt_otel.nogpu import mode
from trt_otel.records import hazards
from trt_otel.records.model import ModelRun
from trt_otel.report import changes, console, units
from trt_otel.report.console import Printer
from trt_otel.settings import environment, variables
from trt_otel.storage import baseline
from trt_otel.storage.recording import Recording

DEFAULT_BASELINE = Path("trt-otel-baseline.json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (MODEL.pt2 | PATH | -- COMMAND...)"
    add = parser.add_argument
    add("target", nargs="*", help="an exported program, recorded files, or after -- a command")
    add("--baseline", type=Path, metavar="FILE", help=f"default: {DEFAULT_BASELINE}")
    add("--update", action="store_true", help="write what is found into the baseline")
    add(
        "--accept",
        action="append",
        default=[],
        metavar="CAUSE",
        help="with --update, allow the hazards of this cause; repeat for more",
    )
    add("--no-verify", action="store_true", help="do not run the graphs to compare their answers")
    add(
        "--require-all",
        action="store_true",
        help="expect the models of other commands too; with --update, drop their entries",
    )
    add("--gpu", action="store_true", help="use this machine's GPU, which is otherwise hidden")
    add(
        "--target-gpu",
        metavar="CC",
        help=f"compute capability (default: {variables.DEFAULT_TARGET})",
    )
    add("--no-build", action="store_true", help="stop before TensorRT-RTX builds each engine")
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        dest="settings",
        help="a compile setting for MODEL.pt2; repeat for more",
    )
    add(
        "--import",
        action="append",
        default=[],
        metavar="MODULE",
        dest="modules",
        help="a module that registers MODEL.pt2's custom operators or converters",
    )


def main(arguments: argparse.Namespace) -> int:
    path = arguments.baseline or DEFAULT_BASELINE
    accept = _causes(arguments)
    try:
        optional = arguments.update or arguments.baseline is None
        allowed = baseline.Baseline() if optional and not path.exists() else baseline.read(path)
        command, result = _judge(arguments, path, allowed, accept)
        if arguments.update and not result.failures:
            _update(path, command, result, only=arguments.require_all)
    except (baseline.BaselineError, measuring.UndecidableError) as error:
        raise UsageError(units.printable(str(error))) from error
    if result.regressions and allowed.caveat:
        result.notes.append(Difference(str(path), allowed.caveat))
    return _show(result, path, updating=arguments.update)


def _causes(arguments: argparse.Namespace) -> set[str]:
    words = ",".join(arguments.accept).lower().replace("-", "_").replace(",", " ").split()
    if arguments.accept and not arguments.update:
        raise UsageError("--accept needs --update, which writes the hazard into the baseline")
    if arguments.accept and (not words or not hazards.CAUSES.keys() >= set(words)):
        given = ", ".join(arguments.accept)
        raise UsageError(f"--accept {given!r} is not valid: use one of {', '.join(hazards.CAUSES)}")
    return set(words)


def _judge(
    arguments: argparse.Namespace, path: Path, allowed: baseline.Baseline, accept: set[str]
) -> tuple[str, Verdict]:
    """The verdict, with the name that the baseline has for what was checked."""
    words, recording = _record(arguments)
    if arguments.gpu and any(graph.no_gpu for graph in recording.compilations):
        raise UsageError("--gpu was given, but the models were compiled in no-GPU mode")
    if words:
        command, runs = commands.name_of(words, path), recording.runs
        had_models = command in commands.models_by_command(allowed)
        models = measuring.models(recording.events, may_be_none=had_models)
    else:
        models = measuring.models(recording.events)
        command = commands.name_of_recording([run.model_name for run in models])
        runs = list(chain.from_iterable(recording.latest_jobs))
    latest = []
    with suppress(measuring.UndecidableError):  # There are none, or only dry runs.
        latest = measuring.models(work.side_by_side(runs))
    return command, gate.judge(
        models, allowed, command, require_all=arguments.require_all, latest=latest, accept=accept
    )


def _update(path: Path, command: str, result: Verdict, *, only: bool) -> None:
    with baseline.locked(path):  # Another command may have updated it while this one ran.
        old = baseline.read(path) if path.exists() else baseline.Baseline()
        new = commands.updated(baseline.Baseline() if only else old, command, result.measured)
        baseline.write(path, new)
    for name in sorted(old.models.keys() - new.keys()):
        Printer(sys.stdout).line(f"Dropped {name}, which was not compiled.")


def _record(arguments: argparse.Namespace) -> tuple[list[str], Recording]:
    """The words that asked for the compiles, unless they were recorded earlier, and the records."""
    targets: list[str] = arguments.target
    is_command = "--" in arguments.argv
    if not targets or (len(targets) > 1 and not is_command):
        raise UsageError("give one exported program, one path of recorded files, or -- COMMAND")
    is_program = not is_command and (
        Path(targets[0]).suffix.lower() in (".pt2", ".pt", ".pth", ".ep", ".ts")
    )
    if (arguments.settings or arguments.modules) and not is_program:
        raise UsageError("--set and --import apply only to a .pt2 exported program")
    if arguments.gpu and (arguments.target_gpu or arguments.no_build):
        raise UsageError("--target-gpu and --no-build are for no-GPU mode, which --gpu turns off")
    if arguments.target_gpu:
        variables.capability("--target-gpu", arguments.target_gpu)
    if is_command:
        return targets, _run(targets, arguments)
    if is_program:
        if not arguments.gpu:
            mode.enable_no_gpu(arguments.target_gpu, build=False if arguments.no_build else None)
        os.environ.update(_variables(arguments))
        variables.check()
        graphs = exported_program.compile_file(
            Path(targets[0]), arguments.settings, arguments.modules, on_gpu=arguments.gpu
        )
        return [*targets, *sorted(arguments.settings)], Recording(ModelRun.by_model(graphs))
    if arguments.target_gpu or arguments.no_build:
        raise UsageError("--target-gpu and --no-build do not apply to recorded files")
    recording = recordings.load(targets)
    recordings.require_whole(recording)
    return [], recording


def _variables(arguments: argparse.Namespace) -> dict[str, str]:
    return {
        variables.NO_GPU: "0" if arguments.gpu else "1",
        variables.VERIFY: "0" if arguments.no_verify else "1",
    }


def _run(command: list[str], arguments: argparse.Namespace) -> Recording:
    from trt_otel.launch.process import record

    overrides = _variables(arguments)
    if arguments.target_gpu:
        overrides[variables.TARGET_GPU] = arguments.target_gpu
    if arguments.no_build:
        overrides[variables.NO_GPU_BUILD] = "0"
    returncode, recording = record(command, environment=overrides, export=False)
    recordings.require_whole(recording)
    if returncode and all(graph.produced_module for graph in recording.compilations):
        guesses = (guess for run in recording.runs for guess in run.guesses)
        lines = [f"the command failed with exit code {returncode}", *dict.fromkeys(guesses)]
        raise UsageError("\n".join(map(units.printable, lines)))
    return recording


def _show(result: Verdict, path: Path, *, updating: bool) -> int:
    faults = result.hazards + result.failures + ([] if updating else result.regressions)
    console.write(changes.of_check(result, path, updating=updating), sys.stdout)
    if environment.text("GITHUB_ACTIONS") == "true":
        sys.stdout.writelines(f"{line}\n" for each in faults for line in changes.annotations(each))
        sys.stdout.writelines(f"{changes.warning(w)}\n" for w in result.narrowed + result.guesses)
    return FINDING if faults else FINE
