"""The catalogue of reasons and remedies, as TOML files. CONTRIBUTING.md says how to add to it."""
