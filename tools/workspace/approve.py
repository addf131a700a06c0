"""How a tool asks for the user's consent."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Proposal:
    action: str
    """Such as "Run this command"."""
    text: str
    is_diff: bool = False


Approve = Callable[[Proposal], None]
"""Returns if the user agrees. Otherwise it raises a UsageError that is meant for the model."""
