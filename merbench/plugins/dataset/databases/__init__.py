"""The licensed databases, as they lie on a user's disk."""
