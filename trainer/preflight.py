"""Samples the model that would be trained, and says whether a run could learn."""

import time
from collections.abc import Iterator
from statistics import fmean

from .advantages import is_useful
from .experiment import Experiment
from .files import Json
from .played import Played
from .summary import first_error, summarise, transcript

MOST_GROUPS = 64
MOST_ERRORS = 0.25


def preflight(experiment: Experiment) -> Json:
    """Plays a few groups, and more as long as all of them tie."""
    started = time.perf_counter()
    groups: list[list[Played]] = []
    size = min(max(experiment.config.batch_size, 4), 8)
    while len(groups) < MOST_GROUPS:
        groups += experiment.play_groups(len(groups) // size, size, "preflight")
        episodes = [episode for group in groups for episode in group]
        figures = summarise(episodes) | {
            "useful_groups": fmean(is_useful(group, experiment.config) for group in groups)
        }
        to_be_taught = experiment.config.supervised_steps and experiment.untouched
        if figures["useful_groups"] or to_be_taught or figures["errors"] > MOST_ERRORS * len(episodes):
            break
    findings = [
        {"severity": severity, "message": message, "remedy": remedy}
        for severity, message, remedy in _findings(experiment, episodes, figures)
    ]
    ranked = sorted(episodes, key=lambda episode: (episode.reward is not None, episode.reward))
    shown = {id(episode): episode for episode in (ranked[-1], ranked[len(ranked) // 2], ranked[0])}
    return {
        "ok": all(finding["severity"] != "error" for finding in findings),
        "findings": findings,
        "base_model": experiment.learner.name,
        "device": experiment.hardware.device.type,
        "path": experiment.path,
        "episodes": len(episodes),
        **figures,
        "seconds": round(time.perf_counter() - started, 1),
        "transcripts": [transcript(episode) for episode in shown.values()],
    }


def _findings(
    experiment: Experiment, episodes: list[Played], figures: Json
) -> Iterator[tuple[str, str, str]]:
    max_tokens, count = experiment.config.max_tokens, len(episodes)
    broken = figures["errors"] > MOST_ERRORS * count
    if figures["errors"]:
        message = f"{figures['errors']} of {count} episodes could not be scored. {first_error(episodes)}"
        yield (
            "error" if broken else "warning",
            message,
            "Fix the environment so that every reply gets a number.",
        )
    if not figures["useful_groups"] and not broken:
        message, remedy = explain_ties(figures, f"In {count} episodes")
        if experiment.config.supervised_steps and experiment.untouched:
            yield "warning", message, "The supervised steps may change that; a run checks again after them."
        else:
            yield "error", message, remedy
    if figures["cut_off"] > 0.25:
        message = f"{figures['cut_off']:.0%} of episodes were cut off at max_tokens={max_tokens}."
        yield "warning", message, "Raise max_tokens, unless the model is meant to learn to be brief."


def explain_ties(figures: Json, scope: str) -> tuple[str, str]:
    """Why no group had rewards that differ, and the remedy."""
    message = f"{scope}, every reply to a prompt earned the same reward, so there is nothing to learn from"
    if figures["accuracy"] == 1:
        return f"{message}: all were right.", "Use harder tasks."
    if figures["accuracy"] == 0:
        return (
            f"{message}: all were wrong.",
            "Use warm_start_steps, easier tasks, a larger base_model or a higher max_tokens.",
        )
    remedy = "Check that the reward reads the reply; then try other tasks or a higher temperature."
    return f"{message} (mean {figures['reward']:.3g}).", remedy
