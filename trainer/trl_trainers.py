"""TRL's GRPOTrainer and SFTTrainer, given our episodes and a cheaper way to the same gradient.

TRL keeps the losses, the optimiser, the schedule and what a checkpoint holds. Against the GRPO paper, the
defaults have no KL term, do not divide advantages by the group's deviation, and average over tokens (DAPO).

Every private name of TRL and its base classes that the project uses stands in this file.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from .advantages import Example
from .critic import Critic
from .experiment import Experiment
from .files import Json
from .gradient import gather_gradient
from .losses import LOSSES

# TRL's losses gather their metrics from every process, but here each process makes its own number of passes.
ALONE = SimpleNamespace(
    num_processes=1,
    parallelism_config=None,
    reduce=lambda tensor, reduction: tensor,
    gather=lambda tensor: tensor,
    gather_for_metrics=lambda tensor: tensor,
)
PLACEHOLDERS = 1024  # TRL insists on a data set, which training_step never reads


class Steps(Protocol):
    """The run's side of each step."""

    def examples(self) -> list[Example]: ...

    def finished(self, figures: Json) -> bool:
        """The optimiser has taken the step's updates. Returns whether to go on."""


class Stepping:
    """What both trainers do differently from TRL's."""

    args: Any
    state: Any
    accelerator: Any
    updates = 1  # for each batch

    def _arguments(self, experiment: Experiment, steps: int, folder: Path) -> dict[str, Any]:
        self.experiment = experiment
        return {
            "output_dir": str(folder),
            "max_steps": steps * self.updates,
            "learning_rate": experiment.config.learning_rate,
            "lr_scheduler_type": "constant",
            "seed": experiment.config.seed,
            "use_cpu": experiment.hardware.device.type == "cpu",
            "bf16": False,  # the weights already have the chosen type
            "activation_checkpointing": False,
            "router_aux_loss_coef": 0.0,
            "ignore_data_skip": True,
            "save_on_each_node": True,
            "save_strategy": "no",
            "logging_strategy": "no",
            "disable_tqdm": True,
            "report_to": [],
        }

    def fit(self: Any, steps: Steps, checkpoint: Path | None) -> None:
        self.steps = steps
        self.model._is_accelerate_prepared = True  # no wrapper: gather_gradient sums over the processes
        self.remove_callback(PrinterCallback)
        self.add_callback(_StepEnd(self))
        self.train(resume_from_checkpoint=checkpoint and str(checkpoint))

    @property
    def is_between_steps(self) -> bool:
        return bool(self.state.global_step % self.updates == 0)

    def training_step(self: Any, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        if self.model.training:
            self.model.eval()  # no dropout, and TRL then leaves the scaling of passes to us
        if self.is_between_steps:
            self.examples = self.steps.examples()
        self.figures = self.backward(self.examples)
        return torch.tensor(self.figures["loss"], device=self.args.device)

    def save(self: Any, folder: Path) -> None:
        """Writes weights, optimiser and schedule to a new folder."""
        self._save_checkpoint(self.model, None)
        (Path(self.args.output_dir) / f"checkpoint-{self.state.global_step}").rename(folder)

    @contextmanager
    def _alone(self: Any) -> Iterator[None]:
        accelerator, self.accelerator = self.accelerator, ALONE
        self._metrics["eval"].clear()
        try:
            yield
        finally:
            self.accelerator = accelerator

    def floating_point_ops(self, inputs: Any) -> int:
        return 0

    def store_flos(self) -> None:
        """It would wait for every process, and only one saves checkpoints."""

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """TRL would write one beside every checkpoint."""


class _StepEnd(TrainerCallback):
    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.trainer.is_between_steps and not self.trainer.steps.finished(self.trainer.figures):
            control.should_training_stop = True


class Reinforcing(Stepping, GRPOTrainer):
    def __init__(self, experiment: Experiment, folder: Path) -> None:
        config, learner = experiment.config, experiment.learner
        self.loss, self.updates = LOSSES[config.loss_fn], config.updates_per_batch
        arguments = GRPOConfig(
            **self._arguments(experiment, config.total_steps, folder),
            **self.loss.settings,
            loss_type=self.loss.loss_type,
            temperature=config.temperature,
            max_completion_length=config.max_tokens,
        )
        placeholders = Dataset.from_dict({"prompt": [""] * PLACEHOLDERS})
        super().__init__(
            learner.model, len, _on_one_gpu(arguments), placeholders, processing_class=learner.tokenizer
        )
        self.beta = config.kl_penalty_coef  # set late, or TRL would make a reference model of its own
        hidden_size = learner.causal_model.get_output_embeddings().in_features
        self.critic = (
            Critic(hidden_size, experiment.hardware.device) if config.adv_estimator == "gae" else None
        )

    def backward(self, examples: Sequence[Example]) -> Json:
        """Leaves the gradient of one update on the weights."""
        # Without a KL term an episode with no advantage adds nothing, though it counts in the denominator.
        needed = [example for example in examples if example.advantage or self.beta or self.critic]
        critic = self.critic if self.is_between_steps else None
        backward = partial(self._backward, len(examples), sum(e.num_tokens for e in examples), critic)
        shares_prefixes = self.experiment.engine.shares_prefixes
        figures = gather_gradient(
            self.experiment, needed, backward, shares_prefixes, critic.weights if critic else ()
        )
        if critic:
            critic.optimizer.step()
        return figures

    def _backward(
        self, episodes: int, tokens: int, critic: Critic | None, pack: list[Example], weight: float
    ) -> Tensor:
        engine, device = self.experiment.engine, self.experiment.hardware.device
        traces = [trace for example in pack for trace in example.traces]
        sizes = [example.num_tokens for example in pack]
        # TRL sees one row for each episode, holding just its sampled tokens.
        mask = (torch.arange(max(sizes)) < torch.tensor(sizes)[:, None]).to(device)
        rows = partial(torch.zeros(mask.shape, device=device).masked_scatter, mask)
        inputs = {
            "prompt_ids": mask[:, :0],
            "prompt_mask": mask[:, :0],
            "completion_ids": mask,
            "completion_mask": mask.long(),
            "advantages": torch.tensor([example.advantage for example in pack], device=device),
            "num_items_in_batch": torch.tensor(float(tokens), device=device),
        }
        sampled = torch.tensor([value for trace in traces for value in trace.log_probs], device=device)
        if self.beta:
            with torch.no_grad():
                inputs["ref_per_token_logps"] = rows(
                    engine.score(traces, self.temperature, trained=False).log_probs
                )
        log_probs, states = engine.score(traces, self.temperature)
        if self.is_between_steps:
            for example, part in zip(pack, log_probs.detach().split(sizes), strict=True):
                example.first_log_probs = part
        if critic:
            critic.judge(pack, states, weight / tokens)
        if weight:  # a pass that only keeps step has no history on this process
            first = _joined([example.first_log_probs for example in pack])
            inputs["old_per_token_logps"] = rows(sampled if self.loss.against_sampler else first)
            if self.critic:
                inputs["advantages"] = rows(_joined([example.token_advantages for example in pack]))
        self._log_probs = rows(log_probs)
        share = {"step": 1, "tokens": len(sampled) / tokens, "episodes": len(pack) / episodes}[
            self.loss.averages
        ]
        with self._alone():
            loss = self._compute_loss(self.model, inputs) * share * weight
        loss.backward()
        kl = sum(self._metrics["eval"]["kl"]) * len(sampled)
        return torch.stack([loss.detach(), (log_probs.detach() - sampled).abs().sum(), loss.new_tensor(kl)])

    def _get_per_token_logps_and_entropies(self, *_: Any, **__: Any) -> tuple[Tensor, Tensor, None]:
        # No loss that we offer reads the entropy, and the run estimates it from the sampled tokens.
        return self._log_probs, torch.zeros_like(self._log_probs), None

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.critic:
            self.critic.save(folder)

    def fit(self, steps: Steps, checkpoint: Path | None) -> None:
        if self.critic and checkpoint:
            self.critic.load(checkpoint)
        super().fit(steps, checkpoint)


class Supervising(Stepping, SFTTrainer):
    def __init__(self, experiment: Experiment, folder: Path) -> None:
        arguments = SFTConfig(
            **self._arguments(experiment, experiment.config.supervised_steps, folder),
            dataset_kwargs={"skip_prepare_dataset": True},
            average_tokens_across_devices=False,
            max_length=None,
        )
        placeholders = Dataset.from_dict({"input_ids": [[0]] * PLACEHOLDERS, "labels": [[0]] * PLACEHOLDERS})
        learner = experiment.learner
        super().__init__(
            learner.model,
            _on_one_gpu(arguments),
            train_dataset=placeholders,
            processing_class=learner.tokenizer,
        )

    def backward(self, examples: Sequence[Example]) -> Json:
        tokens = sum(example.num_tokens for example in examples)
        return gather_gradient(
            self.experiment, examples, partial(self._backward, tokens), shares_prefixes=False
        )

    def _backward(self, tokens: int, pack: list[Example], weight: float) -> Tensor:
        traces = [trace for example in pack for trace in example.traces]
        ids = pad_sequence([torch.tensor(trace.ids) for trace in traces], batch_first=True, padding_value=-1)
        labels = torch.full_like(ids, -100)
        for row, trace in enumerate(traces):
            labels[row, trace.sampled] = ids[row, trace.sampled]
        inputs = {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long(), "labels": labels}
        inputs = {name: tensor.to(self.experiment.hardware.device) for name, tensor in inputs.items()}
        with self._alone(), self.experiment.learner.running(trained=True) as model:
            loss = self.compute_loss(model, inputs, num_items_in_batch=tokens) * weight
        loss.backward()
        return torch.cat([loss.detach()[None], loss.new_zeros(2)])


def _on_one_gpu(arguments: Any) -> Any:
    """Given several, the trainer would wrap the model in DataParallel."""
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def _joined(parts: Sequence[Tensor | None]) -> Tensor:
    return torch.cat([part for part in parts if part is not None])
