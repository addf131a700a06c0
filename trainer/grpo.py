"""TRL's GRPOTrainer, given our rollouts and a cheaper way to the same gradient.

TRL keeps the loss, the optimiser, the schedule and the checkpoints. Against the GRPO paper, the defaults
have no KL term, do not divide advantages by the group's deviation, and average over tokens (DAPO).

Every private name of TRL that the project uses stands in this file.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import torch
from datasets import Dataset
from torch import Tensor
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from ..agent.errors import Failure
from .advantages import Example
from .config import Config
from .engine import Engine
from .files import Json
from .hardware import Hardware
from .packing import make_packs


class Steps(Protocol):
    """The run's side of each step."""

    def examples(self, step: int) -> list[Example]:
        """Plays the episodes of a step, counted from 1."""

    def finished(self, step: int, figures: Json) -> bool:
        """The optimiser has stepped. Returns whether to go on."""


class Trainer(GRPOTrainer):
    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        engine: Engine,
        hardware: Hardware,
        config: Config,
        folder: Path,
        steps: Steps,
    ) -> None:
        arguments = GRPOConfig(
            output_dir=str(folder),
            max_steps=config.total_steps,
            learning_rate=config.learning_rate,
            lr_scheduler_type="constant",
            loss_type=config.loss_fn,
            beta=config.kl_penalty_coef,
            temperature=config.temperature,
            max_completion_length=config.max_tokens,
            seed=config.seed,
            save_strategy="steps" if config.save_every else "no",
            save_steps=config.save_every or 1,
            save_total_limit=2,
            use_cpu=hardware.device.type == "cpu",
            bf16=False,  # no autocast: the frozen weights already have the chosen type
            activation_checkpointing=False,
            logging_strategy="no",
            disable_tqdm=True,
            report_to=[],
        )
        arguments._n_gpu = min(arguments.n_gpu, 1)
        super().__init__(
            model,
            # TRL insists on a data set and a reward function, but training_step reads neither.
            reward_funcs=len,
            train_dataset=Dataset.from_dict({"prompt": [""] * 1024}),
            args=arguments,
            processing_class=tokenizer,
            callbacks=[_StepEnd(self)],
        )
        self.remove_callback(PrinterCallback)
        self.engine, self.steps = engine, steps
        self.figures: Json = {}
        self.adapter_weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.saved_step = 0

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Tensor:
        self.figures = self.backward(self.steps.examples(self.state.global_step + 1))
        return torch.tensor(self.figures["loss"], device=self.args.device)

    def backward(self, examples: Sequence[Example]) -> Json:
        """Leaves the gradient of a whole step on the adapter."""
        if self.model.training:
            self.model.eval()  # no dropout, and TRL then leaves the scaling of passes to us
        self.engine.begin_update()
        for weight in self.adapter_weights:
            weight.grad = torch.zeros_like(weight)  # Adam moves on a zero gradient too
        # Without a KL term an episode with no advantage adds nothing, though it counts in the denominator.
        needed = [example for example in examples if example.advantage or self.beta]
        tokens = sum(example.num_tokens for example in examples)
        totals = torch.zeros(2, device=self.args.device)
        for pack in make_packs(
            [e.traces for e in needed], self.engine.token_budget, self.engine.shares_prefixes
        ):
            totals += self._backward_pack([needed[index] for index in pack], len(examples), tokens)
        norm = torch.nn.utils.get_total_norm([weight.grad for weight in self.adapter_weights])
        if not norm.isfinite():
            raise Failure(
                "The gradient is not finite. Lower learning_rate, scale the rewards down or use --precision fp32."
            )
        loss, gap = totals.tolist()
        trained = sum(example.num_tokens for example in needed)
        figures = {"loss": loss, "grad_norm": norm.item(), "num_trained_tokens": trained}
        if trained:
            figures["log_prob_gap"] = gap / trained
        if divergences := self._metrics["eval"].get("kl"):
            figures["kl"] = sum(divergences) / len(divergences)
        self._metrics["eval"].clear()
        return figures

    def _backward_pack(self, pack: list[Example], step_episodes: int, step_tokens: int) -> Tensor:
        """Returns the pack's part of the loss, and how far its log-probs are in sum from the sampler's."""
        traces = [trace for example in pack for trace in example.traces]
        device = self.args.device
        # TRL sees one row for each episode, holding just its sampled tokens.
        lengths = torch.tensor([example.num_tokens for example in pack])
        mask = (torch.arange(int(lengths.max())) < lengths[:, None]).to(device)
        inputs = {
            "prompt_ids": mask[:, :0],
            "prompt_mask": mask[:, :0],
            "completion_ids": mask,
            "completion_mask": mask.long(),
            "advantages": torch.tensor([example.advantage for example in pack], device=device),
            "num_items_in_batch": torch.tensor(float(step_tokens), device=device),
        }
        sampled = torch.tensor([value for trace in traces for value in trace.log_probs], device=device)
        blank = torch.zeros(mask.shape, device=device)
        if self.beta:
            with torch.no_grad():
                reference = self.engine.log_probs(traces, self.temperature, trained=False)
            inputs["ref_per_token_logps"] = blank.masked_scatter(mask, reference)
        log_probs = self.engine.log_probs(traces, self.temperature)
        self._log_probs = blank.masked_scatter(mask, log_probs)
        # DAPO divides by the step's tokens itself; the other losses average over what they are shown.
        shares = {"dapo": 1.0, "bnpo": len(sampled) / step_tokens}
        loss = self._compute_loss(self.model, inputs) * shares.get(self.loss_type, len(pack) / step_episodes)
        loss.backward()
        return torch.stack([loss.detach(), (log_probs.detach() - sampled).abs().sum()])

    def _get_per_token_logps_and_entropies(self, *_: Any, **__: Any) -> tuple[Tensor, Tensor, None]:
        # No loss that we offer reads the entropy, and the run estimates it from the sampled tokens.
        return self._log_probs, torch.zeros_like(self._log_probs), None

    def floating_point_ops(self, inputs: Any) -> int:
        return 0

    def save_checkpoint(self) -> None:
        if self.state.global_step > self.saved_step:
            self._save_checkpoint(self.model, None)

    def _save_checkpoint(self, model: Any, trial: None) -> None:
        super()._save_checkpoint(model, trial)
        self.saved_step = self.state.global_step

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """TRL would write one beside every checkpoint."""


class _StepEnd(TrainerCallback):
    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self.trainer.steps.finished(state.global_step, self.trainer.figures):
            control.should_training_stop = True
