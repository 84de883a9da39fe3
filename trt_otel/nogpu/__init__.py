"""Stand-ins for the GPU and its driver, so that a real build script runs without them."""
