"""Scripted turns, paid by a hash of the replies, so that no group ties and none can be skipped."""

import json
import zlib
from pathlib import Path
from typing import Any

from rl_cli.environments import Episode, reward


def tasks(split: str, data: str) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = json.loads(Path(data).read_text())
    return rows[1:] if split == "train" else rows[:1]


async def play(episode: Episode) -> None:
    chat = episode.policy()
    for text in (episode.task["prompt"], *episode.task["follow_ups"]):
        await chat.ask(text)


@reward
def hashed(episode: Episode) -> float:
    return zlib.crc32(repr(episode.messages).encode()) / 2**32
