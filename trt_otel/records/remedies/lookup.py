"""Finds remedies by any usual spelling of an operator, a call, a validator or a cause."""

import difflib
import re

from trt_otel.records import reasons
from trt_otel.records.remedies.catalogue import REMEDIES
from trt_otel.records.remedies.entry import FallsBack, Ignored, Remedy, Untraced

_NAMESPACES = ("aten", "prims", "torchvision", "higher_order", "tensorrt", "transformers")
_SYMBOLS = {"&": "bitwise_and", "|": "bitwise_or", "^": "bitwise_xor", "~": "bitwise_not"}
_SYMBOLS |= {"<<": "bit_shift", ">>": "bit_shift", "] =": "index_put", "[": "index"}


def find(query: str) -> list[Remedy]:
    """Every remedy that the query names, and first the one that has it for its own name."""
    wanted = _key(query)
    found = [remedy for remedy in REMEDIES if wanted in map(_key, _names(remedy))]
    if not found:  # "avg_pool" is any of the three.
        found = [r for r in REMEDIES if _rankless(wanted) in map(_rankless, map(_key, _names(r)))]
    return sorted(found, key=lambda remedy: _key(remedy.name) != wanted)


def closest(query: str) -> str:
    """The known name that the query is most likely a misspelling of, or nothing."""
    names = {_key(name): name for remedy in REMEDIES for name in _names(remedy)}
    names |= {_key(name): name for name in (*(r.name for r in REMEDIES), *reasons.CATALOGUE)}
    close = difflib.get_close_matches(_key(query), names, n=1, cutoff=0.8)
    return names[close[0]] if close else ""


def _names(remedy: Remedy) -> list[str]:
    names = [remedy.name, *remedy.aliases, *remedy.operators, *remedy.calls, *remedy.validators]
    for pair in remedy.pairs:
        match pair.symptom:
            case Untraced(name) | Ignored(name):
                names.append(name)
            case FallsBack(_, operator) if "." in operator:
                names.append(operator)
    return names


def _key(spelling: str) -> str:
    """What `aten.adaptive_max_pool2d.default` and `nn.AdaptiveMaxPool2d(1)` have in common."""
    text = spelling.strip(" `'\"").partition("(")[0]
    text = next((name for symbol, name in _SYMBOLS.items() if symbol in text), text)
    parts = text.replace("::", ".").strip(".").split(".")
    # An operator's name follows its namespace, and an overload may follow that.
    places = [i for i, part in enumerate(parts[:-1]) if part.lower() in _NAMESPACES]
    is_operator = places and parts[places[0] + 1] != "ops"
    name = parts[places[0] + 1] if is_operator else parts[-1]
    name = re.sub(r"^_?(fft|linalg|special)_(?=[a-z])(?!function)", "", name.lower())
    return re.sub(r"[^a-z0-9]", "", name)


def _rankless(key: str) -> str:
    return re.sub(r"[123]d$", "", key)
