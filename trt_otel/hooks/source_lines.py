"""Keeps the lines that torch's tracers lose, beside the graph and never in it.

Export records only the frames named `forward`, which leaves out helpers. Under `torch.compile`
before 2.15, the backend traces Dynamo's graph again and keeps no line at all. Decomposition does
the same to the subgraph that export makes of a `no_grad` or `autocast` block.
"""

import re
import sys
import threading
from collections import OrderedDict
from types import FrameType
from typing import Any

import torch

from trt_otel.analysis.graph import GraphFacts
from trt_otel.hooks.draft import Draft, current
from trt_otel.hooks.hook import Tap, tapped
from trt_otel.runtime import stack
from trt_otel.runtime.patching import Patches

_MOST_STACKS = 50_000
_ASSIGNMENT = re.compile(r"\s*(\w+)(?::.*?)? = ")


class _IsFramework(dict[str, bool]):
    """By file. A look-up is no call, and there are dozens for each node."""

    def __missing__(self, file: str) -> bool:
        self[file] = stack.is_framework(file)
        return self[file]


_is_framework = _IsFramework()
# For the nodes that were exported last, the frames that export left out of their stacks.
whole_stacks: OrderedDict[int, Any] = OrderedDict()


def _note_the_whole_stack(result: None, node: Any, stack_trace: str) -> None:
    """The text is one object through every later copy of the node, so its id is the key."""
    frame: FrameType | None = sys._getframe(2)
    frames: tuple[stack.Location, ...] = ()
    while frame is not None and (name := frame.f_code.co_name) != "dispatch_trace":
        if name in ("run_node", "compile_inner"):  # Another tracer has said where it is from.
            return
        file = frame.f_code.co_filename
        # The tracer calls the model through a lambda that it makes from a string.
        if not _is_framework[file] and (file, name) != ("<string>", "<lambda>"):
            frames = ((file, frame.f_lineno), *frames)
        frame = frame.f_back
    if frame is not None and frames:
        whole_stacks[id(stack_trace)] = (stack_trace, frames)  # Holding it keeps the id its own.
        if len(whole_stacks) > _MOST_STACKS:
            whole_stacks.popitem(last=False)


class _Origins:
    """Notes which node of an earlier graph each new node was traced or copied from.

    That costs something for every node that is made, so it is on only while a compile needs it.
    """

    def __init__(self) -> None:
        self._drafts: set[Draft] = set()
        self._patches = Patches()
        self._lock = threading.Lock()

    def keep_for(self, draft: Draft) -> None:
        """Until the draft ends."""
        with self._lock:
            if not self._drafts:
                tap = Tap("origins", "", self.note)
                create_node = tapped(torch.fx.Graph.create_node, tap, {tap})
                self._patches.replace(torch.fx.Graph, "create_node", create_node)
            self._drafts.add(draft)

    def stop_for(self, draft: Draft) -> None:
        if draft in self._drafts:
            with self._lock:
                self._drafts.remove(draft)
                if not self._drafts:
                    self._patches.undo()

    def note(self, node: Any, *_: object, **__: object) -> None:
        draft = current.get()
        if node.op != "call_function" or draft is None or draft not in self._drafts:
            return
        graph = draft.graph
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and (name := frame.f_code.co_name) != "_pretraced_backend":
            earlier = None
            if name in ("node_copy", "run_node"):
                earlier = frame.f_locals.get("node" if name == "node_copy" else "n")
            elif name == "forward" and frame.f_code.co_filename.startswith("<eval_with_key>"):
                earlier = _node_running_in(frame, graph)
            if isinstance(earlier, torch.fx.Node):
                earlier = graph.origins.get(earlier, earlier)
                if "stack_trace" in earlier.meta:
                    graph.origins[node] = earlier
                    return
            frame = frame.f_back


def _node_running_in(frame: FrameType, graph: GraphFacts) -> Any:
    """A graph's generated code has one assignment for each node, to the node's name."""
    key = frame.f_code.co_filename  # Each graph has its own, where two may have equal code.
    if key not in graph.nodes_by_line:
        module = frame.f_locals["self"]
        nodes = {node.name: node for node in module.graph.nodes}
        lines = enumerate(map(_ASSIGNMENT.match, module.code.split("\n")), 1)
        graph.nodes_by_line[key] = {n: nodes.get(m[1]) for n, m in lines if m}
    return graph.nodes_by_line[key].get(frame.f_lineno)


origins = _Origins()

TAPS = [Tap("whole_stacks", "torch.fx.node:Node.stack_trace", _note_the_whole_stack)]
