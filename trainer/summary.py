"""Figures and records of played episodes. An episode with an error is counted apart, never as a score."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, stdev

from ..environments.naming import singles_out
from .comparison import recorded_score
from .files import Json
from .played import Played


def summarise(episodes: Sequence[Played]) -> Json:
    scored = [episode for episode in episodes if episode.reward is not None]
    rewards = {name: fmean(e.rewards[name] for e in scored) for name in (scored[0].rewards if scored else ())}
    return {
        "reward": fmean(e.reward for e in scored if e.reward is not None) if scored else None,
        "accuracy": rewards.get("correct"),
        "rewards": rewards,
        "cut_off": fmean(episode.cut_off for episode in episodes),
        "errors": len(episodes) - len(scored),
    }


def metric_of(figures: Json) -> str:
    return "reward" if figures["accuracy"] is None else "accuracy"


def score_in(episode: Played, metric: str) -> float | None:
    return recorded_score(score_of(episode), metric)


def evaluation_figures(episodes: Sequence[Played]) -> Json:
    figures = summarise(episodes)
    scores = [score for one in episodes if (score := score_in(one, metric_of(figures))) is not None]
    error = stdev(scores) / sqrt(len(scores)) if len(scores) > 1 else None
    return {"tasks": len(episodes), **figures, "standard_error": error}


def is_plain_answer(answer: object) -> bool:
    return isinstance(answer, str | int | float) and answer != ""


def right_but_unpaid(episodes: Sequence[Played]) -> float:
    """The share that give the task's `answer` in some wording, though `correct` does not accept them."""
    wrong = (e for e in episodes if e.rewards.get("correct") == 0 and is_plain_answer(e.expected))
    return sum(singles_out(e.reply, str(e.expected)) for e in wrong) / len(episodes)


def first_error(episodes: Sequence[Played]) -> str | None:
    return next((episode.error for episode in episodes if episode.error), None)


def score_of(episode: Played) -> Json:
    return {"reward": episode.reward, "rewards": episode.rewards, "error": episode.error}


def transcript(episode: Played) -> Json:
    expected = {} if episode.expected is None else {"expected": episode.expected}
    return {"messages": episode.messages, **expected, **score_of(episode), "cut_off": episode.cut_off}


def prompt_of(episode: Played) -> str:
    """What the model was last told before its first reply."""
    prompt = ""
    for message in episode.messages:
        if message["role"] == "assistant" and episode.num_turns > 1:
            break
        if message["role"] == "user":
            prompt = message["content"]
    return prompt
