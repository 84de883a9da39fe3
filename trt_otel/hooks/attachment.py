"""Attaches every hook that fits the installed compiler, and says which do not."""

import threading
from types import ModuleType

import torch_tensorrt

from trt_otel.hooks import releases, source_lines
from trt_otel.hooks.draft import current
from trt_otel.hooks.dynamo import backend, frame, shared_graphs, tracing
from trt_otel.hooks.dynamo.memory import memory
from trt_otel.hooks.hook import Hook, Tap, fit, parameters_of, tapped, wrap
from trt_otel.hooks.torch_tensorrt import (
    builder,
    conversion,
    entry_points,
    fx_splitter,
    partitioners,
    phases,
    resource_partitioner,
    saves,
    support,
)
from trt_otel.runtime import guards, patching

ATTACHED = "attached"
NOT_IN_THIS_RELEASE = "not in this release"

HOOKS = [
    *entry_points.HOOKS,
    *saves.HOOKS,
    *tracing.HOOKS,
    *shared_graphs.HOOKS,
    *backend.HOOKS,
    *phases.HOOKS,
    *support.HOOKS,
    *partitioners.HOOKS,
    *resource_partitioner.HOOKS,
    *fx_splitter.HOOKS,
    *conversion.HOOKS,
    *builder.HOOKS,
]

# For each hook: ATTACHED, NOT_IN_THIS_RELEASE, or why it does not fit.
states: dict[str, str] = {}

_attached: set[Hook | Tap] = set()
_patches = patching.Patches()
_lock = threading.RLock()


def misfits() -> list[str]:
    return [name for name, state in states.items() if state not in (ATTACHED, NOT_IN_THIS_RELEASE)]


def attach() -> None:
    with _lock:
        if not states:
            _attach_all()
        for name in misfits():  # Also when repeated: the meter may be a new one.
            guards.count_error(name)


def detach() -> None:
    global _attached
    with _lock:
        # A wrapper that somebody has wrapped in turn stays, but must never come back to life.
        _attached.clear()
        _attached = set()
        _patches.undo()
        states.clear()
        memory.first_calls.clear()


def _attach_all() -> None:
    states.update({hook.name: _attach(hook) for hook in HOOKS})
    states.update({tap.name: _attach_tap(tap) for tap in source_lines.TAPS})
    _patches.spread()
    fit.unfit = set(misfits())
    fit.blind = any(hook.essential and hook not in _attached for hook in HOOKS)
    if unfit := misfits():
        guards.logger.warning(
            "These hooks do not fit Torch-TensorRT %s: %s. %s",
            torch_tensorrt.__version__,
            "; ".join(f"{name} ({states[name]})" for name in unfit),
            "Compilations will be recorded with the outcome 'unknown'."
            if fit.blind
            else "The telemetry will be incomplete.",
        )


def _attach(hook: Hook) -> str:
    problem = ""
    for target in hook.targets:
        try:
            _replace(hook, "torch_tensorrt" + target if target.startswith(".") else target)
        except Exception as error:  # Importing a module that has changed can raise anything.
            guards.raise_if_from_a_signal_handler(error)
            problem = f"{type(error).__name__}: {error}"
        else:
            return ATTACHED
    return NOT_IN_THIS_RELEASE if hook.optional or releases.installed() < hook.since else problem


def _attach_tap(tap: Tap) -> str:
    try:
        owner, name = patching.resolve(tap.target)
        _patches.replace(owner, name, tapped(getattr(owner, name), tap, _attached))
    except Exception as error:
        guards.raise_if_from_a_signal_handler(error)
        return f"{type(error).__name__}: {error}"
    _attached.add(tap)
    return ATTACHED


def _replace(hook: Hook, target: str) -> None:
    owner, name = patching.resolve(target)
    original = getattr(owner, name)
    if missing := set(hook.needs) - parameters_of(original).keys():
        raise TypeError(f"{name} has no parameter {', '.join(sorted(missing))}")
    wrapper = wrap(original, hook, _attached, _on_fault)
    _patches.replace(owner, name, wrapper, copies=hook.copies and isinstance(owner, ModuleType))
    _attached.add(hook)


def _on_fault(hook: Hook) -> None:
    if hook.name in frame.SITE_HOOKS:
        fit.unfit.add(hook.name)
    if draft := current.get():
        draft.blind |= hook.essential
        draft.answers.miss(hook.name)
