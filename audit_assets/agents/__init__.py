"""The MCP server, through which an agent reads only what can be trusted."""
