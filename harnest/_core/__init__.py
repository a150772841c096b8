"""What a graph means, as pure functions: no I/O, no clock, no asyncio, no framework."""
