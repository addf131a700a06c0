"""The one schema for a run's settings."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from ..agent.errors import UsageError

GPU_MODEL = "Qwen/Qwen2.5-0.5B-Instruct"
CPU_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    base_model: str | None = Field(
        None,
        min_length=1,
        description=f"Hub name or folder of the model to train; {GPU_MODEL} on a GPU, {CPU_MODEL} on a CPU",
    )
    data: str | None = Field(None, min_length=1, description="File or folder for environments that read one")
    total_steps: int = Field(100, ge=1, le=10_000_000, description="Optimiser steps")
    batch_size: int = Field(8, ge=1, le=4096, description="Prompts a step")
    group_size: int = Field(8, ge=2, le=1024, description="Replies sampled for each prompt")
    learning_rate: float = Field(5e-5, gt=0, le=0.1, description="AdamW's learning rate")
    lora_rank: int = Field(16, ge=1, le=1024, description="Rank of the adapter on every linear layer")
    max_tokens: int = Field(256, ge=1, le=131_072, description="Token limit of one reply")
    max_turns: int = Field(8, ge=1, le=1000, description="Limit on the model's turns in one episode")
    temperature: float = Field(1.0, ge=0.01, le=10, description="Sampling temperature in training")
    kl_penalty_coef: float = Field(0.0, ge=0, le=100, description="Weight of the KL term to the base model")
    loss_fn: Literal["dapo", "grpo", "dr_grpo", "bnpo"] = Field("dapo", description="TRL's loss type")
    adv_estimator: Literal["grpo"] = Field("grpo", description="How rewards become advantages")
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of task order, sampling and the adapter")
    save_every: int = Field(50, ge=0, description="Steps between checkpoints; 0 saves only at the end")
    eval_every: int = Field(0, ge=0, description="Steps between scores on validation; 0 for none")
    eval_size: int = Field(256, ge=0, description="Held-out tasks to score; 0 skips evaluation")
    preflight: bool = Field(True, description="Check that the run can learn before it starts")
    device: Literal["auto", "cuda", "mps", "cpu"] = Field("auto", description="Where to train")
    precision: Literal["auto", "bf16", "fp32"] = Field("auto", description="Type of the frozen weights")
    token_budget: int | None = Field(
        None, ge=16, description="Tokens in one backward pass; set from free memory by default"
    )
    compile: bool | None = Field(
        None, description="Compile the model's layers; by default when the run is long enough to gain"
    )
    options: dict[str, Any] = Field(default_factory=dict, description="The environment's own options")

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_value_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        # A flag given without its value arrives as True, which pydantic would read as 1.
        if isinstance(value, bool) and info.field_name not in SWITCHES:
            raise ValueError("it needs a value")
        return value


SWITCHES = frozenset(
    name for name, field in Config.model_fields.items() if field.annotation in (bool, bool | None)
)
FIELDS = tuple(name for name in Config.model_fields if name != "options")


def build_config(settings: Mapping[str, Any], option_names: Iterable[str] = ()) -> Config:
    """Checks a flat mapping of config fields and environment options. Numbers may be given as text."""
    known = [*FIELDS, *option_names]
    for name in settings:
        if name not in known:
            nearest = difflib.get_close_matches(str(name), known, n=1, cutoff=0.5)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The settings are: {', '.join(known)}."
            raise UsageError(f"There is no setting {name!r}. {hint}")
    fields = {name: value for name, value in settings.items() if name in FIELDS}
    options = {name: value for name, value in settings.items() if name not in FIELDS}
    try:
        return Config(**fields, options=options)
    except ValidationError as error:
        problems = [
            f"{problem['loc'][0]} cannot be {problem['input']!r}: "
            f"{problem['msg'].removeprefix('Value error, ').replace('Input should', 'it should')}."
            for problem in error.errors()
        ]
        raise UsageError(" ".join(problems)) from None
