"""What an entry of the catalogue is made of. Programs are kept as text, so nothing loads torch."""

import re
import textwrap
from dataclasses import dataclass

_HOLE = re.compile(r"^( *)CHANGE$", re.MULTILINE)
_IMPORTS = {
    "math": "import math",
    "tempfile": "import tempfile",
    "torch": "import torch",
    "F": "import torch.nn.functional as F",
    "torchvision": "import torchvision",
    "transformers": "import transformers",
    "nn": "from torch import nn",
}


@dataclass(frozen=True)
class FallsBack:
    """The program leaves a node in PyTorch for this reason."""

    reason: str  # Empty for any, where it differs by release.
    operator: str = ""  # Part of its name, such as "aten.median".


@dataclass(frozen=True)
class Untraced:
    """The program has a site with this cause, or with this reason."""

    cause: str


@dataclass(frozen=True)
class Fails:
    """A compile of the program fails, whether it raises or `torch.compile` swallows the error."""

    pattern: str  # Searched for in the failure's type, cause and message.


@dataclass(frozen=True)
class Ignored:
    """The compiler drops this keyword of the program's."""

    keyword: str


Symptom = FallsBack | Untraced | Fails | Ignored


@dataclass(frozen=True, kw_only=True)
class Releases:
    """The releases of Torch-TensorRT that something applies to."""

    first: tuple[int, int] | None = None
    last: tuple[int, int] | None = None
    rtx: bool | None = None  # True for TensorRT-RTX alone, and False for standard TensorRT alone.
    but_not: tuple[int, int] | None = None

    def include(self, release: tuple[int, ...], rtx: bool) -> bool:
        """Whether this release, in this flavour, is one of them."""
        within = (self.first or release) <= release <= (self.last or release)
        return within and release != self.but_not and self.rtx in (None, rtx)

    def __str__(self) -> str:
        first, last = ("{}.{}".format(*end) if end else "" for end in (self.first, self.last))
        if first and last:
            span = first if first == last else f"{first} to {last}"
        else:
            span = f"{first} and later" if first else f"{last} and earlier" if last else ""
        flavour = {None: "", True: "with TensorRT-RTX", False: "with standard TensorRT"}[self.rtx]
        gap = "apart from {}.{}".format(*self.but_not) if self.but_not else ""
        return " ".join(filter(None, (span or "every release", flavour, gap)))


EVERY_RELEASE = Releases()


@dataclass(frozen=True, kw_only=True)
class Pair:
    """One program in two forms: the first has the symptom, and the second does not.

    `program` has one line that reads `CHANGE`, for which `before` or `after` is put. It needs no
    imports, and leaves the model's output in `result`. The proof repeats its assignments of tensors
    for further calls, so the inputs are random and compiling has a line of its own.
    """

    symptom: Symptom
    before: str
    after: str
    program: str
    releases: Releases = EVERY_RELEASE
    leaves: tuple[str, ...] = ()  # The reasons for which the second form may still fall back.
    tolerance: float = 1e-4  # How far the outputs may differ.
    target_gpu: str = ""  # The compute capability, if only that one has the symptom.

    def script(self, change: str) -> str:
        """The whole program with `before` or `after` in it, ready to run."""
        body = _HOLE.sub(lambda hole: textwrap.indent(tidy(change), hole[1]), tidy(self.program))
        both = f"{self.program}\n{self.before}\n{self.after}"
        used = [line for name, line in _IMPORTS.items() if re.search(rf"(?<![\w.]){name}\.", both)]
        # Importing it is what registers the backend of `torch.compile`.
        used.insert(len(used) - (_IMPORTS["nn"] in used), "import torch_tensorrt")
        return "\n".join(used) + "\n\n" + body + "\n"

    @property
    def applies_to(self) -> str:
        """The releases and the GPU that have the symptom, in words."""
        gpu = f", for compute capability {self.target_gpu}" if self.target_gpu else ""
        return f"{self.releases}{gpu}"


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """One problem, what to do about it, and the proof. With no pair, no rewrite is known."""

    name: str  # Unique, in snake case. It is the page's heading, and `explain` takes it.
    problem: str
    advice: str
    aliases: tuple[str, ...] = ()  # What else `explain` finds it by: calls, operators, causes.
    pairs: tuple[Pair, ...] = ()
    # What gives a fallback this remedy.
    operators: tuple[str, ...] = ()  # Those with no converter, such as "aten.median".
    calls: tuple[str, ...] = ()  # Calls that need it, whatever they were lowered to.
    validators: tuple[str, ...] = ()  # Under the names that a fallback's `detail` has.

    @property
    def edits_forward(self) -> bool:
        """Whether its examples change the model's own code."""
        return any(re.search(r"def forward.*\n +CHANGE", pair.program) for pair in self.pairs)


def tidy(source: str) -> str:
    """Source without the indentation and blank ends that a triple-quoted string gives it."""
    return textwrap.dedent(source).strip("\n").rstrip()


def in_forward(
    inputs: dict[str, str],
    *,
    layers: str = "",
    settings: str = "",
    frontend: str = "export",
    specs: str = "",
) -> str:
    """A program whose `CHANGE` is the body of `forward`.

    `inputs` gives the source of each argument, `layers` the body of `__init__`, and `settings`
    more keywords for the compiler. `frontend` is "export" or "torch_compile". `specs` is what
    export gets in place of the inputs, for dynamic shapes.
    """
    names = ", ".join(inputs)
    keywords = ", ".join(filter(None, ("min_block_size=1", settings)))
    lines = ["class Model(nn.Module):"]
    if layers:
        lines += ["    def __init__(self):", "        super().__init__()"]
        lines += [textwrap.indent(tidy(layers), " " * 8), ""]
    lines += [f"    def forward(self, {names}):", "        CHANGE", ""]
    lines += [f"{name} = {source}" for name, source in inputs.items()]
    if frontend == "export":
        lines += [f"inputs = [{specs or names}]"]
        call = f'torch_tensorrt.compile(Model().eval(), ir="dynamo", inputs=inputs, {keywords})'
    else:
        call = f'torch.compile(Model().eval(), backend="tensorrt", options=dict({keywords}))'
    lines += ["with torch.no_grad():", f"    compiled = {call}", f"    result = compiled({names})"]
    return "\n".join(lines)
