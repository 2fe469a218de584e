"""MCP servers as tools. The SDK is imported only by a tool worker that serves one."""

from turnfleet_tools.mcp.config import mcp_servers
from turnfleet_tools.mcp.server import McpServer

__all__ = ["McpServer", "mcp_servers"]
