"""Runs a compiled model to measure it. Nothing here runs unless `trt_otel.profile` is called."""
