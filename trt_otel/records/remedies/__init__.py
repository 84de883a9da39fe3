"""Remedies, each with a before and an after that a test runs on the real compiler."""
