"""Programs for those who work on merbench itself. They are not installed with it."""
