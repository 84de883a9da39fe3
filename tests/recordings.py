"""Makes recordings from records, with no compiler."""

from pathlib import Path

from trt_otel.export.files import FullCopy


def write_compilations(events, directory):
    """Writes the spans to a new file in `directory`, whatever the sampler and the caps say."""
    copy = FullCopy(Path(directory))
    for event in events:
        copy.write(event)
