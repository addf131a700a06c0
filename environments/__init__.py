"""Tasks, episodes and rewards. An environment file imports all that it needs from here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..agent.errors import Failure, UsageError

if TYPE_CHECKING:
    from .episode import Chat, Episode
    from .hub import read_hub_rows
    from .judging import judge
    from .maths.arithmetic import work_out
    from .maths.extract import final_answer, has_box
    from .maths.verifier import check_math_answers, last_number_is, verify_math
    from .naming import singles_out
    from .partner import partner_endpoint
    from .rewards import reward
    from .rows import column_text, held_out, read_rows

__all__ = [
    "Chat",
    "Episode",
    "Failure",
    "UsageError",
    "check_math_answers",
    "column_text",
    "final_answer",
    "has_box",
    "held_out",
    "judge",
    "last_number_is",
    "partner_endpoint",
    "read_hub_rows",
    "read_rows",
    "reward",
    "singles_out",
    "verify_math",
    "work_out",
]

# Imported on first use, because the command line passes through here just to list environments.
_HOMES = {
    "Chat": "episode",
    "Episode": "episode",
    "check_math_answers": "maths.verifier",
    "column_text": "rows",
    "final_answer": "maths.extract",
    "has_box": "maths.extract",
    "held_out": "rows",
    "judge": "judging",
    "last_number_is": "maths.verifier",
    "partner_endpoint": "partner",
    "read_hub_rows": "hub",
    "read_rows": "rows",
    "reward": "rewards",
    "singles_out": "naming",
    "verify_math": "maths.verifier",
    "work_out": "maths.arithmetic",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
