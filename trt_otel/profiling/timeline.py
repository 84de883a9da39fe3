"""Turns nested events into what each thread ran, in order: engines, operators and the rest."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

import msgspec

from trt_otel.profiling import frames, multiply_adds
from trt_otel.profiling.trace import FRAME, OPERATOR, GpuEvent, HostEvent, Trace

# The kinds of run.
ENGINE = "engine"
PYTORCH = "pytorch"
CUDA_GRAPH = "cuda_graph"
STRAY = "stray"  # Launches outside every operator.

# With no step marks, a thread that is silent for so long is taken to be between requests.
_LONGEST_GAP_US = 2000.0

_ENGINE_OPERATOR = "tensorrt::execute_engine"
_OPERATOR_NAME = re.compile(r"\w+::[\w.]+")
_GRAPH_LAUNCH = "GraphLaunch"
_INDUCTOR_KERNEL = "triton_"
# The Python runtime allocates an engine's outputs outside every operator.
_ALLOCATIONS = ("aten::empty", "aten::record_stream")
_TENSORRT_KERNEL = re.compile(r"__myl|(?<![a-z])trt|nvinfer|genericReformat|generatedNative")


class Run(msgspec.Struct, gc=False, eq=False):
    """One outermost piece of work, with all that it launched. Times are in microseconds."""

    kind: str
    name: str
    start: float
    end: float
    stack: frames.Stack
    gpu_events: list[GpuEvent] = []
    first_launch: float | None = None
    last_launch: float | None = None
    waited: float = 0.0  # For the GPU, inside it.
    waited_before: float = 0.0  # For the GPU, since the run before it.
    multiply_adds: int = 0
    has_uncounted_work: bool = False
    replays_graph: bool = False  # It is a CUDA graph, or an engine or operator that launched one.

    @property
    def gpu_time(self) -> float:
        return sum(event.end - event.start for event in self.gpu_events)


@dataclass
class Timeline:
    """The runs of the calls that count."""

    # Each is what one thread ran in one step, or without step marks between two pauses.
    sequences: list[list[Run]] = field(default_factory=list)
    calls: int = 1
    has_steps: bool = False
    has_stacks: bool = False
    has_operators: bool = False
    unfollowed_engines: bool = False  # They ran on a thread whose operators were not recorded.
    inferred_engines: bool = False  # They were told by their kernels, and not by a name.
    steps_without_gpu_events: int = 0
    unlaunched: list[GpuEvent] = field(default_factory=list)  # Their launch is not in the trace.
    uncounted: set[str] = field(default_factory=set)  # Their multiply-adds have no formula.
    gpu_names: dict[object, str] = field(default_factory=dict)
    malformed: int = 0

    def runs(self, kind: str | None = None) -> Iterator[Run]:
        return (run for runs in self.sequences for run in runs if kind in (None, run.kind))

    def entered_compiled_code(self) -> bool:
        """Only a trace with stacks can show that it did not."""
        return not self.has_stacks or any(
            run.kind in (ENGINE, CUDA_GRAPH) or frames.is_compiled(run.stack) for run in self.runs()
        )

    def gpu_events(self) -> list[GpuEvent]:
        return [event for run in self.runs() for event in run.gpu_events] + self.unlaunched


def of(trace: Trace) -> Timeline:
    """Uses the trace up: its events are dropped as they are placed."""
    timeline = Timeline(
        has_stacks=trace.has_stacks, gpu_names=trace.gpu_names, malformed=trace.malformed
    )
    threads = []
    while trace.threads:
        thread = _Thread(trace, timeline)
        thread.follow(trace.threads.popitem()[1])
        timeline.has_operators |= thread.has_operators
        if thread.has_operators:
            timeline.inferred_engines |= _infer_engines(thread.runs)
        else:
            timeline.unfollowed_engines |= any(run.kind == ENGINE for run in thread.runs)
        threads.append(thread.runs)
    _split_by_step(threads, sorted(trace.steps), timeline)
    if not timeline.has_steps:
        timeline.sequences = [part for runs in threads for part in _split_at_pauses(runs)]
    placed = timeline.gpu_events()
    # What ran before the first launch was queued before the profiler started.
    first = min((event.start for event in placed), default=float("-inf"))
    timeline.unlaunched = [e for left in trace.gpu_events.values() for e in left if e.start > first]
    return timeline


class _Thread:
    """Walks one thread's events. The outermost operator round a launch owns it."""

    def __init__(self, trace: Trace, timeline: Timeline) -> None:
        self.runs: list[Run] = []
        self.has_operators = False
        self._gpu_events = trace.gpu_events
        self._work = multiply_adds.Counter()
        self._uncounted = timeline.uncounted
        self._stacks: list[tuple[float, frames.Stack]] = [(float("inf"), ())]  # Each with its end.
        self._owner: Run | None = None
        self._stray: Run | None = None
        self._waited = 0.0

    def follow(self, events: list[HostEvent]) -> None:
        events.sort(key=lambda event: (event.start, -event.end, event.kind), reverse=True)
        while events:
            event = events.pop()
            while self._stacks[-1][0] <= event.start:
                self._stacks.pop()
            if self._owner and self._owner.end <= event.start:
                self._owner = None
            if event.kind == FRAME:
                self._frame(event)
            elif event.kind == OPERATOR:
                self._operator(event)
            else:
                self._cuda_call(event)
        self._work.finish()
        for event in self._work.uncounted:
            self._uncounted.add(event.name)
            owner = bisect_right(self.runs, event.start, key=lambda run: run.start) - 1
            self.runs[owner].has_uncounted_work = True

    def _frame(self, event: HostEvent) -> None:
        if event.detail.kind == frames.ENGINE:
            self._engine(event)
        elif self._owner is None:
            self._stacks.append((event.end, (*self._stacks[-1][1], event.detail)))

    def _operator(self, event: HostEvent) -> None:
        self.has_operators = True
        if event.name.startswith(_ENGINE_OPERATOR):
            self._engine(event)
        elif self._owner is None and _is_operator(event.name):
            self._stray = None
            if not event.name.startswith(_ALLOCATIONS):
                self._owner = self._begin(PYTORCH, event)
        if self._owner and event.detail is not None:
            self._owner.multiply_adds += self._work.count(event)

    def _engine(self, event: HostEvent) -> None:
        if self._owner and self._owner.kind == ENGINE:
            return
        if self._owner:  # A custom operator that wraps the engine.
            self._owner.end = event.start
        self._owner = self._begin(ENGINE, event)

    def _cuda_call(self, event: HostEvent) -> None:
        launched = self._gpu_events.pop(event.detail, ()) if event.detail is not None else ()
        run = self._owner
        if launched:
            run = run or self._outside_operators(event)
            run.gpu_events += launched
            run.replays_graph |= _GRAPH_LAUNCH in event.name
            run.first_launch = event.start if run.first_launch is None else run.first_launch
            run.last_launch = event.end
        # A copy to the host returns only when the GPU has caught up.
        if "Synchronize" in event.name or (launched and "DtoH" in launched[0].name):
            if run:
                run.waited += event.end - event.start
            else:
                self._waited += event.end - event.start
                self._stray = None

    def _outside_operators(self, event: HostEvent) -> Run:
        if _GRAPH_LAUNCH in event.name:
            return self._begin(CUDA_GRAPH, event)
        if self._stray is None or event.start - self._stray.end > _LONGEST_GAP_US:
            self._stray = self._begin(STRAY, event)
        self._stray.end = event.end
        return self._stray

    def _begin(self, kind: str, event: HostEvent) -> Run:
        run = Run(kind, event.name, event.start, event.end, self._stacks[-1][1])
        run.waited_before, self._waited, self._stray = self._waited, 0.0, None
        self.runs.append(run)
        return run


@lru_cache(maxsize=4096)
def _is_operator(name: str) -> bool:
    """Others, such as "CompiledFunction" and "TorchDynamo Cache Lookup", only wrap operators."""
    return bool(_OPERATOR_NAME.fullmatch(name)) or name.startswith(_INDUCTOR_KERNEL)


def _infer_engines(runs: list[Run]) -> bool:
    """With the Python runtime an engine's launches have no operator, but a stream to themselves."""
    strays = [run for run in runs if run.kind == STRAY]
    names = {event.name for run in strays for event in run.gpu_events}
    if not (tensorrt := set(filter(_TENSORRT_KERNEL.search, names))):
        return False
    pytorch = {event.stream for run in runs if run.kind == PYTORCH for event in run.gpu_events}
    for run in strays:
        if any(e.name in tensorrt or (pytorch and e.stream not in pytorch) for e in run.gpu_events):
            run.kind = ENGINE
    return True


def _split_by_step(
    threads: list[list[Run]], steps: list[tuple[float, float]], timeline: Timeline
) -> None:
    starts = [start for start, _ in steps]

    def step_of(run: Run) -> int | None:
        index = bisect_right(starts, run.start) - 1
        return index if index >= 0 and run.start <= steps[index][1] else None

    parts = [(i, list(part)) for runs in threads for i, part in groupby(runs, step_of)]
    # A `step()` after the last call leaves a step with nothing in it.
    busy = {index for index, _ in parts if index is not None}
    # When the profiler's buffer is full it goes on with the host's events alone.
    on_gpu = {i for i, runs in parts if i is not None and any(run.gpu_events for run in runs)}
    counted = on_gpu or busy
    timeline.has_steps = bool(counted)
    timeline.calls = len(counted) or 1
    timeline.steps_without_gpu_events = len(busy - counted)
    timeline.sequences = [runs for index, runs in parts if index in counted]


def _split_at_pauses(runs: list[Run]) -> Iterator[list[Run]]:
    part: list[Run] = []
    for run in runs:
        if part and (run.waited_before or run.start - part[-1].end > _LONGEST_GAP_US):
            yield part
            part = []
        part.append(run)
    if part:
        yield part
