"""Stand-ins for the GPU driver, so that the real compiler runs without one."""
