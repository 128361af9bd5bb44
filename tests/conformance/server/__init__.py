"""A stdio MCP server with the tools, resources and prompts that the conformance suite calls."""
