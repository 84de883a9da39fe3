"""Chooses remedies: for what a compile met, or for what a user typed."""

import difflib
import re
from functools import lru_cache
from typing import NamedTuple

from trt_otel.advice import catalogue
from trt_otel.advice.entries import (
    ChangesAnswer,
    Evidence,
    FallsBack,
    Ignored,
    Remedy,
    Sign,
    Slow,
    Untraced,
)

# The reasons that a remedy is for, unless it names its own.
_USUAL_REASONS = ("no_converter", "converter_rejected", "graph_break")

_NAMESPACES = ("aten", "prims", "torchvision", "higher_order", "tensorrt", "transformers")
_SYMBOLS = {"&": "bitwise_and", "|": "bitwise_or", "^": "bitwise_xor", "~": "bitwise_not"}
_SYMBOLS |= {"<<": "bit_shift", ">>": "bit_shift", "] =": "index_put", "[": "index"}


class Recognized(NamedTuple):
    """A remedy, the sign that fitted, and the problem in words with that sign's detail."""

    remedy: Remedy
    sign: Sign
    cause: str


@lru_cache(1024)
def for_operator(reason: str, operator: str, call: str = "") -> Remedy | None:
    """The remedy for the call that the user wrote, or else for its operator or for the reason."""
    general = [remedy for remedy in _for_reason("fallbacks", reason) if not remedy.inside]
    defaults = (r for r in catalogue.remedies("fallbacks").values() if reason in r.default_for)
    return _for_call(general, operator, call) or next(defaults, None)


@lru_cache(1024)
def for_validators(validators: frozenset[str]) -> tuple[Remedy, ...]:
    """Those that may explain a refusal by one of these validators."""
    remedies = _for_reason("fallbacks", "converter_rejected")
    return tuple(r for r in remedies if not r.inside and not validators.isdisjoint(r.validators))


@lru_cache(1024)
def in_library(file: str, validators: frozenset[str], operator: str, call: str) -> Remedy | None:
    """The remedy that takes the general one's place, for a line in this file."""
    remedies = catalogue.remedies("fallbacks").values()
    local = [remedy for remedy in remedies if remedy.inside and re.search(remedy.inside, file)]
    rejected = (remedy for remedy in local if not validators.isdisjoint(remedy.validators))
    return next(rejected, None) or _for_call(local, operator, call)


def for_keyword(keyword: str) -> Remedy | None:
    """The remedy for a keyword that the compiler dropped."""
    return next((r for r in catalogue.remedies("settings").values() if keyword in r.keywords), None)


def for_slow_cause(name: str) -> str:
    """The advice of the entry with this name."""
    return catalogue.remedies("slow")[name].advice_and_pointer


def for_narrowed_save() -> str:
    """The advice for a save that takes fewer shapes than the module did."""
    return catalogue.remedies("settings")["saving_dynamic_shapes"].advice_and_pointer


def for_phase(phase: str) -> list[Remedy]:
    """Those that say what shortens this phase of a compile."""
    return [remedy for remedy in catalogue.remedies("slow").values() if phase in remedy.aliases]


def recognize(topic: str, evidence: Evidence, reason: str = "") -> Recognized | None:
    """The topic's first remedy that has a sign which fits. A failure has no reason."""
    for remedy in _for_reason(topic, reason):
        for sign in remedy.signs:
            if (detail := sign.read(evidence)) is not None:
                return Recognized(remedy, sign, f"{remedy.problem} {detail}".strip())
    return None


def find(query: str) -> list[Remedy]:
    """Every remedy that the query names, and first the one that has it for its own name."""
    wanted, remedies = _key(query), catalogue.remedies().values()
    found = [remedy for remedy in remedies if wanted in map(_key, _names(remedy))]
    if not found:  # "avg_pool" is any of the three.
        found = [r for r in remedies if _rankless(wanted) in map(_rankless, map(_key, _names(r)))]
    return sorted(found, key=lambda remedy: _key(remedy.name) != wanted)


def closest(query: str) -> str:
    """The known name that the query is most likely a misspelling of, or nothing."""
    remedies = catalogue.remedies()
    names = {_key(name): name for remedy in remedies.values() for name in _names(remedy)}
    names |= {_key(name): name for name in (*remedies, *catalogue.reasons())}
    close = difflib.get_close_matches(_key(query), names, n=1, cutoff=0.8)
    return names[close[0]] if close else ""


@lru_cache(64)
def _for_reason(topic: str, reason: str) -> list[Remedy]:
    remedies = catalogue.remedies(topic).values()
    return [r for r in remedies if not reason or reason in (r.reasons or _USUAL_REASONS)]


def _for_call(remedies: list[Remedy], operator: str, call: str) -> Remedy | None:
    found = [r for r in remedies if call in r.calls or operator in r.operators]
    return min(found, key=lambda remedy: call not in remedy.calls, default=None)


def _names(remedy: Remedy) -> list[str]:
    names = [remedy.name, *remedy.aliases, *remedy.operators, *remedy.calls, *remedy.validators]
    for pair in remedy.pairs:
        match pair.symptom:
            case Untraced(name) | Ignored(name) | ChangesAnswer(name) | Slow(name):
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
