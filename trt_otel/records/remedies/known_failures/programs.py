"""Programs for the pairs whose change is outside `forward`."""

from trt_otel.records.remedies.entry import tidy

_LINEAR = "model = nn.Sequential(nn.Linear(8, 8), nn.ReLU()).eval()\nx = torch.randn(2, 8)"


def calling_the_compiler(setup: str = _LINEAR, result: str = "compiled(x)") -> str:
    """A program whose `CHANGE` makes `compiled` from the `model` and the `x` of `setup`."""
    return f"{tidy(setup)}\nwith torch.no_grad():\n    CHANGE\n    result = {result}"


def with_forward(body: str, x: str = "torch.randn(2, 8)") -> str:
    """The `setup` of a model with this body of `forward(self, x)`."""
    lines = ["class Model(nn.Module):", "    def forward(self, x):", f"        {body}", ""]
    return "\n".join([*lines, "model = Model().eval()", f"x = {x}"])


def compiling(settings: str = "", *, inputs: str = "x", model: str = "model") -> str:
    """The line that makes `compiled`."""
    keywords = ", ".join(filter(None, (f"inputs=[{inputs}]", "min_block_size=1", settings)))
    return f"compiled = torch_tensorrt.compile({model}, {keywords})"
