"""Scores a run's models on held-out tasks and writes the result."""

from collections.abc import Sequence

from ..environments.episode import Episode
from .experiment import Experiment
from .files import Json, append_lines, write_json
from .runs import Run
from .stopping import StopSwitch
from .summary import prompt_of, summarise, transcript
from .verdict import judge

SAMPLES = 3


def record_evaluation(
    run: Run, experiment: Experiment, switch: StopSwitch, split: str, step: int
) -> list[Episode]:
    """Step 0 is the base model."""
    with switch.interruptible():
        episodes = experiment.evaluate(split, trained=step > 0)
    place = {"step": step, "split": split}
    append_lines(run.path / "evals.jsonl", [place | {"tasks": len(episodes)} | summarise(episodes)])
    append_lines(run.path / "episodes.jsonl", (place | transcript(episode) for episode in episodes))
    return episodes


def write_result(
    run: Run, split: str, step: int, before: Sequence[Episode], after: Sequence[Episode]
) -> None:
    baseline, final = summarise(before), summarise(after)
    metric = "reward" if baseline["accuracy"] is None else "accuracy"

    def score(episode: Episode) -> float | None:
        return episode.reward if metric == "reward" or episode.reward is None else episode.rewards["correct"]

    result = {
        "split": split,
        "step": step,
        "tasks": len(before),
        "base_model": run.spec()["config"]["base_model"],
        "baseline": baseline,
        "final": final,
        "metric": metric,
        **judge([*map(score, before)], [*map(score, after)]),
        # The first tasks, whatever became of them: picked ones would flatter the run.
        "samples": [_sample(old, new) for old, new in zip(before[:SAMPLES], after, strict=False)],
    }
    earlier = run.result()
    if earlier and earlier["split"] != split:
        result[earlier["split"]] = earlier
    write_json(run.path / "result.json", result)


def _sample(before: Episode, after: Episode) -> Json:
    return {
        "prompt": prompt_of(before),
        "before": before.reply,
        "after": after.reply,
        "reward_before": before.reward,
        "reward_after": after.reward,
    }
