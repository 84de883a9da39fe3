"""The standard `OTEL_*` variables, which never stop a job.

A platform may have set them for other programs. As the specification asks, one that we cannot use
is a warning, and counts as unset.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from trt_otel.settings import environment
from trt_otel.settings.environment import SettingError

Value = TypeVar("Value")

TRACES = "traces"
METRICS = "metrics"
LOGS = "logs"
SIGNALS = (TRACES, METRICS, LOGS)

_PROVIDER = re.compile(r"OTEL_PYTHON_(TRACER|METER|LOGGER)_PROVIDER")


class Problems(list[str]):
    """What is wrong with the variables that have been read, in whole sentences."""

    def tolerate(self, read: Callable[[], Value], default: Value) -> Value:
        """Returns `default` in place of a `SettingError`."""
        try:
            return read()
        except SettingError as error:
            self.append(f"{error}. It is ignored.")
            return default


def logs_are_wanted() -> bool:
    """Log records are off unless the environment names somewhere for them to go."""
    exporter = (environment.text("OTEL_LOGS_EXPORTER") or "none").lower()
    return exporter != "none" or environment.text("OTEL_CONFIG_FILE") is not None


def entry_point(group: str, name: str) -> Any:
    """What an installed package offers under that name, not yet loaded, or None."""
    from importlib.metadata import entry_points

    return next(iter(entry_points(group=group, name=name)), None)


@cache
def names_no_provider(kind: str, value: str | None) -> bool:
    """Whether `OTEL_PYTHON_<kind>_PROVIDER` with that value would make the API raise."""
    return value is not None and not entry_point(f"opentelemetry_{kind.lower()}_provider", value)


def fatal_to_the_sdk() -> dict[str, str]:
    """The variables at which the SDK raises, some as it is imported, and what is wrong."""
    fatal = {}
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        value = environment.text(name)
        try:
            if name.endswith(("_COUNT_LIMIT", "_LENGTH_LIMIT")):
                environment.integer(name, 0)
            elif (match := _PROVIDER.fullmatch(name)) and names_no_provider(match[1], value):
                raise SettingError(f"{name}={value!r} names no provider that is installed")
        except SettingError as error:
            fatal[name] = f"{error}. It is ignored."
    return fatal


@contextmanager
def tidied() -> Iterator[None]:
    """For the SDK, which reads them itself: without quotes, and without those that are fatal."""
    fatal = fatal_to_the_sdk()
    typed = {name: value for name, value in os.environ.items() if name.startswith("OTEL_")}
    wanted = {name: None if name in fatal else environment.text(name) for name in typed}
    changed = {name: value for name, value in wanted.items() if value != typed[name]}
    try:
        for name, value in changed.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        yield
    finally:
        os.environ.update({name: typed[name] for name in changed})
