"""Worker jobs that need torch but make no run."""

from pathlib import Path

from ..environments.sources.address import Source
from .config import Config
from .experiment import Experiment
from .export import export_run
from .files import Json
from .hardware import choose_hardware
from .jobs import open_with_splits
from .models import check_access
from .preflight import preflight as run_preflight
from .runs import find_run
from .summary import first_error, prompt_of, summarise
from .talking import Talker

ONE_PROCESS = {"num_processes": 1, "num_machines": 1, "machine_rank": 0, "shard": False}


def preflight(environment: str, config: Json) -> Json:
    notes: list[str] = []
    report = run_preflight(_experiment(environment, config, notes))
    report["findings"] += [{"severity": "warning", "message": note, "remedy": ""} for note in notes]
    return report


def evaluate(environment: str, config: Json, split: str) -> Json:
    notes: list[str] = []
    experiment = _experiment(environment, config, notes)
    episodes = experiment.evaluate(split)
    return {
        "base_model": config["adapter"] or experiment.learner.name,
        "warnings": notes,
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


def export(run: str, folder: str) -> Json:
    return export_run(find_run(run).require_trained(), Path(folder).expanduser().absolute())


def chat(run: str, max_tokens: int) -> Talker:
    return Talker(find_run(run).require_trained(), max_tokens)


def _experiment(environment: str, settings: Json, notes: list[str]) -> Experiment:
    config = Config.model_validate(settings | ONE_PROCESS)
    return Experiment(*open_with_splits(Source(environment), config), config, notes.append)
