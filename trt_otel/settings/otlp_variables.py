"""Reads the `OTEL_EXPORTER_OTLP_*` variables. No message here repeats a header or a credential."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from urllib.parse import SplitResult, unquote, urlsplit

from trt_otel.settings import endpoints, environment
from trt_otel.settings.endpoints import GRPC, HTTP, HTTP_JSON, Endpoint
from trt_otel.settings.environment import SettingError, choice
from trt_otel.settings.standard_variables import Problems, Value

_HEADER_NAME = r"[0-9a-z!#$%&'*+.^_`|~-]+"
_SIGNAL_PATH = re.compile(r"/v1/(traces|metrics|logs)$")
_LONGEST_REQUEST = 120.0  # Seconds. The specification's unit is ms, so 10000 is a likely value.


def endpoint(
    signal: str,
    problems: Problems,
    url: str | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Endpoint | None:
    """The last arguments are `configure()`'s keywords, which override the variables.

    None if the URL is malformed: the default in its place would be a server that nobody chose.
    """

    def read(suffix: str, parse: Callable[[str, str], Value], default: Value) -> Value:
        name, value = variable(signal, suffix)
        return problems.tolerate(partial(parse, name, value), default) if value else default

    parts = endpoints.split("endpoint", url) if url else read("ENDPOINT", endpoints.split, None)
    name, value = ("", url) if url else variable(signal, "ENDPOINT")
    likely = GRPC if parts and parts.port == 4317 else HTTP
    protocol = _protocol("protocol", protocol) if protocol else read("PROTOCOL", _protocol, likely)
    chosen: dict[str, str] = read("HEADERS", partial(_parse_headers, protocol), {})
    chosen |= _checked(protocol, "headers", headers or {})
    if value and not parts:
        return None
    parts = parts or urlsplit(f"http://localhost:{4317 if protocol == GRPC else 4318}")
    if protocol == GRPC:
        insecure = read("INSECURE", lambda name, _: bool(environment.flag(name)), False)
        parts = parts._replace(scheme=parts.scheme or ("http" if insecure else "https"))
    path = "" if protocol == GRPC else _path(signal, parts, is_base=signal.upper() not in name)
    return replace(
        endpoints.at(protocol, parts, path, chosen),
        timeout=read("TIMEOUT", _timeout, Endpoint.timeout),
        compression=read("COMPRESSION", partial(choice, valid=("gzip", "deflate", "none")), "none"),
        certificate=read("CERTIFICATE", _file, None),
        client_certificate=read("CLIENT_CERTIFICATE", _file, None),
        client_key=read("CLIENT_KEY", _file, None),
    )


def variable(signal: str, suffix: str) -> tuple[str, str | None]:
    """The name and value of the signal's own variable if it is set, or else the general one's."""
    name = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{suffix}"
    if environment.text(name) is None:
        name = f"OTEL_EXPORTER_OTLP_{suffix}"
    return name, environment.text(name)


def wants_deltas() -> bool:
    """For counters and histograms, which are all that we sum, `lowmemory` means deltas too."""
    name = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"
    valid = ("cumulative", "delta", "lowmemory")
    return choice(name, environment.text(name) or valid[0], valid) != valid[0]


def _path(signal: str, parts: SplitResult, *, is_base: bool) -> str:
    if not is_base:
        return parts.path
    return f"{_SIGNAL_PATH.sub('', parts.path.rstrip('/'))}/v1/{signal}"


def _protocol(name: str, value: str) -> str:
    word = HTTP if str(value).strip().lower() == "http" else value
    return choice(name, word, (GRPC, HTTP, HTTP_JSON))


def _timeout(name: str, value: str) -> float:
    return min(environment.number(name, value, "seconds") or math.inf, _LONGEST_REQUEST)


def _parse_headers(protocol: str, name: str, value: str) -> dict[str, str]:
    # Not the SDK's parser, which logs a malformed entry, secret and all.
    entries = [entry.partition("=") for entry in value.split(",") if entry.strip()]
    if not all(equals for _, equals, _ in entries):
        raise SettingError(f"{name} is not valid: use name=value,name=value")
    return _checked(protocol, name, {unquote(key): unquote(text) for key, _, text in entries})


def _checked(protocol: str, name: str, headers: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise SettingError(f"{name} is not valid: use a mapping from names to values")
    tidy = {str(key).strip().lower(): str(value).strip() for key, value in headers.items()}
    for position, (key, value) in enumerate(tidy.items(), 1):
        well_named = re.fullmatch(r"[0-9a-z_.-]+" if protocol == GRPC else _HEADER_NAME, key)
        if not (well_named and value.isascii() and value.isprintable()):
            raise SettingError(
                f"{name} is not valid at entry {position}: use name=value, with no spaces or "
                "colons in the name and only printable ASCII in the value"
            )
    return tidy


def _file(name: str, value: str) -> str | None:
    path = os.path.abspath(os.path.expanduser(value))
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        # The value is left out because it may be the key itself.
        raise SettingError(f"{name} is not valid: use the path of a PEM file that can be read")
    return path
