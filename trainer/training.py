"""A run from start to verdict, inside the trainer process."""

import shutil
from importlib.metadata import version
from pathlib import Path

from ..agent.errors import Failure
from ..environments.sources.copies import source_hash
from .config import Config
from .evaluation import record_evaluation, write_result
from .experiment import Experiment
from .files import Json
from .grpo import Trainer
from .jobs import open_with_splits
from .preflight import preflight
from .runs import Run
from .steps import RunSteps
from .stopping import StopSwitch

LIBRARIES = ("torch", "transformers", "trl", "peft")


def train(run: Run, switch: StopSwitch) -> None:
    with switch.interruptible():
        experiment, facts = _load(run, None)
    run.update_spec(**facts)
    config, split = experiment.config, run.spec()["split"]
    for notice in experiment.notices():
        run.warn(notice)
    if config.preflight:
        run.update_status(phase="preflight")
        with switch.interruptible():
            findings = preflight(experiment)["findings"]
        if errors := [f"{f['message']} {f['remedy']}" for f in findings if f["severity"] == "error"]:
            raise Failure(f"The preflight refused the run. {' '.join(errors)}")
    if config.eval_size:
        run.update_status(phase="baseline")
        before = record_evaluation(run, experiment, switch, split, 0)
    run.update_status(phase="training")
    step = _fit(run, experiment, switch)
    if config.eval_size:
        run.update_status(phase="evaluating", seconds_left=None)
        write_result(run, split, step, before, record_evaluation(run, experiment, switch, split, step))


def score_test(run: Run, switch: StopSwitch) -> None:
    with switch.interruptible():
        experiment, facts = _load(run, run.adapter)
    if changed := [name for name, value in run.spec()["hashes"].items() if facts["hashes"][name] != value]:
        raise Failure(
            f"The run cannot be scored on test: its {' and '.join(changed)} changed since it was trained."
        )
    run.update_status(phase="evaluating")
    step = run.status()["step"]
    before, after = (record_evaluation(run, experiment, switch, "test", at) for at in (0, step))
    write_result(run, "test", step, before, after)


def _load(run: Run, adapter: Path | None) -> tuple[Experiment, Json]:
    """The experiment, and what run.json records of it."""
    config = Config(**run.spec()["config"])
    environment, splits = open_with_splits(run.source(), config)
    experiment = Experiment(environment, splits, config, adapter, trains=adapter is None)
    return experiment, {
        "config": experiment.config.model_dump(),
        "device": experiment.hardware.device.type,
        "precision": experiment.hardware.precision,
        "path": experiment.path,
        "token_budget": experiment.engine.token_budget,
        "counts": {split: len(tasks) for split, tasks in experiment.tasks.items()},
        "dropped": splits.dropped | {"too_long": experiment.too_long},
        "hashes": {"model": experiment.model_hash, "environment": source_hash(run.source()), **splits.hashes},
        "versions": {name: version(name) for name in LIBRARIES},
    }


def _fit(run: Run, experiment: Experiment, switch: StopSwitch) -> int:
    """Trains, and keeps what was learned however training ends. Returns the steps taken."""
    steps = RunSteps(run, experiment, switch)
    trainer = Trainer(
        experiment.model, experiment.tokenizer, experiment.engine, experiment.hardware, experiment.config,
        run.path / "checkpoints", steps,
    )  # fmt: skip
    try:
        trainer.train()
    finally:
        if trainer.state.global_step:
            trainer.save_checkpoint()
            draft = run.path / ".adapter"
            experiment.model.save_pretrained(draft)
            shutil.rmtree(run.adapter, ignore_errors=True)
            draft.rename(run.adapter)
    return int(trainer.state.global_step)
