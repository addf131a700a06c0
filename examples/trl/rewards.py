"""Reward functions as TRL's GRPOTrainer takes them."""

from typing import Any

reward_weights = [1.0, 0.2]


def correct(completions: list[str], reversed_word: list[str], **kwargs: Any) -> list[float]:
    pairs = zip(completions, reversed_word, strict=True)
    return [float(completion.strip(" .\n").lower() == word) for completion, word in pairs]


def one_word(completions: list[str], **kwargs: Any) -> list[float]:
    return [float(len(completion.split()) == 1) for completion in completions]
