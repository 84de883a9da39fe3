"""A process's metrics, series by series, so that an export can hold only those that changed."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from trt_otel.export import messages
from trt_otel.export.messages import CUMULATIVE, DELTA, Request
from trt_otel.settings.standard_variables import METRICS

Series = tuple[str, tuple[bytes, ...]]  # A metric's name, and its encoded attributes.


class Totals:
    """The latest cumulative point of each series of one process.

    A point is replaced and never changed: protobuf frees nothing of a message that is reused.
    """

    def __init__(self) -> None:
        self.points: dict[Series, Any] = {}
        self._frame: Any = None  # A request with the resource and the scope, and no metrics.
        self._metrics: dict[str, Any] = {}  # Each metric's name, unit and type, with no points.

    def add(self, request: Request) -> dict[Series, bool]:
        """Adds deltas, and takes any other point as it is. Says of each series if it is news."""
        added: dict[Series, bool] = {}
        for metric in self._note_names(request):
            is_gauge, is_delta = metric.HasField("gauge"), messages.is_delta(metric)
            for point in messages.data_of(metric).data_points:
                series = _series(metric, point)
                before, point = self.points.get(series), _copy(point)
                if before is not None and is_delta:
                    _combine(point, before, +1)
                    point.start_time_unix_nano = before.start_time_unix_nano
                self.points[series] = point
                is_same = is_gauge and before is not None and _value(before) == _value(point)
                added[series] = added.get(series) or not is_same
        return added

    def request(self, chosen: Iterable[Series]) -> Request:
        """The points of `chosen`, with the times and exemplars that they came with."""
        request = _copy(self._frame)
        scope, data = request.resource_metrics[0].scope_metrics[0], {}
        for series in chosen:
            if (name := series[0]) not in data:
                scope.metrics.append(self._metrics[name])
                data[name] = messages.data_of(scope.metrics[-1])
            data[name].data_points.append(self.points[series])
        return request

    def snapshot(self, fresh: Iterable[Series] = ()) -> Request:
        """Every series as of now. Only the `fresh` ones keep their exemplars."""
        fresh, now = set(fresh), time.time_ns()
        now = max((self.points[series].time_unix_nano for series in fresh), default=now)
        for series in self.points.keys() - fresh:
            point = self.points[series] = _copy(self.points[series])
            point.time_unix_nano = now
            point.ClearField("exemplars")
        return self.request(self.points)

    def as_deltas(self, request: Request) -> Request | None:
        """Takes a process's cumulative requests in order, and gives what each one adds."""
        deltas, news = _copy(request), []
        for metric in messages.metrics_of(deltas):
            summed = metric.HasField("sum") or metric.HasField("histogram")
            if summed:
                messages.data_of(metric).aggregation_temporality = DELTA
            for point in messages.points_of(metric):
                before = self.points.get(series := _series(metric, point))
                if summed and before is not None:
                    _combine(point, before, -1)
                    point.start_time_unix_nano = before.time_unix_nano
                if not summed or before is None or _value(point) > 0:
                    news.append(series)
        self.add(request)
        return only(deltas, news) if news else None

    def _note_names(self, request: Any) -> list[Any]:
        metrics = [metric for metric in messages.metrics_of(request) if messages.points_of(metric)]
        if self._frame is None and metrics:
            self._frame = frame = messages.empty(METRICS)
            group = request.resource_metrics[0]
            scopes = messages.groups_of(frame).add(resource=group.resource).scope_metrics
            scopes.add(scope=group.scope_metrics[0].scope)
        for metric in metrics:
            if metric.name not in self._metrics:
                bare = self._metrics[metric.name] = _copy(metric)
                messages.data_of(bare).ClearField("data_points")
                if messages.is_delta(bare):
                    messages.data_of(bare).aggregation_temporality = CUMULATIVE
        return metrics


def may_append(written: int, changed: int, needed: int) -> bool:
    """Whether to append `changed` points to a file of `written`, in which later ones win.

    Once half of the file is out of date, the `needed` series are written afresh instead. So the
    work for each change does not grow with the number of series.
    """
    return written > 0 and written + changed < 2 * needed


def only(request: Request, chosen: Iterable[Series]) -> Request:
    """Takes every other point out of `request`, and returns it."""
    kept = set(chosen)
    for scope in (scope for group in messages.groups_of(request) for scope in group.scope_metrics):
        for position, metric in reversed(list(enumerate(scope.metrics))):
            points = messages.data_of(metric).data_points
            for index in reversed(range(len(points))):
                if _series(metric, points[index]) not in kept:
                    del points[index]
            if not points:
                del scope.metrics[position]
    return request


def merged(requests: Sequence[Request]) -> Request:
    """Takes one process's cumulative requests in order, and gives every series as of the last."""
    totals, last = Totals(), series_in(requests[-1])
    for request in requests:
        totals.add(request)
    return totals.snapshot(last) if len(totals.points) > len(last) else requests[-1]


def series_in(request: Request) -> list[Series]:
    """The series that a request has points of."""
    metrics = messages.metrics_of(request)
    return [_series(metric, point) for metric in metrics for point in messages.points_of(metric)]


def _series(metric: Any, point: Any) -> Series:
    return metric.name, tuple(sorted([pair.SerializeToString() for pair in point.attributes]))


def _copy(message: Any) -> Any:
    """Several times as fast as `copy.deepcopy`."""
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def _value(point: Any) -> float:
    return float(point.count if hasattr(point, "count") else point.as_int or point.as_double)


def _combine(point: Any, other: Any, sign: int) -> None:
    """Adds `other` to `point`, or takes it away."""
    if not hasattr(point, "count"):
        field = point.WhichOneof("value") or "as_int"
        setattr(point, field, getattr(point, field) + sign * getattr(other, field))
        return
    pairs = zip(point.bucket_counts[:], other.bucket_counts[:], strict=False)
    point.bucket_counts[:] = [max(0, own + sign * others) for own, others in pairs]
    point.count = max(0, point.count + sign * other.count)
    point.sum += sign * other.sum
    if sign > 0:
        point.min, point.max = min(point.min, other.min), max(point.max, other.max)
    else:  # The extremes of the difference cannot be known.
        point.ClearField("min")
        point.ClearField("max")
