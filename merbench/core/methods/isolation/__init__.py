"""Keeps one fold apart from the next, and one clip from the next."""
