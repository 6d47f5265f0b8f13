"""Writes a `TextTable` as LaTeX: `text` escapes and measures, `fitting` chooses the widths, and `writer` prints."""
