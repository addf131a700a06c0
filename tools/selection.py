"""Which of an agent's runs stands for its work. Code chooses, from the run files."""

from ..trainer.runs import ACTIVE, Run
from .monitor import validation_result


def choose_run(runs: list[Run]) -> Run | None:
    """The ended run with the best validation score, or without scores the one that got furthest.

    Scores on different tasks cannot be compared, so only runs on the tasks of the last measured one compete.
    """
    ended = [run for run in runs if run.status()["status"] not in ACTIVE]
    scores = {run: result["final"][result["metric"]] for run in ended if (result := validation_result(run))}
    if not scores:
        return max(reversed(ended), key=_progress, default=None)
    last_tasks = _tasks(list(scores)[-1])
    return max((run for run in scores if _tasks(run) == last_tasks), key=scores.__getitem__)


def needs_test_score(run: Run) -> bool:
    failed = run.status()["status"] == "failed"
    return not failed and run.trained.exists() and run.spec()["config"]["eval_size"] > 0


def _tasks(run: Run) -> tuple[object, ...]:
    spec = run.spec()
    return spec["environment_path"], spec["config"]["data"], spec["config"]["options"]


def _progress(run: Run) -> tuple[bool, bool]:
    status = run.status()["status"]
    return status == "completed", status == "stopped" and run.trained.exists()
