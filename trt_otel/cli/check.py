"""`trt-otel check`"""

import argparse
import os
import sys
from pathlib import Path

from trt_otel import environment
from trt_otel.cli import exported_program, report
from trt_otel.cli.errors import FINDING, FINE, UsageError
from trt_otel.compare import gate
from trt_otel.nogpu import mode
from trt_otel.records import Compilation
from trt_otel.report import units
from trt_otel.report.console import Printer
from trt_otel.storage import baseline

DEFAULT_BASELINE = Path("trt-otel-baseline.json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (MODEL.pt2 | PATH | -- COMMAND...)"
    add = parser.add_argument
    add("target", nargs="*", help="an exported program, recorded files, or after -- a command")
    add("--baseline", type=Path, metavar="FILE", help=f"default: {DEFAULT_BASELINE}")
    add("--update", action="store_true", help="write what is found into the baseline")
    add("--target-gpu", metavar="CC", help=f"compute capability (default: {mode.DEFAULT_TARGET})")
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
    try:
        optional = arguments.update or arguments.baseline is None
        allowed = {} if optional and not path.exists() else baseline.read(path)
        compilations, returncode = _compilations(arguments)
        if returncode and all(compilation.produced_module for compilation in compilations):
            raise UsageError(f"the command failed with exit code {returncode}")
        verdict = gate.judge(compilations, allowed)
        if arguments.update and not verdict.failures:
            baseline.write(path, allowed | verdict.measured)
    except (baseline.BaselineError, gate.UndecidableError) as error:
        raise UsageError(str(error)) from error
    return _show(verdict, path, updating=arguments.update)


def _compilations(arguments: argparse.Namespace) -> tuple[list[Compilation], int]:
    targets: list[str] = arguments.target
    is_command = "--" in arguments.argv
    if not targets or (len(targets) > 1 and not is_command):
        raise UsageError("give one exported program, one path of recorded files, or -- COMMAND")
    is_program = not is_command and (
        Path(targets[0]).suffix.lower() in (".pt2", ".pt", ".pth", ".ep", ".ts")
    )
    if (arguments.settings or arguments.modules) and not is_program:
        raise UsageError("--set and --import apply only to a .pt2 exported program")
    if arguments.target_gpu:
        mode.parse_capability(arguments.target_gpu, "--target-gpu")
    if is_command:
        return _run(targets, arguments)
    if is_program:
        mode.enable_no_gpu(arguments.target_gpu, build=False if arguments.no_build else None)
        found = exported_program.compile_file(
            Path(targets[0]), arguments.settings, arguments.modules
        )
        return found, 0
    if arguments.target_gpu or arguments.no_build:
        raise UsageError("--target-gpu and --no-build do not apply to recorded files")
    return report.load([targets[0]]).compilations, 0


def _run(command: list[str], arguments: argparse.Namespace) -> tuple[list[Compilation], int]:
    from trt_otel.launch.process import run_recorded

    variables = {"TRT_OTEL_NO_GPU": "1"}
    if arguments.target_gpu:
        variables["TRT_OTEL_TARGET_GPU"] = arguments.target_gpu
    if arguments.no_build:
        variables["TRT_OTEL_NO_GPU_BUILD"] = "0"
    returncode, compilations = run_recorded(command, environment=variables, export=False)
    return compilations, returncode


def _show(verdict: gate.Verdict, path: Path, *, updating: bool) -> int:
    printer = Printer(sys.stdout)
    faults = verdict.failures + ([] if updating else verdict.regressions)
    for finding in faults:
        _print(printer, ("FAIL  ", "bold red"), finding)
    if not updating:
        for finding in verdict.improvements:
            _print(printer, ("better  ", "green"), finding)
        for finding in verdict.notes:
            _print(printer, ("note  ", "dim"), finding)
    if environment.text("GITHUB_ACTIONS") == "true":
        print("".join(f"{line}\n" for fault in faults for line in annotations(fault)), end="")
    models = units.count(len(verdict.measured), "model")
    if verdict.failures:
        printer.line("A model does not compile." + (f" {path} is unchanged." if updating else ""))
    elif updating:
        printer.line(f"Updated {path} for {models}.")
    elif faults:
        printer.line(f"More fallback than {path} allows. If that is intended, rerun with --update.")
    else:
        tighten = " The baseline can be tightened with --update." if verdict.improvements else ""
        printer.line(f"No new fallback in {models}.{tighten}")
    return FINDING if faults else FINE


def _print(printer: Printer, label: tuple[str, str], finding: gate.Finding) -> None:
    printer.line(f"{finding.model}: {finding.message}", label=label)
    facts = {"at": "\n".join(map(_relative, finding.locations)), "fix": finding.remedy}
    printer.facts({name: text for name, text in facts.items() if text}, 6)


def annotations(finding: gate.Finding) -> list[str]:
    """GitHub Actions workflow commands, one for each line at fault."""
    message = _escape(f"{finding.model}: {finding.message}\n{finding.remedy}".strip())
    places = [_relative(location).rpartition(":") for location in finding.locations]
    properties = [
        f"file={_escape(file, ':,')},line={_escape(line, ':,')}," for file, _, line in places
    ]
    return [
        f"::error {each}title=Torch-TensorRT fallback::{message}" for each in properties or [""]
    ]


def _escape(text: str, also: str = "") -> str:
    """Line breaks and other control characters too, so that the text stays in its one command."""
    return "".join(
        "".join(f"%{byte:02X}" for byte in character.encode(errors="replace"))
        if character in "%" + also or not character.isprintable()
        else character
        for character in text
    )


def _relative(location: str) -> str:
    root = environment.text("GITHUB_WORKSPACE") or os.getcwd()
    return location.removeprefix(os.path.join(root, ""))
