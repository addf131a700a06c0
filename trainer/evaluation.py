"""Scores a run's models on held-out tasks and writes the result."""

from collections.abc import Sequence

from .experiment import Experiment
from .files import Json
from .played import Played
from .runs import Run
from .stopping import StopSwitch
from .summary import prompt_of, summarise, transcript
from .verdict import judge

SAMPLES = 3


def record_evaluation(
    run: Run, experiment: Experiment, switch: StopSwitch, split: str, step: int, record: bool = True
) -> list[Played]:
    """Scores the model as it is now. Step 0 is the baseline."""
    with switch.interruptible():
        episodes = experiment.evaluate(split)
    if record:
        place = {"step": step, "split": split}
        run.append("episodes.jsonl", (place | transcript(episode) for episode in episodes))
        run.append("evals.jsonl", [place | {"tasks": len(episodes)} | summarise(episodes)])
    return episodes


def metric_of(figures: Json) -> str:
    return "reward" if figures["accuracy"] is None else "accuracy"


def write_result(run: Run, split: str, step: int, before: Sequence[Played], after: Sequence[Played]) -> None:
    baseline, final = summarise(before), summarise(after)
    metric = metric_of(baseline)

    def score(episode: Played) -> float | None:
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
    run.write("result.json", result)


def _sample(before: Played, after: Played) -> Json:
    return {
        "prompt": prompt_of(before),
        "before": before.reply,
        "after": after.reply,
        "reward_before": before.reward,
        "reward_after": after.reward,
    }
