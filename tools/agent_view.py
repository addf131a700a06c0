"""The tools as a model is given them: the same functions, with results cut down to what it needs."""

import functools
from collections.abc import Callable
from typing import Any

from ..trainer.files import Json
from .guardrails import check_call
from .inspector import Inspector
from .monitor import Monitor
from .review import Review
from .workbench import Workbench

# Calling these twice in a row with the same arguments is not a sign of a stuck model.
REPEATABLE = frozenset({"rl_wait"})

QUOTED_KEYS = ("transcripts", "samples", "task")
QUOTED_CHARACTERS = 400
QUOTED_ITEMS = 4


def agent_tools(workbench: Workbench, monitor: Monitor) -> list[Callable[..., Any]]:
    tools = [
        getattr(owner, name)
        for owner in (workbench, Inspector(workbench), monitor, Review())
        for name in vars(type(owner))
        if name.startswith("rl_")
    ]
    return [abridging(tool, functools.partial(check_call, workbench)) for tool in tools]


def abridging(
    tool: Callable[..., Json], check: Callable[[str, Json], None] = lambda name, arguments: None
) -> Callable[..., Any]:
    @functools.wraps(tool)
    def abridged(**arguments: Any) -> Any:
        check(tool.__name__, arguments)
        return abridge(tool(**arguments))

    return abridged


def abridge(value: Any, quoted: bool = False) -> Any:
    """Rounds numbers, and keeps only the two ends of whatever is quoted from episodes."""
    if isinstance(value, float):
        return float(f"{value:.4g}")
    if isinstance(value, dict):
        return {key: abridge(item, quoted or key in QUOTED_KEYS) for key, item in value.items()}
    if isinstance(value, list):
        if quoted and len(value) > QUOTED_ITEMS + 1:
            half = QUOTED_ITEMS // 2
            value = [*value[:half], f"[{len(value) - QUOTED_ITEMS} more]", *value[-half:]]
        return [abridge(item, quoted) for item in value]
    if quoted and isinstance(value, str) and len(value) > QUOTED_CHARACTERS:
        half = QUOTED_CHARACTERS // 2
        return f"{value[:half]} [{len(value) - QUOTED_CHARACTERS} characters left out] {value[-half:]}"
    return value
