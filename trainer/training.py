"""A run from start, or from its last checkpoint, to its verdict."""

import gc
from functools import partial
from importlib.metadata import version

from ..agent.errors import Failure
from ..environments.splits import Splits
from . import cluster
from .checkpoints import Checkpoints
from .config import Config
from .evaluation import record_evaluation, write_result
from .experiment import Experiment, hashes_of
from .files import Json
from .jobs import open_with_splits
from .preflight import preflight
from .result import Evaluation
from .runs import Run
from .steps import RunSteps
from .stopping import StopSwitch
from .trl_trainers import Reinforcing, Supervising

MODEL = ("base_model", "adapter", "finetune")
LIBRARIES = ("torch", "transformers", "trl", "peft")
LOCAL = {
    "base_model",
    "adapter",
    "data",
    "machine_rank",
    "main_process_ip",
    "token_budget",
}  # may differ by machine


def train(run: Run, switch: StopSwitch) -> None:
    experiment = _load(run, switch, trains=True)
    config, split = experiment.config, run.spec()["split"]
    progress = Checkpoints(run).restore()
    run.update_status(step=progress.step, total_steps=config.last_step)
    if not progress.step and not config.supervised_steps:
        _preflight(run, experiment, switch)
    before = Evaluation([], [])
    if config.eval_size:
        run.update_status(phase="baseline")
        before = record_evaluation(run, experiment, switch, split, 0, record=not progress.step)
    step = _fit(RunSteps(run, experiment, switch, progress))
    if config.eval_size:
        run.update_status(phase="evaluating", seconds_left=None)
        write_result(run, split, step, before, record_evaluation(run, experiment, switch, split, step), run)


def _score(split: str, run: Run, switch: StopSwitch) -> None:
    """Scores a run that has ended. On test, a chain of runs is measured from the first one's start."""
    first = run.spec().get("first_of_chain", run.id) if split == "test" else run.id
    start = Run(run.path.with_name(first))
    if start.id == run.id:
        experiment = _load(run, switch, trains=False)
    else:
        experiment, _ = _open(run, switch, False, {name: start.spec()["config"][name] for name in MODEL})
    run.update_status(phase="baseline")
    before = record_evaluation(run, experiment, switch, split, 0)
    run.update_status(phase="evaluating")
    if start.id != run.id:
        del experiment
        gc.collect()  # or both models would be held at once
        experiment = _load(run, switch, trains=False)
    experiment.load_weights(run.trained)
    step = run.status()["kept_step"]
    write_result(run, split, step, before, record_evaluation(run, experiment, switch, split, step), start)


score_validation = partial(_score, "validation")
score_test = partial(_score, "test")


def _fit(steps: RunSteps) -> int:
    """Trains, and publishes the weights to keep however training ends. Returns their step."""
    run, experiment, progress, checkpoints = steps.run, steps.experiment, steps.progress, steps.checkpoints
    config = experiment.config
    try:
        if progress.step:
            experiment.load_weights(checkpoints.path(progress.step))
            steps.validate_if_due()
        run.update_status(phase="training")
        if progress.step < config.supervised_steps and not progress.ended:
            steps.fit(Supervising(experiment, checkpoints.scratch), 0)
        if progress.step < config.last_step and not progress.ended:
            if progress.step and progress.step == config.supervised_steps:
                _preflight(run, experiment, steps.switch)
                run.update_status(phase="training")
            steps.fit(Reinforcing(experiment, checkpoints.scratch), config.supervised_steps)
        cluster.gather(None)  # the others wait here until the last checkpoint is written
    finally:
        kept = progress.best_step or max(checkpoints.steps(), default=0)
        if kept in checkpoints.steps():
            experiment.load_weights(checkpoints.path(kept))
            checkpoints.publish(run.trained, experiment.learner.save, steps.weight_bytes)
            run.update_status(kept_step=kept)
    return kept


def _preflight(run: Run, experiment: Experiment, switch: StopSwitch) -> None:
    if experiment.config.preflight:
        run.update_status(phase="preflight")
        with switch.interruptible():
            report = preflight(experiment)
        findings = report["findings"]
        run.update_status(findings=findings, estimate=report["estimate"])
        if errors := [f"{f['message']} {f['remedy']}" for f in findings if f["severity"] == "error"]:
            raise Failure(f"The preflight refused the run. {' '.join(errors)}")


def _open(run: Run, switch: StopSwitch, trains: bool, changes: Json) -> tuple[Experiment, Splits]:
    with switch.interruptible():
        config = Config(**run.spec()["config"] | changes)
        environment, splits = open_with_splits(run.source(), config)
        return Experiment(environment, splits, config, run.warn, trains), splits


def _load(run: Run, switch: StopSwitch, trains: bool) -> Experiment:
    """Records what the run is made of, or on a later start checks that it is still the same."""
    spec = run.spec()
    experiment, splits = _open(run, switch, trains, {})
    hashes = hashes_of(experiment, run.source(), splits)
    if changed := [name for name, value in spec.get("hashes", {}).items() if hashes[name] != value]:
        raise Failure(
            f"The run's {' and '.join(changed)} changed since it began. Restore them, or start a new run."
        )
    if len(set(map(repr, cluster.gather((hashes, experiment.config.model_dump(exclude=LOCAL)))))) > 1:
        raise Failure("The machines differ in model, tasks or settings. Run the same command on each.")
    run.update_spec(
        config=experiment.config.model_dump() | {"precision": experiment.hardware.precision},
        device=experiment.hardware.device.type,
        path=experiment.path,
        token_budget=experiment.engine.token_budget,
        kl_reference="base model",
        counts={split: len(tasks) for split, tasks in experiment.tasks.items()},
        dropped=experiment.dropped,
        hashes=hashes,
        versions={name: version(name) for name in LIBRARIES},
    )
    return experiment
