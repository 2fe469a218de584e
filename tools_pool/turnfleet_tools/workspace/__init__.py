"""Tools that give each conversation a folder to work in, and a sandboxed shell."""

from turnfleet_tools.workspace.options import Sandbox
from turnfleet_tools.workspace.toolset import workspace_tools

__all__ = ["Sandbox", "workspace_tools"]
