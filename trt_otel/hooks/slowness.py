"""Gathers what explains a slow compile while it runs, and makes its slow causes at the end."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from torch_tensorrt.dynamo import _settings

from trt_otel.analysis.graph import qualified_name, shape_range
from trt_otel.analysis.slow import cache, folding, recompiles
from trt_otel.analysis.slow.unrolling import Loop
from trt_otel.hooks import circumstances
from trt_otel.records import CacheKey, Compilation, SlowCause
from trt_otel.runtime.session import session

_DIGEST_LENGTH = 16


class Slowness:
    def __init__(self) -> None:
        self.loops: list[Loop] = []
        self.constants: list[folding.Constant] = []
        self.builds = 1  # Of the same function for the same module, under `torch.compile`.

    def causes(self, graph: Compilation) -> tuple[SlowCause, ...]:
        found = [recompiles.of(graph, self.builds), cache.of_one_that_is_off(graph)]
        if any(engine.cache_result == "miss" for engine in graph.engines):
            found.append(cache.within_a_process(graph, session.compilations_of(graph.model_name)))
        found += (loop.as_cause(graph.seconds) for loop in self.loops)
        if self.constants:
            passes = (step for phase in graph.phases for step in phase.children)
            seconds = sum(step.seconds for step in passes if step.step == "constant_fold")
            found += folding.as_causes(self.constants, seconds)
        return tuple(filter(None, found))


def cache_key(whole: str, module: Any, inputs: Sequence[Any], settings: Any) -> CacheKey:
    """`whole` is the cache's own key: three hashes in a row, unless the user's class makes it."""
    third, rest = divmod(len(whole), 3)
    parts = (
        [whole] if rest or third < 40 else [whole[n * third :][:_DIGEST_LENGTH] for n in range(3)]
    )
    targets = Counter(node.target for node in module.graph.nodes if node.op == "call_function")
    changed = circumstances.changed_settings(settings)
    in_the_key = sorted(changed.keys() & _settings._SETTINGS_TO_BE_ENGINE_INVARIANT)
    return CacheKey(
        digests=tuple(parts),
        operators=tuple(
            (qualified_name(target).removeprefix("torch.ops."), count)
            for target, count in targets.items()
        ),
        inputs=tuple(map(_described, inputs)),
        settings=tuple(f"{name}={changed[name]}" for name in in_the_key),
    )


def _described(given: Any) -> str:
    best = f" best at {list(given.shape['opt_shape'])}" if isinstance(given.shape, dict) else ""
    return f"{given.dtype.name} {shape_range(given)}{best}"
