"""Three turns of uneven length. Every second task pays all replies alike."""

import zlib

from rl_cli.environments import reward

DEFAULTS = {"max_tokens": 45, "temperature": 0.7, "group_size": 4}


def tasks(split):
    for number in range(60) if split == "train" else range(60, 80):
        yield {"prompt": "say " * (1 + number % 7) + " ".join(str(number)), "ties": number % 2 == 0}


async def play(episode):
    chat = episode.policy("yes no")
    reply = await chat.ask(episode.task["prompt"])
    reply = await chat.ask("a b " * (len(reply) % 4) + "c")
    if len(reply) % 2:
        await chat.ask("d e")


@reward
def varied(episode):
    return 0.3 if episode.task["ties"] else zlib.crc32(repr(episode.messages).encode()) % 100 / 100
