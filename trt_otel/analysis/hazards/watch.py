"""Follows one graph through lowering, and notes what each step really did to it."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from trt_otel.analysis import privacy
from trt_otel.analysis.graph import GraphFacts
from trt_otel.analysis.hazards import changes, masks, shortcuts, writes
from trt_otel.analysis.hazards.changes import Change
from trt_otel.analysis.hazards.writes import Slot
from trt_otel.records import hazards

Subject: TypeAlias = GraphModule | ExportedProgram

DECOMPOSITION = "decomposition"  # The one step that is no pass.


class Watch:
    """`subject` is the graph as it came in. Only `users_outputs` of its outputs reach the user."""

    def __init__(self, subject: Subject, facts: GraphFacts, users_outputs: slice) -> None:
        self._original, self._facts = subject, facts
        self._changes: list[Change] = []
        self._updates = writes.updates(subject)
        self._names = names_of(subject) if self._updates else {}
        self._dropped_by: dict[Slot, str] = {}
        self._aliased: dict[str, dict[int, Slot]] = {}
        self._users_outputs = users_outputs
        self._returned = shortcuts.returned_copies(self._outputs(subject))
        self._shared_by: dict[int, str] = {}
        self._copies, self._numbers = None, {}
        if isinstance(subject, GraphModule):
            self._copies = shortcuts.Copies(subject, facts.traced_ops)
            self._numbers = {
                node: (name, changes.place_of(facts, node))
                for node, name in shortcuts.numbers(subject).items()
            }

    @property
    def has_questions(self) -> bool:
        """Most graphs have nothing that a step could lose, apart from masks."""
        has_copies = self._returned or (self._copies and self._copies.matter)
        return bool(len(self._dropped_by) < len(self._updates) or self._numbers or has_copies)

    def after(self, step: str, subject: Subject) -> None:
        """`subject` is what the step made of the whole graph."""
        if isinstance(subject, ExportedProgram) and writes.returned_updates(subject):
            # A program that was loaded no longer shows its views, but decomposition finds them.
            self._updates = writes.updates(subject) | self._updates
            self._names = names_of(subject) | self._names
        if len(self._dropped_by) < len(self._updates):
            for slot in self._updates.keys() - writes.updates(subject).keys():
                self._dropped_by.setdefault(slot, step)
        for position in self._shared_outputs(subject):
            self._shared_by.setdefault(position, step)
        for copy in self._copies.missed() if self._copies else ():
            self._changes.append(Change(hazards.COPY_REMOVED, step, copy))
        for node in [node for node in self._numbers if node._erased]:
            name, place = self._numbers.pop(node)
            frozen = Change(hazards.VALUE_FROZEN, step, node, _last_word(name), name, place=place)
            self._changes.append(frozen)

    def masks_after(
        self, step: str, before: dict[Node, masks.Mask], given: GraphModule, made: GraphModule
    ) -> dict[Node, masks.Mask]:
        """Returns the masks as they are now. The graph may be a branch of the whole."""
        now = masks.of(made)
        for node, fate in masks.changes(before, now, given) if now != before else ():
            self._changes.append(Change(hazards.ATTENTION_MASK_CHANGED, step, node, fate))
        return now

    def engine(self, name: str, source: GraphModule, converted: Any) -> None:
        """An engine can update a key-value cache itself. `converted` may be unbuilt, or None."""
        if not self._updates:
            return
        inputs = source.graph.find_nodes(op="placeholder")
        if getattr(converted, "serialized_engine", None):
            bindings = getattr(converted, "input_binding_names", None) or converted.input_names
            written = {name for name, _ in (getattr(converted, "aliased_io", None) or {}).values()}
            by_name = {node.name: node for node in inputs}
            pairs = zip(bindings, inputs, strict=False)  # The caller may have named the bindings.
            caches = {by_name.get(binding, node) for binding, node in pairs if binding in written}
        else:
            caches = set(writes.cache_writes(source, self._facts.settings))
        slots = writes.slots(source)
        self._aliased[name] = {inputs.index(cache): slots[cache] for cache in caches}

    def found_in(self, result: Any) -> list[Change]:
        """Those that are in what the caller got. If the backend gave up, that is its own input."""
        gave_up = result is self._original
        found = [
            c for c in self._changes if not gave_up or (c.node and c.node.graph is result.graph)
        ]
        for position in self._shared_outputs(result) if isinstance(result, GraphModule) else ():
            step, copy = self._shared_by.get(position, "compile_module"), self._returned[position]
            found.append(Change(hazards.COPY_REMOVED, step, copy, changes.RETURNED))
        return [*self._dropped(result), *found] if self._updates else found

    def _outputs(self, subject: Subject) -> list[Any]:
        return writes.outputs_of(subject)[self._users_outputs]

    def _shared_outputs(self, subject: Subject) -> list[int]:
        outputs = self._outputs(subject) if self._returned else []
        return [position for position in self._returned if shortcuts.is_shared(outputs, position)]

    def _dropped(self, result: Any) -> Iterator[Change]:
        if isinstance(result, GraphModule):
            for name, child in result.named_children():
                if "_run_on_acc" in name and isinstance(child, GraphModule):  # A dry run's.
                    self.engine(name, child, None)
            kept = set(writes.updates(result, self._aliased))
        else:  # The whole graph is one engine.
            kept = {slot for slots in self._aliased.values() for slot in slots.values()}
        for slot, node in self._updates.items():
            if slot not in kept:
                step, name = self._dropped_by.get(slot, "compile_module"), self._names[slot]
                yield Change(hazards.STATE_UPDATE_DROPPED, step, node, _last_word(name), name, slot)


def names_of(subject: Subject) -> dict[Slot, str]:
    """What the user calls each input, buffer and parameter."""
    specs = subject.graph_signature.input_specs if isinstance(subject, ExportedProgram) else ()
    paths = {spec.arg.name: f"self.{spec.target}" for spec in specs if spec.target}
    attributes = subject.graph.find_nodes(op="get_attr")
    return {writes.slot_of_attribute(node): f"self.{node.target}" for node in attributes} | {
        slot: paths.get(node.name) or privacy.of_a_source(shortcuts.source_of(node)) or node.name
        for node, slot in writes.slots(subject).items()
    }


def _last_word(name: str) -> str:
    """`cache.layers[3].keys` is one of many that differ only before `keys`."""
    words: list[str] = re.findall(r"(?<![<\w])[A-Za-z_]\w*", name)
    return words[-1] if words and not words[-1].startswith("___stack") else ""
