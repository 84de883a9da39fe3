"""Tells a changed answer from rounding, ties and chance. docs/answers.md states the method."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from trt_otel.analysis.graph import values_of
from trt_otel.analysis.hazards.writes import Slot
from trt_otel.control.verify.program import NotComparedError, Program
from trt_otel.control.verify.running import Key, Outcome, Output, Run
from trt_otel.control.verify.shaking import Shaken

TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}
_RESEEDED_RUNS, _SHAKEN_RUNS = 6, 12
_MARGIN = 2  # How many times the noise a difference must be.
_LOOSEST = 0.1  # More noise than this leaves nothing to compare.

RANDOM = "depends on random numbers"
UNSTABLE = "is decided by a tie, a sign, rounding or uninitialized memory"
ALL_NAN = "is NaN throughout"


class Gap(NamedTuple):
    """How far two values are apart."""

    relative: float = 0.0  # The largest difference, as a share of the value's size.
    elements: int = 0  # Those that are beyond the tolerance.
    absolute: float = 0.0


def imposed_type(reference: Program, last: Program, settings: Any, *, on_a_gpu: bool) -> Any:
    """The coarsest type that the compiler may use where the model does not."""
    own = types_in(reference)
    imposed = types_in(last) - own
    named = [*(getattr(settings, "enabled_precisions", None) or ())]
    if getattr(settings, "enable_autocast", False):
        named += filter(None, [settings.autocast_low_precision_type])
    imposed |= {each if isinstance(each, torch.dtype) else each.to(torch.dtype) for each in named}
    if getattr(settings, "truncate_double", False):
        imposed.add(torch.float32)
    if on_a_gpu and torch.float32 in own | imposed:
        imposed.add(torch.float16)  # TF32 has as many bits.
    return coarsest(imposed)


def types_in(program: Program) -> set[Any]:
    steps = (step for each in program.walk() for step in each.steps)
    return {getattr(value, "dtype", None) for step in steps for value in values_of(step.node)}


def coarsest(types: Iterable[Any]) -> Any:
    """One of those that have a tolerance."""
    floats = (t.to_real() for t in types if t and (t.is_floating_point or t.is_complex))
    known = (each if each in TOLERANCES else torch.bfloat16 for each in floats)
    return max(known, key=TOLERANCES.__getitem__, default=torch.float64)


class Judge:
    """Knows the right answer, and learns how much it moves by itself once something differs."""

    def __init__(self, reference: Program, tensors: Mapping[Slot, Any], imposed: Any) -> None:
        self.reference, self.tensors, self._imposed = reference, tensors, imposed
        run = Run(tensors)
        self.expected = run.outcome(reference, "The original graph")
        self.unsure: dict[Key, str] = {}  # What could not be compared, and why.
        self._is_random = run.drew_random_numbers
        self._noise: dict[Key, Gap] = {}
        self._random: set[Key] = set()
        self._trials = self._measure_noise()

    @property
    def loosest_tolerance(self) -> float:
        """That of the coarsest value anywhere in the graph."""
        return TOLERANCES[coarsest([self._imposed, *types_in(self.reference)])]

    def has_nans(self) -> bool:
        return any(v.isnan().any() for v in map(_numbers, self.expected.values()) if v is not None)

    def verdict(self, actual: Outcome) -> dict[Key, Gap]:
        """What differs from the right answer. It also fills `unsure`."""
        keys = [*self.expected, *(k for k in actual if k in self.tensors)]
        found = self.differences(self.expected, actual, dict.fromkeys(keys))
        for key in self.expected.keys() - found.keys():
            gap, numbers = self._gap(self.expected, actual, key), _numbers(self.expected[key])
            if gap.elements and key in self._random:
                self.unsure[key] = RANDOM
            elif gap.elements and gap.relative > _LOOSEST:
                self.unsure[key] = UNSTABLE
            elif numbers is not None and numbers.numel() and numbers.isnan().all():
                self.unsure[key] = ALL_NAN
        return found

    def differences(self, before: Outcome, after: Outcome, keys: Iterable[Key]) -> dict[Key, Gap]:
        """Those that are beyond the tolerance, and beyond the noise too."""
        gaps = {key: self._gap(before, after, key) for key in keys}
        while True:
            gaps = {key: gap for key, gap in gaps.items() if not self._is_noise(key, gap)}
            if not gaps or not next(self._trials, False):
                return gaps

    def _is_noise(self, key: Key, gap: Gap) -> bool:
        noise = self._noise.get(key, Gap())
        is_within = gap.relative <= _MARGIN * noise.relative
        is_within &= gap.elements <= _MARGIN * noise.elements
        return not gap.elements or is_within or key in self._random

    def _measure_noise(self) -> Iterator[bool]:
        """Each step runs the reference once more, in a way that must not matter."""
        for seed in range(1, 1 + _RESEEDED_RUNS * self._is_random):
            self._random |= self._moved(Run(self.tensors, seed=seed)).keys()
            yield True
        for seed in range(_SHAKEN_RUNS):
            run = Shaken(self.tensors, torch.finfo(self._imposed).eps, seed)
            for key, gap in self._moved(run).items():
                relative, elements, _ = self._noise.get(key, Gap())
                self._noise[key] = Gap(max(relative, gap.relative), max(elements, gap.elements))
            yield True

    def _moved(self, run: Run) -> dict[Key, Gap]:
        with contextlib.suppress(NotComparedError):  # Noise may have put an index out of range.
            outcome = run.outcome(self.reference)
            gaps = {key: self._gap(self.expected, outcome, key) for key in self.expected}
            return {key: gap for key, gap in gaps.items() if gap.elements}
        return {}

    def _gap(self, before: Outcome, after: Outcome, key: Key) -> Gap:
        unchanged = None if isinstance(key, Output) else self.tensors.get(key)
        own = getattr(self.expected.get(key, unchanged), "dtype", torch.float32)
        tolerance = TOLERANCES[coarsest([own, self._imposed])]
        return gap(before.get(key, unchanged), after.get(key, unchanged), tolerance)


def gap(expected: Any, actual: Any, tolerance: float) -> Gap:
    """Whole numbers must be equal. NaN equals NaN."""
    first, second = _numbers(expected), _numbers(actual)
    if first is None or second is None:
        return Gap() if first is second and expected == actual else Gap(math.inf, 1, math.inf)
    if first.shape != second.shape:
        return Gap(math.inf, max(1, first.numel()), math.inf)
    apart = (first != second) & ~(first.isnan() & second.isnan())
    if not apart.any():
        return Gap()
    distances = (first[apart].double() - second[apart].double()).abs()
    distances = distances.nan_to_num(math.inf, math.inf)
    if not first.is_floating_point():
        return Gap(math.inf, len(distances), float(distances.max()))
    # A sum that happens to be near zero has the rounding of its terms, so a typical size is added.
    sizes = first[first.isfinite() & (first != 0)].abs()
    typical = float(sizes.median()) if sizes.numel() else 1.0
    shares = (distances / (first[apart].abs() + typical)).nan_to_num(math.inf, math.inf)
    return Gap(float(shares.max()), int((shares > tolerance).sum()), float(distances.max()))


def _numbers(value: Any) -> Any:
    """As a plain tensor on the CPU, with a complex number as a pair. None if it has no numbers."""
    if not isinstance(value, torch.Tensor | int | float):
        return None
    tensor = torch.as_tensor(value, dtype=torch.float64 if type(value) is float else None).cpu()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.double() if tensor.is_floating_point() else tensor.long()
