"""Runs a command so that its Python processes are instrumented, with no change to their code."""
