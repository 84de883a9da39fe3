"""Watches `torch.compile`: its frames, and what it keeps from the compiler."""
