"""Stored runs: the rules of durability (D) and of sessions (T6), once for every store."""
