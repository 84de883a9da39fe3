"""Watches the compiler from outside. Whatever changes a compile is in `control`."""
