"""Keeps plugins apart from each other, and one fold apart from the next."""
