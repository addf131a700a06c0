"""What the agent reports while it works. Showing it is the caller's job."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class AssistantText:
    text: str


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ToolResult:
    """`result` is the JSON value that the model gets; `error` is set if the call failed."""

    name: str
    result: Any
    error: str | None


@dataclass(frozen=True)
class Notice:
    """A retry, a compaction or a warning about the server."""

    text: str


Event = AssistantText | ToolCall | ToolResult | Notice
