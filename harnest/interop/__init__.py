"""Harnest's messages in the types of other frameworks. Each module imports its own framework."""
