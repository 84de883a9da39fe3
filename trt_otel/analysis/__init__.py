"""Pure functions from graphs, errors and profiler traces to records."""
