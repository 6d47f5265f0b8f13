"""From an experiment's file to its checked clips, folds and pipelines."""
