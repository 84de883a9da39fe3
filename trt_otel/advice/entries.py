"""What the catalogue's files may hold. "Add a remedy" in CONTRIBUTING.md describes each key."""

import re
import textwrap
from typing import Annotated, NamedTuple

import msgspec

Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_]*$")]
Prose = Annotated[str, msgspec.Meta(pattern=r"\S")]
Version = Annotated[str, msgspec.Meta(pattern=r"^\d+\.\d+$")]

_KEPT, _REMOVED, _ADDED = "  ", "- ", "+ "


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    def _unwrap(self, *keys: str) -> None:
        """Prose may be wrapped in its file."""
        for key in keys:
            msgspec.structs.force_setattr(self, key, " ".join(getattr(self, key).split()))


class Reason(_Table, frozen=True):
    """Why a node or a site stays in PyTorch, and what generally helps."""

    name: Name
    meaning: Prose
    remedy: Prose

    def __post_init__(self) -> None:
        self._unwrap("meaning", "remedy")


class FallsBack(_Table, frozen=True, tag="fallback"):
    """The program leaves a node in PyTorch."""

    reason: str = ""
    operator: str = ""


class Untraced(_Table, frozen=True, tag="untraced"):
    """The program has a site with this cause, or with this reason."""

    cause: str


class Fails(_Table, frozen=True, tag="failure"):
    """A compile of the program fails, whether it raises or `torch.compile` swallows the error."""

    pattern: str


class Ignored(_Table, frozen=True, tag="ignored"):
    """The compiler drops this keyword of the program's."""

    keyword: str


class ChangesAnswer(_Table, frozen=True, tag="hazard"):
    """The compiled program gives another answer, for this cause."""

    cause: str


class Slow(_Table, frozen=True, tag="slow"):
    """A compile of the program has this slow cause."""

    cause: str


class Narrowed(_Table, frozen=True, tag="narrowed"):
    """The program saves a module that takes fewer shapes than it was compiled for."""


class Releases(_Table, frozen=True):
    """The releases of Torch-TensorRT that something applies to."""

    first: Version = ""
    last: Version = ""
    but_not: Version = ""
    rtx: bool | None = None

    def __str__(self) -> str:
        first, last = self.first, self.last
        if first and last:
            span = first if first == last else f"{first} to {last}"
        else:
            span = f"{first} and later" if first else f"{last} and earlier" if last else ""
        flavour = {None: "", True: "with TensorRT-RTX", False: "with standard TensorRT"}[self.rtx]
        gap = f"apart from {self.but_not}" if self.but_not else ""
        return " ".join(filter(None, (span or "every release", flavour, gap)))


class Forms(NamedTuple):
    """Source with the symptom, and without it."""

    before: str
    after: str


class Pair(_Table, frozen=True):
    """One whole program, as a diff: the `-` lines have the symptom, and the `+` lines do not."""

    symptom: FallsBack | Untraced | Fails | Ignored | ChangesAnswer | Slow | Narrowed
    program: str
    releases: Releases = Releases()
    target_gpu: Version = ""
    leaves: tuple[str, ...] = ()
    tolerance: float = 1e-4

    def __post_init__(self) -> None:
        marks = {line[:2].ljust(2) for line in self.program.splitlines()}
        if marks | {_KEPT} != {_KEPT, _REMOVED, _ADDED}:
            raise ValueError(
                "`program` needs a line that starts with `- ` and one that starts with `+ `, and "
                "every other line must start with two spaces"
            )

    @property
    def scripts(self) -> Forms:
        """Both programs, ready to run."""
        return _forms(self.program.splitlines())

    @property
    def change(self) -> Forms:
        """The lines that differ, with any between them."""
        lines = self.program.splitlines()
        return Forms(*(textwrap.dedent(form).rstrip() for form in _forms(lines[_changed(lines)])))

    def around(self, gap: str) -> str:
        """The program with this one line in place of the change."""
        lines = self.program.splitlines()
        changed = _changed(lines)
        code = lines[changed.start][2:]
        lines[changed] = [_KEPT + code.removesuffix(code.lstrip()) + gap]
        return _forms(lines).after

    @property
    def applies_to(self) -> str:
        """The releases and the GPU that have the symptom, in words. It is empty if all do."""
        gpu = f", for compute capability {self.target_gpu}" if self.target_gpu else ""
        return f"{self.releases}{gpu}" if gpu or self.releases != Releases() else ""


def _changed(lines: list[str]) -> slice:
    marked = [number for number, line in enumerate(lines) if line.startswith(("-", "+"))]
    return slice(marked[0], marked[-1] + 1)


def _forms(lines: list[str]) -> Forms:
    return Forms(*("".join(f"{ln[2:]}\n" for ln in lines if ln[:1] != other) for other in "+-"))


class Evidence(NamedTuple):
    """What a failed compile, a graph break or a hazard left behind, as text."""

    message: str = ""
    phase: str = ""
    files: str = ""
    operators: str = ""
    line: str = ""


class Sign(_Table, frozen=True):
    """One way to recognize a problem: a pattern for each field of `Evidence` that matters."""

    message: str = ""
    phase: str = ""
    files: str = ""
    operators: str = ""
    line: str = ""
    detail: str = ""

    def __post_init__(self) -> None:
        patterns = {field: _compiled(field, getattr(self, field)) for field in Evidence._fields}
        if not any(each.pattern for each in patterns.values()):
            raise ValueError("a sign with no pattern would fit everything")
        try:
            self.detail.format(**dict.fromkeys(patterns["message"].groupindex, ""))
        except LookupError as error:
            raise ValueError(f"`detail` may hold only named groups of `message`: {error}") from None

    def read(self, evidence: Evidence) -> str | None:
        """The detail, which may be empty, or None if the evidence is of something else."""
        found = re.search(self.message, evidence.message)
        if found and all(
            re.search(getattr(self, field), getattr(evidence, field), re.MULTILINE)
            for field in ("phase", "files", "operators", "line")
        ):
            return self.detail.format(**found.groupdict())
        return None


def _compiled(key: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ValueError(f"`{key}` is not a regular expression: {error}") from None


class Remedy(_Table, frozen=True):
    """One problem, how it is recognized, what to do about it, and the proof."""

    name: Name
    problem: Prose
    advice: Prose
    aliases: tuple[str, ...] = ()
    pairs: tuple[Pair, ...] = ()

    # What chooses it.
    reasons: tuple[str, ...] = ()
    default_for: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
    validators: tuple[str, ...] = ()
    inside: str = ""
    signs: tuple[Sign, ...] = ()
    keywords: tuple[str, ...] = ()

    # What else a failure's report says.
    at_the_call: bool = False
    edits_forward: bool = False
    excludable: bool = False

    def __post_init__(self) -> None:
        self._unwrap("problem", "advice")
        _compiled("inside", self.inside)

    @property
    def pointer(self) -> str:
        """The sentence that leads to its example, if it has one."""
        return f"`trt-otel explain {self.name}` shows an example." if self.pairs else ""

    @property
    def advice_and_pointer(self) -> str:
        return f"{self.advice} {self.pointer}".strip()


class RemedyFile(_Table, frozen=True):
    """A file of remedies, and the section of docs/remedies.md that they stand in."""

    section: Prose
    remedy: tuple[Remedy, ...]


class ReasonFile(_Table, frozen=True):
    """reasons.toml."""

    reason: tuple[Reason, ...]
