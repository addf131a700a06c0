"""Worker jobs that need torch but make no run."""

from pathlib import Path

from ..agent.errors import UsageError
from ..environments.sources.address import Source
from .config import Config
from .experiment import Experiment
from .files import Json
from .hardware import choose_hardware
from .jobs import open_with_splits
from .models import check_access
from .preflight import preflight as run_preflight
from .runs import named_run
from .summary import first_error, prompt_of, summarise


def preflight(environment: str, config: Json) -> Json:
    experiment = _experiment(environment, Config(**config), None)
    report = run_preflight(experiment)
    report["findings"] += [
        {"severity": "warning", "message": text, "remedy": ""} for text in experiment.notices()
    ]
    return report


def evaluate(environment: str, config: Json, split: str) -> Json:
    """The base model may be a run, whose adapter is then scored."""
    name, adapter = config["base_model"], None
    if run := name and named_run(name):
        if not run.adapter.exists():
            raise UsageError(f"Run {run.id} has no adapter yet. Wait for it to end, or stop it.")
        name, adapter = run.id, run.adapter
        config = config | {"base_model": run.spec()["config"]["base_model"]}
    experiment = _experiment(environment, Config(**config), adapter)
    episodes = experiment.evaluate(split, trained=adapter is not None)
    return {
        "base_model": name or experiment.base_model,
        "split": split,
        "tasks": len(episodes),
        **summarise(episodes),
        "first_error": first_error(episodes),
        "samples": [{"prompt": prompt_of(e), "reply": e.reply, "reward": e.reward} for e in episodes[:3]],
    }


def hardware() -> Json:
    found = choose_hardware()
    return {
        "device": found.device.type,
        "name": found.name,
        "precision": found.precision,
        "memory_bytes": found.free_bytes(),
        "default_model": found.default_model,
    }


def model_access(name: str) -> Json:
    return {"detail": f"{name} is a {check_access(name)} model and can be loaded"}


def _experiment(environment: str, config: Config, adapter: Path | None) -> Experiment:
    return Experiment(*open_with_splits(Source(environment), config), config, adapter)
