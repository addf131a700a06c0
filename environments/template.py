"""The source that `rl-cli new` writes."""

TEMPLATE = '''\
"""Add two numbers. (Replace this line: it is the description in the list of environments.)"""

import random
import re

from rl_cli.environments import Episode, reward

# Suggested settings. Flags override them.
DEFAULTS = {"max_tokens": 32}


def tasks(split: str, largest: int = 99):
    """Yield the tasks of "train" or "test". Each further parameter is a flag: --largest 999."""
    rng = random.Random(split)
    for _ in range(2000 if split == "train" else 300):
        a, b = rng.randint(0, largest), rng.randint(0, largest)
        # The model sees only the prompt. The other keys are for the rewards.
        yield {"prompt": f"What is {a} + {b}?", "answer": str(a + b)}


@reward
def correct(episode: Episode) -> bool:
    """The mean of the reward with this name is reported as accuracy."""
    numbers = re.findall(r"-?\\d+(?:\\.\\d+)?", episode.reply.replace(",", ""))
    return bool(numbers) and numbers[-1] == str(episode.task["answer"])


@reward(weight=0)
def length(episode: Episode) -> int:
    """Weight 0 makes a metric: it is logged, and teaches nothing."""
    return episode.num_tokens
'''
