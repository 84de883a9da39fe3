"""Compiles a `.pt2` exported program, for `trt-otel check`."""

import ast
import contextlib
import difflib
import importlib
import inspect
import logging
import os
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import trt_otel
from trt_otel.cli import compiler
from trt_otel.cli.errors import UsageError
from trt_otel.records import Compilation

_NAMES = ("torch_executed_ops", "torch_executed_modules")
_WORDS = {
    "true": True,
    "yes": True,
    "on": True,
    "false": False,
    "no": False,
    "off": False,
    "none": None,
}
_NOT_SETTINGS = ("exported_program", "inputs", "arg_inputs", "kwarg_inputs", "kwargs", "dryrun")


def compile_file(
    path: Path, settings: Sequence[str], modules: Sequence[str], *, on_gpu: bool
) -> list[Compilation]:
    _require_archive(path)
    values = dict(map(_setting, settings))
    compiler.require()
    if on_gpu and not compiler.has_gpu():
        raise UsageError("--gpu was given, but torch finds no GPU on this machine")
    torch_tensorrt = compiler.load()
    _check_settings(values, torch_tensorrt.dynamo.compile)
    for module in modules:
        _import(module)
    program = _load(path)
    if on_gpu:
        from torch.export.passes import move_to_device_pass

        program = move_to_device_pass(program, "cuda")
    arguments, keywords = program.example_inputs
    compilations: list[Compilation] = []
    trt_otel.instrument()
    # A compile that raises has been recorded, and is a finding.
    with trt_otel.on_compilation(compilations.append), contextlib.suppress(Exception):
        torch_tensorrt.dynamo.compile(
            program, arg_inputs=list(arguments), kwarg_inputs=keywords, **values
        )
    return compilations


def _require_archive(path: Path) -> None:
    if not path.is_file():
        raise UsageError(f"{path} does not exist")
    with path.open("rb") as file:
        if file.read(24) == b"version https://git-lfs.":
            raise UsageError(f"{path} is a Git LFS pointer, not the exported program itself")
    if not zipfile.is_zipfile(path):
        raise UsageError(f"{path} is no exported program: `torch.export.save` writes a zip archive")
    with zipfile.ZipFile(path) as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    if not names & {"archive_format", "serialized_exported_program.json"}:
        writer = "torch.save or TorchScript" if "data.pkl" in names else "something else"
        raise UsageError(f"{path} is no exported program: {writer} wrote it, not torch.export.save")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise UsageError(f"--set {text!r} is not valid: use NAME=VALUE, such as min_block_size=1")
    name = name.lower().replace("-", "_")
    try:
        parsed = _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
    except (ValueError, SyntaxError):
        parsed = value
    if name in _NAMES and isinstance(parsed, str):
        parsed = {entry.strip() for entry in parsed.split(",") if entry.strip()}
    return name, parsed


def _check_settings(values: dict[str, Any], function: Any) -> None:
    """The compiler ignores a name that it does not know, so a typo would change the answer."""
    parameters = inspect.signature(function).parameters
    known = [name for name in parameters if name not in _NOT_SETTINGS]
    for name, value in values.items():
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise UsageError(f"--set {name} is no compile setting that check can use{hint}")
        default = parameters[name].default
        if isinstance(default, int) and not isinstance(value, int):
            form = "true or false" if isinstance(default, bool) else "a whole number"
            raise UsageError(f"--set {name}={value} is not valid: use {form}")


def _import(module: str) -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        importlib.import_module(module)
    except Exception as error:
        raise UsageError(f"--import {module} failed: {type(error).__name__}: {error}") from error


class _Swallowed(logging.Filter):
    """`torch.export.load` logs the real cause, and raises something vague."""

    error: BaseException | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info:
            self.error = self.error or record.exc_info[1]
        return not record.exc_info


def _load(path: Path) -> Any:
    import torch

    swallowed = _Swallowed()
    logging.getLogger("torch.export").addFilter(swallowed)
    try:
        with path.open("rb") as file:
            program = torch.export.load(file)
    except Exception as error:
        cause = swallowed.error or error
        while cause.__cause__:
            cause = cause.__cause__
        raise UsageError(
            f"{path} cannot be loaded: {type(cause).__name__}: {str(cause)[:400]}\n"
            "If it has custom operators, --import must register them."
        ) from error
    finally:
        logging.getLogger("torch.export").removeFilter(swallowed)
    if program.example_inputs is None:
        raise UsageError(f"{path} was saved without its example inputs, which the compiler needs")
    return program
