"""Importing this package loads the real compiler, in no-GPU mode."""

import tests.compiler  # noqa: F401
