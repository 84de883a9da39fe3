"""What Dynamo's hooks remember from one frame to the next."""

import threading
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from trt_otel.runtime.session import session

_MOST_FUNCTIONS = 4096


class ByFunction(dict[int, Any]):
    """A table by the id of a function's code, from which the oldest go."""

    def __setitem__(self, key: int, value: Any) -> None:
        super().__setitem__(key, value)
        if len(self) > _MOST_FUNCTIONS:
            del self[next(iter(self))]


@dataclass(eq=False)
class DynamoMemory:
    # Backends of the user's own that have been seen to call Torch-TensorRT's.
    tensorrt_backends: WeakSet[Any] = field(default_factory=WeakSet)
    # The entries of `torch_executed_ops` that have matched in some graph.
    matched_exclusions: set[str] = field(default_factory=set)
    # What came of each graph break, for the next model that calls the same compiled helper.
    causes_by_line: dict[object, Any] = field(default_factory=dict)
    waiting_sites: list[Any] = field(default_factory=list)
    # Where Dynamo left a function, the models that compiled it, and its last arguments' hashes.
    decisions: ByFunction = field(default_factory=ByFunction)
    models: ByFunction = field(default_factory=ByFunction)
    arguments: ByFunction = field(default_factory=ByFunction)
    # For each function, the model and the modules of each of its builds.
    builds: ByFunction = field(default_factory=ByFunction)
    # By each function that Dynamo has compiled, its records.
    shared_graphs: WeakKeyDictionary[Any, Any] = field(default_factory=WeakKeyDictionary)
    # The compiled models that are told of each `trt_otel.model()` block.
    first_calls: WeakSet[Any] = field(default_factory=WeakSet)
    # The calls that are looking for shared graphs, and the lock for these last three.
    watches: dict[Any, None] = field(default_factory=dict)
    tapping: Any = field(default_factory=threading.RLock)

    def forget_the_parent(self) -> None:
        """A forked child has Dynamo's cache, but not the calls that other threads were in."""
        self.waiting_sites, self.watches, self.tapping = [], {}, threading.RLock()


memory = DynamoMemory()
session.after_fork(memory.forget_the_parent)
