"""Loads the public names on first use, so that `import trt_otel` costs next to nothing."""

from collections.abc import Callable
from importlib import import_module


def lazy_names(names_by_module: dict[str, list[str]]) -> Callable[[str], object]:
    """Returns a module `__getattr__` that finds each name in its submodule."""

    def load(name: str) -> object:
        for module, names in names_by_module.items():
            if name in names:
                return getattr(import_module(f"trt_otel.{module}"), name)
        raise AttributeError(f"module 'trt_otel' has no attribute {name!r}")

    return load
