"""From the exception of a failed compile to its line, its cause and a remedy."""
