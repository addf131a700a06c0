"""Whether a run that has ended can go on, and with which config."""

from ..agent.errors import UsageError
from ..trainer.files import Json
from ..trainer.runs import Run


def resumed_config(run: Run, changes: Json) -> Json:
    from ..trainer.config import RESUMABLE, build_config  # pydantic is too slow for the quick commands

    if fixed := [name for name in changes if name not in RESUMABLE]:
        raise UsageError(
            f"{fixed[0]} cannot change within a run; only {', '.join(RESUMABLE)} can. "
            f"To go on with other settings, train with --base-model {run.id}."
        )
    config = dict(run.spec()["config"])
    options = config.pop("options")
    config |= {"num_epochs": None} if "total_steps" in changes else {}
    resumed, status = build_config(config | changes), run.status()
    completed = status["status"] == "completed"
    if completed and status["step"] < status["total_steps"]:
        raise UsageError(f"Run {run.id} ended early by itself. To go on, train with --base-model {run.id}.")
    if resumed.last_step < status["step"] or (completed and resumed.last_step == status["step"]):
        raise UsageError(
            f"Run {run.id} has taken all its steps. Give a higher --total-steps to train it further."
        )
    return resumed.model_dump() | {"options": options}
