"""Writes the pages under docs/reference from the code. Run it with ``python -m tools.reference``."""
