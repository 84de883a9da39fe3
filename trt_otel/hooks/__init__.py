"""Watches the compiler from outside. Every difference between its releases lives here."""
