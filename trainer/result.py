"""What two evaluations of the same tasks show: the gain, how much of it is skill, and what limits it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from .files import Json
from .played import Played
from .summary import is_plain_answer, metric_of, prompt_of, right_but_unpaid, score_in, summarise
from .transcripts import dialogue, split_prompt
from .verdict import judge

SAMPLES = 3
SKILL = "any_format"  # the name of a reward that accepts the right answer however it is given
CONSTANT_FROM = 0.9

Scores = Sequence[float | None]


@dataclass(frozen=True)
class Evaluation:
    episodes: list[Played]  # one greedy episode a task
    tries: list[list[Played]]  # pass_k sampled episodes a task; empty unless asked for

    def best_tries(self, metric: str) -> Scores:
        scores = ([score_in(episode, metric) for episode in group] for group in self.tries)
        return [max((score for score in group if score is not None), default=None) for group in scores]


def compare(before: Evaluation, after: Evaluation) -> Json:
    baseline, final = summarise(before.episodes), summarise(after.episodes)
    metric = metric_of(baseline)
    pairs = list(zip(before.episodes, after.episodes, strict=True))
    strict = [[score_in(episode, metric) for episode in side.episodes] for side in (before, after)]
    result = {
        "tasks": len(pairs),
        "baseline": baseline,
        "final": final,
        "metric": metric,
        **judge(*strict),
        "skill": None,
        "format": None,
        "pass_at_k": None,
        "replies_changed": fmean(old.reply != new.reply for old, new in pairs),
        # The first tasks, whatever became of them: picked ones would flatter the run.
        "samples": [_sample(old, new) for old, new in pairs[:SAMPLES]],
    }
    if metric == "accuracy" and SKILL in baseline["rewards"]:
        skill = [[_skill(episode) for episode in side.episodes] for side in (before, after)]
        # Less the answers that were right but not accepted, so that the two gains add up to the whole.
        lost = [[*map(_difference, *side)] for side in zip(strict, skill, strict=True)]
        result |= {"skill": _paired(*skill), "format": _paired(*lost)}
    if before.tries:
        best = _paired(before.best_tries(metric), after.best_tries(metric))
        result["pass_at_k"] = {"k": len(before.tries[0])} | best
    return result | {"caveats": _caveats(result, before.episodes, after.episodes)}


def mean_of(scores: Scores) -> float | None:
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None


def _paired(before: Scores, after: Scores) -> Json:
    return {"baseline": mean_of(before), "final": mean_of(after), **judge(before, after)}


def _skill(episode: Played) -> float | None:
    return None if episode.reward is None else max(episode.rewards[SKILL], episode.rewards["correct"])


def _difference(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a - b


def _caveats(result: Json, before: list[Played], after: list[Played]) -> list[str]:
    """Ways in which a true gain can mean less than it seems to."""
    if result["verdict"] != "improved":
        return []
    caveats = []
    if result["skill"] and result["skill"]["verdict"] != "improved":
        caveats.append("No gain in skill is shown: the model may only have learned the format of the answer.")
    if not result["skill"] and (unpaid := right_but_unpaid(before)) >= max(0.05, result["gain"] / 4):
        caveats.append(
            f"Before training, {unpaid:.0%} of the replies gave the answer in a format that earned nothing, "
            "so that much of the gain may be format. A reward named any_format would tell."
        )
    ((reply, times),) = Counter(episode.reply.strip() for episode in after).most_common(1)
    if times >= CONSTANT_FROM * len(after) and result["final"]["accuracy"] != 1:
        caveats.append(
            f"The trained model gives one reply, {reply[:40]!r}, to {times / len(after):.0%} of the tasks, "
            "so it does no better than a constant answer."
        )
    elif answers := Counter(str(episode.expected) for episode in before if is_plain_answer(episode.expected)):
        ((answer, times),) = answers.most_common(1)
        if (
            times / len(before) > max(0.1, result["baseline"]["accuracy"] or 0)
            and result["metric"] == "accuracy"
        ):
            caveats.append(
                f"Always answering {answer[:40]!r} would score {times / len(before):.0%}, more than the "
                "starting model did."
            )
    was, now = result["baseline"]["cut_off"], result["final"]["cut_off"]
    if was - now > max(0.2, result["gain"] / 2):
        caveats.append(
            f"max_tokens cut off {was:.0%} of the replies before and {now:.0%} after, so some of the gain "
            "may be brevity."
        )
    return caveats


def _said(episode: Played) -> str:
    return dialogue(split_prompt(episode.messages)[1]) if episode.num_turns > 1 else episode.reply


def _sample(before: Played, after: Played) -> Json:
    return {
        "prompt": prompt_of(before),
        "before": _said(before),
        "after": _said(after),
        "reward_before": before.reward,
        "reward_after": after.reward,
    }
