"""Records for the tests, and their files as the real exporter writes them."""

import json
from dataclasses import replace

from tests.recordings import write_compilations
from trt_otel.records import (
    Compilation,
    Dynamo,
    Engine,
    Failure,
    Fallback,
    Hazard,
    OperatorTime,
    Phase,
    Profile,
    SavedModule,
    Section,
    UnmatchedExclusion,
    UntracedSite,
    Verification,
)

START = 1_790_000_000 * 10**9

DEFORM = Fallback(
    operator="torch.ops.torchvision.deform_conv2d.default",
    reason="no_converter",
    count=2,
    input_dtypes=("float32",),
    input_shapes=("(1, 64, 56, 56)",),
    module_path="layer2.0",
    file="model.py",
    line=12,
    locations=("model.py:12", "model.py:40"),
    boundaries=4,
    boundary_bytes=1_600_000,
    stranded_nodes=3,
)
CUMSUM = Fallback(
    operator="torch.ops.aten.cumsum.default",
    reason="converter_rejected",
    count=1,
    detail="cumsum_validator",
    file="head.py",
    line=7,
    boundaries=1,
    remedy="Pass a constant `dim`.",
)
RELU = Fallback(
    operator="torch.ops.aten.relu.default",
    reason="block_too_small",
    count=3,
    caused_by=(DEFORM.key,),
)
ATTENTION = Fallback(
    operator="torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default",
    reason="no_converter",
    count=4,
    boundaries=8,
    cpu_artifact=True,
)
FAILURE = Failure(
    error_type="RuntimeError",
    category="build",
    phase="build",
    message="The engine could not be built.\nSee the log.",
    operators=("torch.ops.aten.mm.default",),
    tensorrt_message="Error Code 10: no implementation",
    remedy="Raise `workspace_size`.",
)
BREAK = UntracedSite(
    model_name="detector",
    reason="graph_break",
    cause="data_dependent_branching",
    file="/src/model.py",
    line=30,
    function="forward",
    detail="Dynamo cannot trace a branch on a tensor.",
    remedy="Use `torch.where`.",
    time_ns=START + 1,
)
LOST_UPDATE = Hazard(
    cause="state_update_dropped",
    subject="steps",
    detail="This line's update no longer reaches `self.steps`.",
    remedy="Set `use_distributed_mode_trace`.",
    file="/src/model.py",
    line=21,
)
# The opposite of the estimates, which put DEFORM first.
PROFILE = Profile(
    model_name="detector",
    start_ns=START + 20 * 10**9,
    end_ns=START + 21 * 10**9,
    calls=5,
    gpu_ms=2.0,
    gpu_share=0.12,
    engine_calls=2.0,
    bound_by="gpu",
    pytorch=tuple(
        OperatorTime(operator=f.operator, reason=f.reason, gpu_ms=ms, host_ms=0.1, gain_ms=ms)
        for f, ms in ((CUMSUM, 1.74), (DEFORM, 0.02))
    ),
)
SAVED = SavedModule(
    model_name="detector",
    start_ns=START + 30 * 10**9,
    end_ns=START + 32 * 10**9,
    size_bytes=4_200_000,
    file="build.py",
    line=9,
)


def phase(name, start, end, *children, **fields):
    start_ns, end_ns = (START + round(seconds * 1e9) for seconds in (start, end))
    return Phase(name=name, start_ns=start_ns, end_ns=end_ns, children=children, **fields)


def compilation(**changes):
    engines = tuple(
        Engine(id=7 + i, node_count=47, size_bytes=2_000_000, dtypes=("float16",)) for i in range(2)
    )
    record = Compilation(
        model_name="detector",
        frontend="export",
        outcome="partial",
        start_ns=START,
        end_ns=START + 10 * 10**9,
        node_count=100,
        hazards_watched=True,
        fallbacks=(DEFORM, CUMSUM, RELU),
        engines=engines,
        sections=(
            Section(placement="tensorrt", node_count=47, engine_id=7),
            Section(placement="pytorch", node_count=5, operator=DEFORM.operator),
            Section(placement="tensorrt", node_count=47, engine_id=8),
            Section(placement="pytorch", node_count=1, operator=CUMSUM.operator),
        ),
        flops_coverage=0.8,
        phases=(
            phase("export", 0, 2),
            phase("lower", 2, 3, phase("lower", 2, 2.5, step="constant_fold")),
            phase("engine", 3, 6, phase("build", 3, 6), engine=engines[0]),
            phase("engine", 6, 9, phase("build", 6, 9), engine=engines[1]),
        ),
        versions={"torch": "2.14.1"},
        settings={"min_block_size": "4"},
    )
    return replace(record, **changes)


def failed(**changes):
    nothing = {"fallbacks": (), "engines": (), "sections": (), "phases": (), "flops_coverage": None}
    return compilation(**{"outcome": "failed", "failure": FAILURE} | nothing | changes)


def graph(compile_id="0/0", *, sites_watched=True, **changes):
    """One of torch.compile's, wholly in TensorRT."""
    dynamo = Dynamo(compile_id=compile_id, sites_watched=sites_watched)
    whole = {"frontend": "torch_compile", "outcome": "full", "fallbacks": (), "sections": ()}
    return compilation(**whole | {"dynamo": dynamo, "flops_coverage": 1.0} | changes)


def later(record, seconds):
    shift = seconds * 10**9
    return replace(record, start_ns=record.start_ns + shift, end_ns=record.end_ns + shift)


def record(folder, *compilations):
    """Writes them as one process would, and returns the new file."""
    before = set(folder.glob("*.jsonl"))
    write_compilations(compilations, folder)
    (file,) = set(folder.glob("*.jsonl")) - before
    return file


def unversion(file):
    """Makes it a recording from before spans named their format."""
    file.write_text(file.read_text().replace("torchtrt.format.version", "unknown"))


def untraceable(records):
    """As they were written: only a record that was read back has the id of its trace."""
    return [replace(each, trace_id="") for each in records]


def spans_in(file):
    requests = map(json.loads, file.read_bytes().splitlines())
    resources = (resource for request in requests for resource in request["resourceSpans"])
    return [span for r in resources for scope in r["scopeSpans"] for span in scope["spans"]]


def line_of(spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}) + "\n"


def hostile(text):
    """`text` stands wherever a user's words can."""
    words = dict.fromkeys(("detail", "module_path", "file", "remedy"), text)
    words |= dict.fromkeys(("call", "explanation", "condition"), text)
    lists = dict.fromkeys(("input_dtypes", "input_shapes", "locations"), (text,))
    engine = Engine(id=0, name=text, node_count=1, cache_result=text, operators=(text,))
    return compilation(
        **dict.fromkeys(
            ("model_name", "model_version", "frontend", "outcome", "file", "gpu"), text
        ),
        fallbacks=(
            Fallback(operator=text, reason=text, count=1, **words, **lists),
            replace(RELU, operator=text, caused_by=(f"x.{text}",), **words),
        ),
        hazards=(
            Hazard(
                **dict.fromkeys(("cause", "subject", "step", "detail", "remedy"), text),
                **dict.fromkeys(("file", "called_from"), text),
            ),
        ),
        verification=Verification(result=text, detail=text),
        engines=(engine,),
        sections=(Section(placement="pytorch", node_count=1, operator=text),),
        phases=(
            phase("lower", 0, 1, step=text, error_type=text, slowest_converters=((text, 1.0),)),
            phase("engine", 1, 2, engine=engine),
        ),
        failure=Failure(
            **dict.fromkeys(("error_type", "category", "phase", "message", "remedy"), text),
            **dict.fromkeys(("cause", "file", "module_path"), text),
            tensorrt_message=text,
            operators=(text,),
        ),
        dynamo=Dynamo(compile_id=text, recompilation=True, recompile_reason=text),
        unmatched_exclusions=(UnmatchedExclusion(entry=text, suggestions=(text,)),),
        **dict.fromkeys(("ignored_settings", "ignored_settings_remedies", "caveats"), (text,)),
        uncounted_operators=(text,),
        versions={"torch": text},
        settings={text: text},
    )


def all_hostile(text):
    """One of each kind of record."""
    place = {"file": text, "remedy": text, "reason": text, "function": text}
    return (
        hostile(text),
        replace(BREAK, model_name=text, cause=text, detail=text, **place),
        replace(
            PROFILE,
            model_name=text,
            notes=(text,),
            pytorch=(OperatorTime(operator=text, gpu_ms=1.0, gain_ms=1.0, **place),),
        ),
        replace(SAVED, model_name=text, file=text),
    )
