"""The catalogue of failures that have been seen before, each with its cause and its remedy."""
