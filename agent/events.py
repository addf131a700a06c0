"""What the agent reports while it works. Showing it is the caller's job."""

from dataclasses import dataclass
from typing import Any

from .usage import Usage


@dataclass(frozen=True)
class TextPiece:
    """More of a reply that is still arriving. A Notice after it means that this attempt was given up."""

    text: str


@dataclass(frozen=True)
class AssistantText:
    """The whole text of a reply, whether or not its pieces came before."""

    text: str


@dataclass(frozen=True)
class Spent:
    """The conversation's totals, after each reply."""

    usage: Usage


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


Event = TextPiece | AssistantText | Spent | ToolCall | ToolResult | Notice
