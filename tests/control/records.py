"""Records for the tests that need no compiler."""

from trt_otel.records import Compilation, Engine, Fallback, Phase

LGAMMA = "torch.ops.aten.lgamma.default"


def fallback(operator=LGAMMA, count=1, reason="no_converter", **fields):
    fields = {"file": "model.py", "line": 7, "locations": ("model.py:7",)} | fields
    return Fallback(operator=operator, reason=reason, count=count, **fields)


def compilation(*fallbacks, engines=2, model="Net", **fields):
    made = tuple(Engine(id=id, name=f"_run_on_acc_{id}", node_count=5) for id in range(engines))
    fields = {"frontend": "export", "outcome": "partial" if fallbacks else "full"} | fields
    return Compilation(
        model_name=model,
        start_ns=1,
        end_ns=2,
        node_count=5 * engines + sum(each.count for each in fallbacks),
        fallbacks=fallbacks,
        engines=made,
        phases=tuple(Phase(name="engine", start_ns=2, end_ns=2, engine=each) for each in made),
        **fields,
    )
