"""Reads recordings, and reads and writes baselines."""
