"""Where predictions meet the test labels: selection, intervals, comparisons and ranking."""
