"""Shrinks a failing graph to a small script. Only `capture` imports torch."""
