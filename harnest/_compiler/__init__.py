"""From a `Graph` to a `Plan`, and finding the backend that takes it."""
