"""Plumbing that knows nothing of graphs: threads, clocks, cancellation and wording."""
