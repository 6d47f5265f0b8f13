"""The toolkit for networks."""
