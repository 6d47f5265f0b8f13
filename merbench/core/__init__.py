"""The runner: it knows the kinds of stage, and no method by name."""
