"""Forbid fallback, force it, compare it with a baseline, bisect it."""
