"""Scores a run's models on held-out tasks and writes the result."""

import time

from .experiment import Experiment
from .result import Evaluation, compare
from .runs import Run
from .scorings import note_scoring
from .stopping import StopSwitch
from .summary import evaluation_figures, transcript


def record_evaluation(
    run: Run,
    experiment: Experiment,
    switch: StopSwitch,
    split: str,
    step: int,
    *,
    record: bool = True,
    for_result: bool = True,
) -> Evaluation:
    """Scores the model as it is now. Step 0 is the baseline."""
    started = time.perf_counter()
    with switch.interruptible():
        episodes = experiment.evaluate(split)
        tries = experiment.try_often(split) if for_result else []
    if step:  # a baseline may have been remembered
        run.update_status(seconds_to_score_a_task=(time.perf_counter() - started) / len(episodes))
    if record:
        place = {"step": step, "split": split}
        run.append("episodes.jsonl", (place | transcript(episode) for episode in episodes))
        run.append("evals.jsonl", [place | evaluation_figures(episodes)])
    return Evaluation(episodes, tries)


def write_result(run: Run, split: str, step: int, before: Evaluation, after: Evaluation, start: Run) -> None:
    """`before` is of the model that the run `start` began with."""
    began_with = start.spec()["config"]
    result = {
        "split": split,
        "step": step,
        "base_model": began_with["base_model"],
        "measured_against": began_with["adapter"],
        "goes_on_from": None if start.id == run.id else start.id,
        **compare(before, after),
    }
    earlier = run.result()
    if earlier and earlier["split"] != split:
        result[earlier["split"]] = earlier
    if split == "test" and run.writes:
        note_scoring(run.spec()["hashes"]["test"], run.id)
    run.write("result.json", result)
