"""Reads environment variables the way people type them."""

import math
import os

_TRUE = ("true", "1", "yes", "on")
_FALSE = ("false", "0", "no", "off")


class SettingError(ValueError):
    """A setting is malformed. The message names it and its valid forms."""


def text(name: str) -> str | None:
    """The value without surrounding spaces or quotes. An empty variable counts as unset."""
    value = os.environ.get(name, "").strip()
    # Docker's `--env-file` keeps the quotes that a shell would remove.
    if value[:1] in ("'", '"') and value.find(value[0], 1) == len(value) - 1:
        value = value[1:-1].strip()
    return value or None


def flag(name: str) -> bool | None:
    """None if the switch is unset."""
    value = text(name)
    if value is None:
        return None
    if value.lower() not in _TRUE + _FALSE:
        raise SettingError(
            f"{name}={value!r} is not valid: use {'/'.join(_TRUE)} or {'/'.join(_FALSE)}"
        )
    return value.lower() in _TRUE


def integer(name: str, default: int, minimum: int = 0) -> int:
    """`default` if the variable is unset."""
    value = text(name)
    if value is None:
        return default
    try:
        parsed = int(value)
    except ValueError:
        parsed = None
    if parsed is None or parsed < minimum:
        raise SettingError(f"{name}={value!r} is not valid: use a whole number from {minimum} up")
    return parsed


def choice(name: str, value: str, valid: tuple[str, ...]) -> str:
    """The one of `valid` that the setting `name` has as its `value`, in any letter case."""
    word = str(value).strip().lower()
    if word not in valid:
        raise SettingError(f"{name}={value!r} is not valid: use one of {', '.join(valid)}")
    return word


def number(name: str, value: str | float, unit: str, maximum: float = 1e9) -> float:
    """The `value` of the setting `name`, from 0 to `maximum`."""
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        parsed = math.nan
    if not 0 <= parsed <= maximum:
        raise SettingError(
            f"{name}={value!r} is not valid: use a number of {unit}, from 0 to {maximum:,.0f}"
        )
    return parsed
