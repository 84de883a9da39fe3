"""Loads the public names on first use, so that `import trt_otel` costs next to nothing."""

from collections.abc import Callable
from importlib import import_module


def lazy_names(
    public: list[str], names_by_module: dict[str, list[str]]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Returns a module's `__getattr__` and `__dir__`. A name of no listed module is a record."""

    def load(name: str) -> object:
        if name not in public:
            raise AttributeError(f"module 'trt_otel' has no attribute {name!r}")
        module = next((m for m, names in names_by_module.items() if name in names), "records")
        return getattr(import_module(f"trt_otel.{module}"), name)

    return load, lambda: [*public, "__version__"]
