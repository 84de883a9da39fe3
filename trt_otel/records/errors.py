"""The error that takes the place of a fallback."""

from collections.abc import Sequence

from trt_otel.records.compilation import Fallback


# Not a RuntimeError, AssertionError or TypeError: `torch.compile` swallows those.
class FallbackError(Exception):
    """Fallback is forbidden, and some nodes would have stayed in PyTorch."""

    def __init__(self, message: str, fallbacks: Sequence[Fallback] = ()) -> None:
        super().__init__(message)
        self.fallbacks = tuple(fallbacks)
