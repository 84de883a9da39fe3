"""Runs the graph that came into the compiler and the one that came out, and compares them."""
