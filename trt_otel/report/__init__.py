"""Reports of compiles, profiles and comparisons.

    records ──> builders ──> parts ──> renderers

The builders decide what is shown, in what order and in which words: `overview` for a recording,
with `selection`, `runs`, `cards` and `history`; `measured` for a profile; `changes` for a
comparison. The renderers `console`, `markdown` and `page` know only the kinds of part in `parts`.
`document` writes the records as JSON, in the builders' order and with their words.
"""
