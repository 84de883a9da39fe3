"""Finds the known ways in which lowering changes a model's answer. The model is never run."""
