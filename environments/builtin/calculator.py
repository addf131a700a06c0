"""Use a calculator tool, over several turns, on sums too large to do unaided."""

import random
import re
from collections.abc import Iterator
from typing import Any

from rl_cli.environments import Episode, UsageError, final_answer, last_number_is, reward, work_out

# The smallest models never call a tool unless they are shown how.
DEFAULTS = {"max_tokens": 56, "max_turns": 3, "batch_size": 4, "warm_start_steps": 10, "learning_rate": 2e-4}

SYSTEM = 'Use the calculator, then reply "The answer is N."'
NUMBER = re.compile(r"[*$]*(-?\d+(?:,\d{3})*)\$?(?: (?:bolts|coins|seeds))?")
QUESTIONS = {
    "What is {a} times {b}?": "{a} * {b}",
    "Multiply {a} by {b}, then add {c}.": "{a} * {b} + {c}",
    "Add {a} to {b}, then multiply by {c}.": "({a} + {b}) * {c}",
    "Subtract {c} from the product of {a} and {b}.": "{a} * {b} - {c}",
    "A depot has {a} crates of {b} bolts and {c} loose bolts. How many bolts is that?": "{a} * {b} + {c}",
    "A hall sells {a} tickets at {b} coins each and pays {c} in rent. What is left?": "{a} * {b} - {c}",
    "{a} adults and {b} children each plant {c} seeds. How many seeds are planted?": "({a} + {b}) * {c}",
}


def tasks(split: str, digits: int = 3) -> Iterator[dict[str, Any]]:
    """Questions about numbers of `digits` digits."""
    if not 2 <= digits <= 9:
        raise UsageError(f"--digits must be from 2 to 9, not {digits}.")
    rng = random.Random(split)
    for _ in range(500 if split == "test" else 4000):
        numbers = {name: rng.randrange(10 ** (digits - 1), 10**digits) for name in "abc"}
        question, expression = (text.format(**numbers) for text in rng.choice(list(QUESTIONS.items())))
        answer = calculate(expression)
        call = {
            "type": "function",
            "function": {"name": "calculate", "arguments": {"expression": expression}},
        }
        solution = [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "assistant", "content": f"The answer is {answer}."},
        ]
        yield {"prompt": question, "answer": answer, "solution": solution}


def calculate(expression: str) -> str:
    """Work out an expression with + - * / and brackets."""
    return str(work_out(expression).value)


async def play(episode: Episode) -> None:
    await episode.policy(SYSTEM, tools=[calculate]).ask(episode.task.get("prompt", ""))


@reward
def correct(episode: Episode) -> bool:
    """Only a number counts: `verify_math` would accept the question's own sum, not worked out."""
    number = NUMBER.fullmatch(final_answer(episode.reply) or "")
    return number is not None and number[1].replace(",", "") == str(episode.task["answer"])


@reward(weight=0)
def used_tool(episode: Episode) -> bool:
    results = [message["content"] for message in episode.messages if message["role"] == "tool"]
    return any(not result.startswith("Error") for result in results)


@reward(weight=0)
def any_format(episode: Episode) -> bool:
    """Tells a gain in skill from a gain in format."""
    return correct(episode) or last_number_is(episode.reply, episode.task["answer"])
