"""The process: its state, the one way in for records, guards, patching, fork and exit."""
