"""The one comparison behind `check` and `diff`: the models that were found against a baseline."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from trt_otel.compare import caveats, commands, hazards, measuring, work
from trt_otel.compare.comparison import Comparison, Difference, Verdict
from trt_otel.records import Failure, SavedModule
from trt_otel.records.model import ModelRun
from trt_otel.storage.baseline import Allowance, Baseline

_DIFF = "diff"  # Both of its sides count as one command.


def judge(
    models: Sequence[ModelRun],
    baseline: Baseline,
    command: str,
    *,
    require_all: bool = False,
    source: str = caveats.BASELINE,
    failed_before: Collection[str] = (),
    latest: Sequence[ModelRun] = (),
    accept: Collection[str] = (),
) -> Verdict:
    """Takes the result of `measuring.models`. `source` is what the messages call the baseline.

    Work is measured on `latest`, where `models` has earlier runs or other ranks added in.
    `accept` has the causes whose hazards are to be allowed from now on.
    """
    verdict = Verdict()
    current = {run.model_name: run for run in (*models, *latest)}
    names = {run.model_name for run in models}
    for run in models:
        name = run.model_name
        accepted = _accepted_hazards(baseline, name, command)
        answer = hazards.verdict(run, accepted, accept, source)
        verdict.hazards += answer.hazards
        verdict.accepted += answer.accepted
        verdict.guesses += (Difference(name, guess) for guess in run.guesses)
        verdict.narrowed += (_narrowed(save) for save in run.saves if save.narrowing)
        raised = [failure for failure in run.failures if not failure.swallowed]
        if raised and name not in failed_before:
            verdict.failures += (_failure(run, failure) for failure in raised)
            continue
        if raised:
            verdict.notes.append(Difference(name, f"fails, as it does in {source}"))
        elif name in failed_before:
            verdict.improvements.append(Difference(name, "no longer fails"))
        # A compile that raised has not lost its fallbacks, nor gained them by being mended.
        if (run.runnable or not raised) and (name in baseline.models or name not in failed_before):
            now = measuring.measure(run, work.of(current[name]), command)
            verdict.measured[name] = replace(now, hazards=hazards.to_keep(run, accepted, accept))
            verdict.runs.append(run)
            worst = _worst_comparison(run, now, baseline, source)
            verdict.regressions += worst.regressions
            verdict.improvements += answer.improvements + worst.improvements
            verdict.notes += answer.notes + worst.notes
    # A failure may have ended the command before it came to the other models.
    expected = set() if verdict.failures else commands.expected_models(baseline, command, names)
    for name in sorted(baseline.models.keys() - names):
        absent = Difference(name, f"is in {source}, but was not compiled")
        (verdict.regressions if require_all or name in expected else verdict.notes).append(absent)
    return verdict


def between(before: Sequence[ModelRun], after: Sequence[ModelRun]) -> Verdict:
    """Judges `after` by the baseline that `before` would write."""
    compiled = [run for run in before if run.runnable or not run.compilations]
    baseline = Baseline(
        {run.model_name: [_all_allowed(run)] for run in compiled},
        records_sites=all(run.sites_watched for run in before),
    )
    failed = {run.model_name for run in before if len(run.runnable) < len(run.compilations)}
    return judge(after, baseline, _DIFF, source="BEFORE", failed_before=failed)


def _all_allowed(run: ModelRun) -> Allowance:
    accepted = hazards.to_keep(run, {}, {hazard.cause for hazard in run.hazards})
    return replace(measuring.measure(run, work.of(run), _DIFF), hazards=accepted)


def _accepted_hazards(baseline: Baseline, model: str, command: str) -> hazards.Accepted:
    """A command that has no entry is held to every other, so all of them must allow a hazard."""
    held_to = commands.held_to(baseline.models.get(model, []), command)
    entries = [each.hazards or {} for each in held_to]
    keys = entries[0] if entries else ()
    fewest = {key: min((each.get(key, ()) for each in entries), key=len) for key in keys}
    return {key: lines for key, lines in fewest.items() if lines}


def _worst_comparison(run: ModelRun, now: Allowance, baseline: Baseline, source: str) -> Verdict:
    known = baseline.models.get(run.model_name)
    entries: Sequence[Allowance | None] = commands.held_to(known, now.command) if known else [None]
    verdicts = (Comparison(run, now, entry, baseline, source).verdict() for entry in entries)
    return max(verdicts, key=lambda verdict: len(verdict.regressions))


def _narrowed(save: SavedModule) -> Difference:
    message = f"its save at {save.file}:{save.line} lost a dynamic shape. {save.narrowing}"
    return Difference(save.model_name, message, advice=save.remedy)


def _failure(run: ModelRun, failure: Failure) -> Difference:
    graph = next(graph for graph in run.compilations if graph.failure == failure)
    fate = "cannot be saved" if graph.frontend == "save" else "does not compile"
    culprits = f" at {', '.join(failure.operators)}" if failure.operators else ""
    raw = (failure.tensorrt_message or failure.message).strip().partition("\n")[0]
    cause = failure.cause or f"{failure.error_type}: {raw}"
    at_fault = [f for f in graph.fallbacks if f.operator in failure.operators and not failure.file]
    message = f"{fate} ({failure.category}{culprits}): {cause}"
    return Difference(run.model_name, message, (failure, *at_fault))
