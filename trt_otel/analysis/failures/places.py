"""Finds the user's line and module behind a failure."""

import re
from collections.abc import Iterator
from types import FrameType

import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from trt_otel.analysis import source
from trt_otel.analysis.failures.nodes import Suspect
from trt_otel.analysis.failures.wreck import Stack, Wreck
from trt_otel.analysis.graph import Op
from trt_otel.analysis.source import Place
from trt_otel.runtime.stack import users_frame

_LIBRARIES = ("sympy", "mpmath", "numpy", "functorch", "typing_extensions")


def find(wreck: Wreck, suspects: list[Suspect]) -> Place | None:
    """From the node at fault, or else from the model's frames."""
    from_nodes = [_of_node(wreck, suspect) for suspect in suspects]
    from_frames = [*_in_dynamo(wreck), *(_of_stack(wreck, stack) for stack in wreck.stacks)]
    tracing = wreck.site.phase in ("export", "dynamo")
    in_order = from_frames + from_nodes if tracing else from_nodes + from_frames
    return next(filter(None, [*_of_shape_guards(wreck), *in_order]), None)


def in_the_graph(wreck: Wreck, node: torch.fx.Node) -> torch.fx.Node:
    """An engine's subgraph has copies, and each input is named for the node that makes it."""
    namesakes = (op for op in wreck.graph.ops or () if op.node.name == node.name)
    return next(
        (op.node for op in namesakes if node.op == "placeholder" or op.target == node.target), node
    )


def _of_node(wreck: Wreck, suspect: Suspect) -> Place | None:
    node = in_the_graph(wreck, suspect.node)
    if node.target is torch.ops.aten.copy_.default and isinstance(node.args[1], torch.fx.Node):
        node = node.args[1]  # Export writes a buffer back at the end, far from the update.
    place = source.place_of(wreck.graph, node)
    if not place.file or (place.approximate and (place.file, place.line) == wreck.graph.location):
        return None
    return place._replace(
        approximate=place.approximate or not suspect.certain,
        module_path=_module_of_node(wreck, node),
    )


def _module_of_node(wreck: Wreck, node: torch.fx.Node) -> str:
    paths = [path for path, _ in wreck.module_stacks.get(node.name, {}).values()]
    return (
        source.clean_module_path("".join(paths[-1:]))
        or source.place_of(wreck.graph, node).module_path
    )


def of_operators(wreck: Wreck, pattern: str) -> Place | None:
    """The first operator of this kind. It is certain only if one line has them all."""
    fitting: list[Op] = [op for op in wreck.ops if re.search(pattern, op.operator)]
    places = list(filter(None, (_of_node(wreck, Suspect(op.node)) for op in fitting)))
    if not places:
        return None
    several = len({(place.file, place.line) for place in places}) > 1
    return places[0]._replace(approximate=places[0].approximate or several)


def _of_stack(wreck: Wreck, stack: Stack) -> Place | None:
    """Non-strict export runs the model itself, so its frames are in the traceback."""
    location = users_frame(
        [(frame.f_code.co_filename, line) for frame, line in stack if not _is_torchs_own(frame)]
    )
    if location is None:
        return None
    return Place(*location, False, _innermost_module(wreck, stack))


def _is_torchs_own(frame: FrameType) -> bool:
    """A wrapper that the tracer generates, or a library that the compiler calls."""
    generated = (frame.f_code.co_filename, frame.f_code.co_name) == ("<string>", "<lambda>")
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return generated or package in _LIBRARIES or package.startswith("tensorrt")


def module_of(wreck: Wreck, suspects: list[Suspect]) -> str:
    """For a model with no line of the user's in it, such as an `nn.Sequential`."""
    paths = [_innermost_module(wreck, stack) for stack in wreck.stacks]
    paths += [_module_of_node(wreck, suspect.node) for suspect in suspects[:1]]
    return next(filter(None, paths), "") or _dynamos_module(wreck)


def _innermost_module(wreck: Wreck, stack: Stack) -> str:
    roots = wreck.variables("mod", torch.nn.Module)[-1:]  # What `torch.export.export` was given.
    paths = {id(module): path for root in roots for path, module in root.named_modules()}
    owners = (id(frame.f_locals.get("self")) for frame, _ in reversed(stack))
    return next((paths[owner] for owner in owners if owner in paths), "")


def _in_dynamo(wreck: Wreck) -> Iterator[Place]:
    """Dynamo interprets the model, and notes on its errors how far it had got."""
    for error in wreck.errors:
        frames = [
            (frame.filename, frame.lineno) for frame in getattr(error, "real_stack", ()) or ()
        ]
        if location := users_frame(frames):
            yield Place(*location, False, _dynamos_module(wreck))


def _dynamos_module(wreck: Wreck) -> str:
    translator = torch._dynamo.symbolic_convert.InstructionTranslatorBase
    for innermost in wreck.variables("self", translator)[:1]:
        for path, _ in reversed(innermost.nn_module_stack.values()):
            return source.clean_module_path(path)
    return ""


def _of_shape_guards(wreck: Wreck) -> Iterator[Place | None]:
    """Export reports a dynamic size that was pinned only at its end, long after the line."""
    if "Constraints violated" not in str(wreck.errors[0]):
        return
    stacks = {id(note): stack for note, stack in wreck.guard_stacks}
    for shapes in wreck.variables("self", ShapeEnv)[:1]:
        pinned = [
            note
            for symbol, note in shapes.replacements_slocs.items()
            if str(symbol).startswith("s") and shapes.replacements[symbol].is_Integer
        ]
        ranges = shapes.var_to_range_sloc.values()
        narrowed = [end for ends in ranges for end in (ends.upper, ends.lower)]
        for note in pinned + narrowed:
            yield _of_stack(wreck, stacks.get(id(note), ()))
        for guard in shapes.guards:
            if place := _of_stack(wreck, stacks.get(id(guard.sloc), ())):
                yield place._replace(approximate=True)
