"""Every variable and keyword, and how it is parsed."""
