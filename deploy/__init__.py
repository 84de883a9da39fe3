"""The observability stack for a compile fleet. See docs/fleet.md."""
