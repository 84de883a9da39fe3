"""Writes the rules, dashboards and runbooks from `settings.py`."""
