"""Captures a profile, reads a trace, and charges its time. Only capturing needs torch."""
