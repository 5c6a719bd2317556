"""The memory tools for a language model: their JSON schemas, and a dispatcher for its calls."""

from recalld.client.tools.dispatcher import MemoryTools, ToolResult

__all__ = ["MemoryTools", "ToolResult"]
