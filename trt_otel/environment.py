"""Reads environment variables the way people type them."""

import os

_TRUE = ("true", "1", "yes", "on")
_FALSE = ("false", "0", "no", "off")


class SettingError(ValueError):
    """A setting is malformed. The message names it and its valid forms."""


def text(name: str) -> str | None:
    """The value without surrounding spaces. An empty variable counts as unset."""
    return os.environ.get(name, "").strip() or None


def data_folder(chosen: str | os.PathLike[str] | None = None) -> str:
    """Where files are written, and where the commands look for them."""
    return os.path.expanduser(chosen or text("TRT_OTEL_DIR") or "trt-otel-data")


def flag(name: str) -> bool | None:
    value = text(name)
    if value is None:
        return None
    if value.lower() not in _TRUE + _FALSE:
        raise SettingError(
            f"{name}={value!r} is not valid: use {'/'.join(_TRUE)} or {'/'.join(_FALSE)}"
        )
    return value.lower() in _TRUE


def integer(name: str, default: int, minimum: int = 0) -> int:
    value = text(name)
    if value is None:
        return default
    try:
        number = int(value)
    except ValueError:
        number = None
    if number is None or number < minimum:
        raise SettingError(f"{name}={value!r} is not valid: use a whole number from {minimum} up")
    return number
