"""Finds the slow causes: time or size that the user can remove from a compile."""
