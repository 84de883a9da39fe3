"""Where to send, read from a URL. No message here repeats one that may hold a credential."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from trt_otel.settings.environment import SettingError

GRPC = "grpc"
HTTP = "http/protobuf"
HTTP_JSON = "http/json"
PUSHGATEWAY = "pushgateway"

_HOST = re.compile(r"[\w-]+(\.[\w-]+)*\.?|[0-9a-f:.]+(%\w+)?")


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """A server, and how to talk to it."""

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
        """The scheme, host and port."""
        return "{}://{}".format(*urlsplit(self.url))

    def redact(self, text: str) -> str:
        """Makes a server's words fit to show. Some repeat the credentials that they refuse."""
        for secret in self.secrets:
            # A short value, such as the tenant "1", would otherwise match inside any word.
            edge = r"\b" if len(secret) < 6 and secret.isalnum() else ""
            text = re.sub(edge + re.escape(secret) + edge, "***", text)
        return "".join(filter(str.isprintable, " ".join(text.split())))[:300]


def at(protocol: str, parts: SplitResult, path: str, headers: Mapping[str, str]) -> Endpoint:
    """`path` takes the place of the URL's own."""
    return Endpoint(
        protocol=protocol,
        url=_public(parts, path),
        query=parts.query,
        headers={**_basic_authorization(parts), **headers},
        secrets=_secrets(parts, headers),
    )


def pushgateway(url: str, name: str) -> Endpoint:
    """`name` is the setting that gave the URL."""
    parts = split(name, url)
    return at(PUSHGATEWAY, parts, parts.path.rstrip("/").removesuffix("/metrics"), {})


def split(name: str, url: str) -> SplitResult:
    """Raises `SettingError`, which names the setting, unless `url` can be sent to."""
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
