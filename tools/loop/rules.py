"""The planner that needs no LLM: it applies the remedies of the preflight and the diagnosis."""

from collections.abc import Iterator
from contextlib import suppress

from ...agent.errors import UsageError
from ...trainer.config import Config
from ...trainer.diagnosis import scaled_rate
from ...trainer.files import Json
from .journal import Idea
from .proposals import Situation

BARELY_MOVED = 0.5  # as a share of validation replies that training changed
USUAL_RATE = Config.model_fields["learning_rate"].default


def plan_by_rule(situation: Situation) -> Idea | None:
    """The first idea that the loop accepts, or None when none is left."""
    for hypothesis, changes in _candidates(situation):
        with suppress(UsageError):
            return situation.idea(hypothesis, changes, "rules")
    return None


def _candidates(situation: Situation) -> Iterator[tuple[str, Json]]:
    if not situation.journal.ideas:
        yield "The starting settings improve the model.", {}
        return
    last, config = situation.journal.ideas[-1], situation.config
    rate = config.learning_rate

    def faster(factor: float) -> Json:
        return {"learning_rate": scaled_rate(rate, factor)}

    for remedy in last.remedies:
        if remedy["fix"]:
            yield remedy["message"], remedy["fix"]
    if last.outcome in ("refused", "failed"):
        return  # no other setting mends a broken reward or tasks out of reach
    if last.verdict == "worse":
        yield "The model got worse, so the steps were too large.", faster(1 / 3)
    elif last.replies_changed is not None and last.replies_changed < BARELY_MOVED and not _near_top(last):
        yield (
            f"Only {last.replies_changed:.0%} of validation replies changed, so the steps were too small.",
            faster(10 if rate < USUAL_RATE else 3),
        )
    if last.outcome == "kept":
        yield "That worked, so more of the same, on other tasks, will help.", {}
        return
    if (last.gain or 0) > 0 or not last.verdict:
        yield (
            "The gain was too small to be sure of; twice the steps will tell.",
            {"total_steps": 2 * config.total_steps},
        )
    yield "The gain was too small to see, so larger steps are needed.", faster(10 if rate < USUAL_RATE else 3)
    yield "The gradient was too noisy, so each step needs more tasks.", {"batch_size": 2 * config.batch_size}
    yield "Groups that tie teach nothing, so they should be replaced.", {"refill_rounds": 2}
    yield "The model drifts from what it could do, so it needs a KL term.", {"kl_penalty_coef": 0.05}


def _near_top(idea: Idea) -> bool:
    """A model that is mostly right should leave most of its replies alone."""
    return idea.metric == "accuracy" and (idea.score or 0) > BARELY_MOVED
