"""All that changes a compile: forbid fallback, force it, bisect it, reduce a failure."""
