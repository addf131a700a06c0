"""Tasks, episodes and rewards. An environment file imports all that it needs from here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..agent.errors import Failure, UsageError

if TYPE_CHECKING:
    from .episode import Chat, Episode
    from .rewards import reward
    from .rows import read_rows

__all__ = ["Chat", "Episode", "Failure", "UsageError", "read_rows", "reward"]

# Imported on first use, because the command line passes through here just to list environments.
_HOMES = {"Chat": "episode", "Episode": "episode", "read_rows": "rows", "reward": "rewards"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
