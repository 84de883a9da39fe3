"""Where to send, read from a URL and the `OTEL_EXPORTER_OTLP_*` variables.

An error message here never repeats a header, or a URL that may hold a credential.
"""

import base64
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from trt_otel import environment
from trt_otel.environment import SettingError

GRPC = "grpc"
HTTP = "http/protobuf"
HTTP_JSON = "http/json"
PUSHGATEWAY = "pushgateway"

_HEADER_NAME = re.compile(r"[0-9a-z!#$%&'*+.^_`|~-]+")
_HOST = re.compile(r"[\w-]+(\.[\w-]+)*\.?|[0-9a-f:.]+(%\w+)?")
_LONGEST_REQUEST = 120.0  # Seconds. The specification's unit is ms, so 10000 is a likely value.


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    protocol: str
    url: str  # Safe to show: the credentials and the query are kept apart.
    query: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    timeout: float = 10.0
    compression: str = "none"
    certificate: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None

    @property
    def origin(self) -> str:
        return "{}://{}".format(*urlsplit(self.url))

    def redact(self, text: str) -> str:
        """Makes a server's words fit to show. Some repeat the credentials that they refuse."""
        for secret in self.secrets:
            # A short value, such as the tenant "1", would otherwise match inside any word.
            edge = r"\b" if len(secret) < 6 and secret.isalnum() else ""
            text = re.sub(edge + re.escape(secret) + edge, "***", text)
        return "".join(filter(str.isprintable, " ".join(text.split())))[:300]


def otlp(
    signal: str,
    url: str | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Endpoint:
    """The arguments are `configure()`'s keywords, which override the variables."""
    url_name, url = ("endpoint", url) if url else variable(signal, "ENDPOINT")
    parts = _split(url, url_name) if url else None
    name, protocol = ("protocol", protocol) if protocol else variable(signal, "PROTOCOL")
    protocol = protocol or (GRPC if parts and parts.port == 4317 else HTTP)
    protocol = choice(name, protocol, (GRPC, HTTP, HTTP_JSON), {"http": HTTP})
    parts = parts or urlsplit(f"http://localhost:{4317 if protocol == GRPC else 4318}")

    path = parts.path.rstrip("/")
    if protocol == GRPC:
        insecure = environment.flag(variable(signal, "INSECURE")[0])
        parts = parts._replace(scheme=parts.scheme or ("http" if insecure else "https"))
        path = ""
    elif signal.upper() not in url_name:
        path += f"/v1/{signal}"

    name, value = variable(signal, "HEADERS")
    chosen = _checked(_parse_headers(name, value), name, protocol)
    chosen |= _checked(headers or {}, "headers", protocol)
    name, value = variable(signal, "COMPRESSION")
    compression = choice(name, value or "none", ("gzip", "deflate", "none"))
    name, value = variable(signal, "TIMEOUT")
    timeout = min(number(name, value or 10, "seconds") or math.inf, _LONGEST_REQUEST)
    return Endpoint(
        protocol=protocol,
        url=_public(parts, path),
        query=parts.query,
        headers=_basic_authorization(parts) | chosen,
        secrets=_secrets(parts, chosen),
        timeout=timeout,
        compression=compression,
        certificate=_file(signal, "CERTIFICATE"),
        client_certificate=_file(signal, "CLIENT_CERTIFICATE"),
        client_key=_file(signal, "CLIENT_KEY"),
    )


def pushgateway(url: str, name: str) -> Endpoint:
    parts = _split(url, name)
    return Endpoint(
        protocol=PUSHGATEWAY,
        url=_public(parts, parts.path.rstrip("/").removesuffix("/metrics")),
        query=parts.query,
        headers=_basic_authorization(parts),
        secrets=_secrets(parts, {}),
    )


def variable(signal: str, suffix: str) -> tuple[str, str | None]:
    """The name and value of the signal's own variable if it is set, or else the general one's."""
    name = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{suffix}"
    if environment.text(name) is None:
        name = f"OTEL_EXPORTER_OTLP_{suffix}"
    return name, environment.text(name)


def choice(
    name: str, value: str, valid: tuple[str, ...], aliases: Mapping[str, str] | None = None
) -> str:
    word = str(value).strip().lower()
    word = (aliases or {}).get(word, word)
    if word not in valid:
        raise SettingError(f"{name}={value!r} is not valid: use one of {', '.join(valid)}")
    return word


def number(name: str, value: str | float, unit: str, maximum: float = 1e9) -> float:
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        parsed = math.nan
    if not 0 <= parsed <= maximum:
        raise SettingError(
            f"{name}={value!r} is not valid: use a number of {unit}, from 0 to {maximum:,.0f}"
        )
    return parsed


def _split(url: str, name: str) -> SplitResult:
    url = str(url).strip()
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        valid = (
            parts.port != 0
            and (parts.scheme in ("http", "https") or (not parts.scheme and parts.port))
            and _HOST.fullmatch(parts.hostname or "")
            # The rest of a password whose "/", "?" or "#" was not escaped.
            and "@" not in parts.path + parts.query + parts.fragment
            and url.isprintable()
        )
    except ValueError:
        valid = False
    if not valid:
        shown = "" if re.search(r"[@?#]|:[^/]*:", url.split("://")[-1]) else f"={url!r}"
        raise SettingError(
            f"{name}{shown} is not valid: use http://host:port or https://host:port, with a path "
            "if need be, and percent-encode any user name and password"
        )
    return parts


def _public(parts: SplitResult, path: str) -> str:
    scheme = parts.scheme or ("https" if parts.port == 443 else "http")
    return f"{scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def _basic_authorization(parts: SplitResult) -> dict[str, str]:
    if parts.username is None:
        return {}
    pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    return {"authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _secrets(parts: SplitResult, headers: Mapping[str, str]) -> tuple[str, ...]:
    values = [*headers.values(), *_basic_authorization(parts).values()]
    values += [value.rpartition(" ")[2] for value in values]  # The token of "Bearer <token>".
    values += [parts.query, *(value for _, value in parse_qsl(parts.query))]
    for credential in (parts.username or "", parts.password or ""):
        values += [credential, unquote(credential)]
    return tuple(sorted(set(filter(None, values)), key=lambda value: (-len(value), value)))


def _parse_headers(name: str, value: str | None) -> dict[str, str]:
    # Not the SDK's parser, which logs a malformed entry, secret and all.
    entries = [entry.partition("=") for entry in (value or "").split(",") if entry.strip()]
    if not all(equals for _, equals, _ in entries):
        raise SettingError(f"{name} is not valid: use name=value,name=value")
    return {unquote(key): unquote(text) for key, _, text in entries}


def _checked(headers: Mapping[str, str], name: str, protocol: str) -> dict[str, str]:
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


def _file(signal: str, suffix: str) -> str | None:
    name, value = variable(signal, suffix)
    if value is None:
        return None
    path = os.path.abspath(os.path.expanduser(value))
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        # The value is left out because it may be the key itself.
        raise SettingError(f"{name} is not valid: use the path of a PEM file that can be read")
    return path
