"""Every remedy, by the section of the page that it stands in."""

from trt_otel.records.remedies import operators, untraced
from trt_otel.records.remedies.entry import Remedy

SECTIONS: dict[str, tuple[Remedy, ...]] = {
    "Operators with no converter": operators.REMEDIES,
    "Code that torch.compile keeps from the compiler": untraced.REMEDIES,
}

REMEDIES = tuple(remedy for section in SECTIONS.values() for remedy in section)
