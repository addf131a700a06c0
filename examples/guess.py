"""Find a hidden number with a tool that says higher or lower."""

from collections.abc import Iterator
from typing import Any

from rl_cli.environments import Episode, reward

DEFAULTS = {"max_tokens": 48, "max_turns": 5}


def tasks(split: str, span: int = 8) -> Iterator[dict[str, Any]]:
    for low in range(100) if split == "train" else range(100, 120):
        for secret in range(low, low + span):
            yield {"low": low, "high": low + span - 1, "secret": secret}


async def play(episode: Episode) -> None:
    task = episode.task

    def guess(number: int) -> str:
        """Try a number."""
        episode.state["found"] = number == task["secret"]
        return "right" if episode.state["found"] else "higher" if number < task["secret"] else "lower"

    chat = episode.policy("Find the hidden number with the tool.", [guess])
    await chat.ask(f"It is from {task['low']} to {task['high']}.")


@reward
def correct(episode: Episode) -> bool:
    return bool(episode.state.get("found"))
