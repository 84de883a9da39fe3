"""Every remedy, by the section of the page that it stands in."""

from trt_otel.records.remedies import (
    attention,
    dtypes,
    fourier,
    indexing,
    layers,
    maths,
    ordering,
    pooling,
    running_totals,
    sampling,
    settings,
    shapes,
    targets,
    untraced,
)
from trt_otel.records.remedies.entry import Remedy
from trt_otel.records.remedies.known_failures import catalogue as failures
from trt_otel.records.remedies.known_failures import ignored_settings

SECTIONS: dict[str, tuple[Remedy, ...]] = {
    "Sorting, searching and counting": ordering.REMEDIES,
    "Running totals": running_totals.REMEDIES,
    "Pooling": pooling.REMEDIES,
    "Resizing, sampling and detection": sampling.REMEDIES,
    "Other layers": layers.REMEDIES,
    "Indexing": indexing.REMEDIES,
    "Shapes": shapes.REMEDIES,
    "Dtypes": dtypes.REMEDIES,
    "Fourier transforms and complex numbers": fourier.REMEDIES,
    "Maths and random numbers": maths.REMEDIES,
    "Attention and experts": attention.REMEDIES,
    "Inside transformers": attention.IN_TRANSFORMERS,
    "Turing GPUs, branches and in-place changes": targets.REMEDIES,
    "Settings": settings.REMEDIES,
    "Code that torch.compile keeps from the compiler": untraced.REMEDIES,
    "Compiles that fail": failures.REMEDIES,
    "Settings that have no effect": ignored_settings.REMEDIES,
}

REMEDIES = tuple(remedy for section in SECTIONS.values() for remedy in section)
