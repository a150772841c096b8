"""Running tasks and steps. Written once, and called by every backend."""
