"""Runs the tool calls that a policy makes."""

import inspect
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..agent.errors import Failure, UsageError
from .time_limit import EPISODE_REMEDY, Limited, TimeLimit, history_of

if TYPE_CHECKING:
    from ..agent.functions import Function

_MAX_DESCRIBED = 1024
_described: dict[tuple[Any, ...], "Function"] = {}


class Toolbox:
    def __init__(self, tools: Sequence[Callable[..., Any]]) -> None:
        described = [(_describe(fn), fn) for fn in tools]
        self._tools = {function.name: (function, fn) for function, fn in described}
        if len(self._tools) < len(described):
            raise ValueError("two tools have the same name")
        self.schemas: list[dict[str, Any]] = [function.schema for function, _ in described]

    async def run(self, name: str, arguments: str | dict[str, Any], episode: Limited) -> str:
        """The text that the policy gets back. A mistake of its own is a result for it to learn from."""
        if name not in self._tools:
            problem = f"there is no tool {name!r}" if name else "the tool call is malformed"
            return f"Error: {problem}. The tools are: {', '.join(self._tools)}."
        function, fn = self._tools[name]
        try:
            bound = function.bind(arguments)
            with TimeLimit(f"The tool {name}", episode, history_of(fn), EPISODE_REMEDY):
                result = fn(**bound)
                if inspect.isawaitable(result):
                    result = await result
        except UsageError as error:
            return f"Error: {error}"
        except (Failure, ConnectionError):
            # A broken service is not the policy's doing, so it must not turn into a low reward.
            raise
        except Exception as error:
            return f"Error: {type(error).__name__}: {error}"
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)


def _describe(fn: Callable[..., Any]) -> "Function":
    """Building a schema takes a millisecond, and `play` defines its tools anew in every episode."""
    from ..agent.functions import Function

    if not (inspect.isfunction(fn) or inspect.ismethod(fn)):
        return Function(fn)
    signature = inspect.signature(fn)
    if any(not isinstance(p.default, str | int | float | type | None) for p in signature.parameters.values()):
        return Function(fn)  # A mutable default belongs to one episode.
    key = (inspect.unwrap(fn).__code__, fn.__module__, fn.__name__, fn.__doc__, str(signature))
    if key not in _described:
        if len(_described) >= _MAX_DESCRIBED:
            _described.clear()
        _described[key] = Function(fn)
    return _described[key]
