"""The `trt-otel` command: arguments and exit codes."""
