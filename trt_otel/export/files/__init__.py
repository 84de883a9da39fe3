"""OTLP JSON Lines files."""
