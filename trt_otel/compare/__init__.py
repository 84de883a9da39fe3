"""The one comparison behind `check` and `diff`."""
