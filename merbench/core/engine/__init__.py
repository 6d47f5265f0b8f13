"""Compiles pipelines to graphs, and computes their nodes."""
