"""Holds a model's hazards against those that were accepted."""

from collections.abc import Collection, Iterator, Mapping

from trt_otel.compare import measuring
from trt_otel.compare.comparison import Difference, Verdict
from trt_otel.records import Hazard, hazards
from trt_otel.records.model import ModelRun

Accepted = Mapping[str, tuple[str, ...]]  # By a hazard's key, a "file:line" for each.

# Somebody who accepted a hazard while the answer was right has not accepted a wrong answer.
_CONFIRMED = " (confirmed)"


def verdict(run: ModelRun, known: Accepted, accept: Collection[str], source: str) -> Verdict:
    """`accept` has the causes that are being accepted now."""
    name, found, groups = run.model_name, Verdict(), _groups(run)
    if run.hazards_watched is False:
        why = f"the search for hazards in {name} failed: see the log, and `trt-otel doctor`"
        raise measuring.UndecidableError(why)
    new = {each for key, group in groups.items() for each in _new(group, known.get(key, ()))}
    for hazard in run.hazards:
        message = f"the compile changes its answer ({hazard.cause})"
        if hazard in new and hazard.cause not in accept:
            found.hazards.append(Difference(name, message, (hazard,)))
        else:
            found.accepted.append(Difference(name, f"{message}, as {source} allows", (hazard,)))
    for key, lines in sorted(known.items()):
        if (left := len(groups.get(key, ()))) < len(lines) and _could_be_seen(key, run):
            message = f"{key} is down from {len(lines)} to {left}"
            found.improvements.append(Difference(name, message))
    found.notes += (Difference(name, note) for note in _caveats(run))
    return found


def to_keep(run: ModelRun, known: Accepted, accept: Collection[str]) -> dict[str, tuple[str, ...]]:
    """What an update writes: nothing that was not accepted, and all that could not be seen."""
    kept = {key: lines for key, lines in known.items() if not _could_be_seen(key, run)}
    for key, group in _groups(run).items():
        is_allowed = group[0].cause in accept or len(group) <= len(known.get(key, ()))
        if is_allowed and len(group) >= len(kept.get(key, ())):
            kept[key] = tuple(map(measuring.short_line, group))
        elif key in known:
            kept[key] = known[key]
    return kept


def _groups(run: ModelRun) -> dict[str, list[Hazard]]:
    """By the baseline's keys. One of a known cause that is confirmed stands under two."""
    groups: dict[str, list[Hazard]] = {}
    for hazard in sorted(run.hazards, key=lambda hazard: (hazard.file, hazard.line)):
        groups.setdefault(hazard.key, []).append(hazard)
        if hazard.confirmed and hazard.cause != hazards.OUTPUTS_DIFFER:
            groups.setdefault(hazard.key + _CONFIRMED, []).append(hazard)
    return groups


def _new(group: list[Hazard], known: tuple[str, ...]) -> list[Hazard]:
    """Lines move, so only their number counts. If it is up, any that is not known may be new."""
    if len(group) <= len(known):
        return []
    return [hazard for hazard in group if measuring.short_line(hazard) not in known] or group


def _could_be_seen(key: str, run: ModelRun) -> bool:
    if not key.startswith(hazards.OUTPUTS_DIFFER) and not key.endswith(_CONFIRMED):
        return bool(run.hazards_watched)
    compared = run.verification
    if compared is None or compared.result == hazards.NOT_COMPARED or compared.detail:
        return False
    return compared.ran_engines or key != f"{hazards.OUTPUTS_DIFFER}.{hazards.ENGINE}"


def _caveats(run: ModelRun) -> Iterator[str]:
    if run.hazards_watched is None:
        yield "its recording did not look for hazards, so its answer may have changed unseen"
    if run.verification and run.verification.detail:
        yield f"its answer was not compared in full. {run.verification.detail}"
