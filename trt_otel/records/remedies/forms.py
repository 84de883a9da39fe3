"""Short ways to write the two commonest pairs: a rewritten `forward`, and a changed setting."""

from trt_otel.records.remedies.entry import (
    EVERY_RELEASE,
    FallsBack,
    Pair,
    Releases,
    in_forward,
    tidy,
)

MATRIX = "torch.randn(4, 8)"
IMAGE = "torch.randn(1, 2, 8, 8)"
INTEGERS = "torch.randint(0, 100, (4, 8))"
ANY_ROWS = "torch_tensorrt.Input(min_shape=(3, 8), opt_shape=(4, 8), max_shape=(16, 8))"
ANY_COLUMNS = "torch_tensorrt.Input(min_shape=(4, 4), opt_shape=(4, 8), max_shape=(4, 16))"

UNTIL_2_14 = Releases(last=(2, 14))
FROM_2_14 = Releases(first=(2, 14))
FROM_2_15 = Releases(first=(2, 15))
RTX = Releases(rtx=True)
WITH_CUMSUM = Releases(but_not=(2, 13))  # In 2.13, TensorRT-RTX refuses every cumsum.


def missing(operator: str) -> FallsBack:
    """The symptom of an operator with no converter."""
    return FallsBack("no_converter", operator)


def rejected(operator: str) -> FallsBack:
    """The symptom of a node that a validator refuses."""
    return FallsBack("converter_rejected", operator)


def rewrite(
    symptom: FallsBack,
    before: str,
    after: str,
    *,
    layers: str = "",
    settings: str = "",
    specs: str = "",
    releases: Releases = EVERY_RELEASE,
    tolerance: float = 1e-4,
    target_gpu: str = "",
    **inputs: str,
) -> Pair:
    """Two bodies of `forward`. Other keywords are its arguments; the default is a matrix, `x`."""
    return Pair(
        symptom=symptom,
        before=before,
        after=after,
        program=in_forward(
            inputs or {"x": MATRIX},
            layers=layers,
            settings=settings,
            specs=specs,
        ),
        releases=releases,
        tolerance=tolerance,
        target_gpu=target_gpu,
    )


def setting(
    symptom: FallsBack,
    before: str,
    after: str,
    *,
    forward: str,
    frontend: str = "export",
    layers: str = "",
    specs: str = "",
    releases: Releases = EVERY_RELEASE,
    **inputs: str,
) -> Pair:
    """Two sets of keywords for the compiler, with one body of `forward`."""
    program = in_forward(
        inputs or {"x": MATRIX},
        layers=layers,
        settings="**settings",
        frontend=frontend,
        specs=specs,
    )
    program = program.replace("CHANGE", tidy(forward).replace("\n", "\n" + " " * 8))
    if "min_block_size" in after:
        program = program.replace("min_block_size=1, ", "")
    return Pair(
        symptom=symptom,
        before=f"settings = dict({before})",
        after=f"settings = dict({after})",
        program=program.replace("with torch.no_grad():", "CHANGE\nwith torch.no_grad():"),
        releases=releases,
    )
