"""Watches Torch-TensorRT: its entry points, phases, partitioners and engines."""
