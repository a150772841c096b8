"""The model calls and tool calls that an imported node makes, as a host sees and guards them."""
