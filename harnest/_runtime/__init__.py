"""Executing the core's tasks: attempts, drivers, streams and the `Runner`."""
