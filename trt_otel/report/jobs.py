"""What is said of a job: how its time divides between imports, exports, compiles and the rest."""

from collections import Counter

from trt_otel.records.job import Job
from trt_otel.report import units
from trt_otel.report.parts import Facts, Group, Line, Words

_LABELS = {
    "import": "imports",
    "export": "export",
    "compile": "compiling",
    "save": "saving",
    "unattributed": "the rest",
}
_REMARKS = {
    "export": "in your own calls of torch.export.export",
    "unattributed": "in which nothing was seen, such as loading weights or calling the model",
}
_LONGEST_IMPORTS = 3


def group(job: Job, is_latest_of_several: bool) -> Group:
    facts: dict[str, Line] = {
        label: [units.duration(job.part_seconds[part]), " ", Words(_remark(job, part), "aside")]
        for part, label in _LABELS.items()
        if part in job.part_seconds
    }
    facts["trace"] = Words(job.trace_id, "exact")
    time = units.duration(job.seconds)
    title: list[Line] = [
        Words("The latest job" if is_latest_of_several else "The job", "strong"),
        Words(job.command, "exact"),
        f"its first {time}" if job.exit_code is None else time,
        Words(f"exit code {job.exit_code}" if job.exit_code else "", "badge", "bad"),
    ]
    return Group(title, [Facts.of(facts)], "job")


def _remark(job: Job, part: str) -> str:
    if part != "import":
        return _REMARKS.get(part, "")
    by_process: dict[int | None, Counter[str]] = {}
    for phase in job.phases:
        if phase.name == "import":
            packages = by_process.setdefault(phase.pid, Counter())
            packages[phase.subject] += phase.end_ns - phase.start_ns
    slowest = max(by_process.values(), key=Counter.total, default=Counter())
    longest = slowest.most_common(_LONGEST_IMPORTS)
    listed = ", ".join(f"{name} {units.duration(ns / 1e9)}" for name, ns in longest)
    return listed and f"({listed})"
