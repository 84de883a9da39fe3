"""From a `torch.profiler` trace to a `Profile`. Nothing here imports torch."""
