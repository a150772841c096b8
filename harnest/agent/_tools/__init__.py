"""What can be a tool: functions, graphs, MCP servers, and other frameworks' tools."""
