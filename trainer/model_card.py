"""The model card of an export, from the run's own files."""

from pathlib import Path

from huggingface_hub import ModelCard, ModelCardData

from .files import Json
from .runs import Run


def model_card(run: Run, result: Json | None) -> ModelCard:
    spec = run.spec()
    config = spec["config"]
    base = config["base_model"]
    on_hub = not Path(base).is_absolute()
    measured = "No score on held-out tasks is recorded here."
    if result:
        metric, (low, high) = result["metric"], result["gain_interval"]
        measured = (
            f"On {result['tasks']} held-out tasks ({result['split']} split, greedy), {metric} went from "
            f"{result['baseline'][metric]:.3f} to {result['final'][metric]:.3f}. "
            f"The gain is {result['gain']:+.3f}, with a 95% interval of {low:+.3f} to {high:+.3f}: "
            f"{result['verdict'].replace('_', ' ')}."
        )
    names = (
        "method",
        "finetune",
        "loss_fn",
        "adv_estimator",
        "learning_rate",
        "batch_size",
        "group_size",
        "max_tokens",
        "seed",
    )
    settings = "\n".join(f"| {name} | {config[name]} |" for name in names)
    header = ModelCardData(base_model=base if on_hub else None, library_name="transformers", tags=["rl-cli"])
    return ModelCard(
        f"---\n{header.to_yaml()}\n---\n\n# {run.id}\n\n"
        f"{base if on_hub else Path(base).name}, trained with rl-cli on {spec['environment']} "
        f"for {run.status()['kept_step']} steps. The base model's licence applies.\n\n{measured}\n\n"
        f"The weights are fp32; loading them in a smaller type may lose part of the training.\n\n"
        f"| Setting | Value |\n|---|---|\n{settings}\n"
    )
