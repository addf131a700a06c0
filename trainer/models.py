"""Loads a base model and puts a LoRA adapter on it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import GatedRepoError
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from ..agent.errors import Failure, UsageError
from .hardware import Hardware

# A fixed alpha keeps the best learning rate about the same at every rank.
LORA_ALPHA = 32


@dataclass(frozen=True)
class Base:
    model: Any
    tokenizer: Any
    eos_token_id: int | list[int] | None
    hash: str


def load_base(name: str, hardware: Hardware) -> Base:
    with _explained(name):
        model, report = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=hardware.dtype,
            device_map=hardware.device,
            trust_remote_code=False,
            use_kernels=False,  # on CUDA the default downloads code from the Hub, and fails offline
            output_loading_info=True,
        )
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if missing := sorted(report["missing_keys"]):
        raise UsageError(
            f"{name} lacks weights such as {missing[0]}, so it is not a whole causal language model."
        )
    if getattr(model, "peft_config", None):
        raise UsageError(f"{name} is an adapter. Give the model that it was trained from as base_model.")
    eos_token_id = model.generation_config.eos_token_id
    model.generation_config = GenerationConfig()  # the checkpoint's own sampling settings must not leak in
    return Base(model.eval(), tokenizer, eos_token_id, _hash(model))


def check_access(name: str) -> str:
    with _explained(name):
        return str(AutoConfig.from_pretrained(name, trust_remote_code=False).model_type)


def new_adapter(model: Any, rank: int, seed: int) -> PeftModel:
    torch.manual_seed(seed)
    config = LoraConfig(r=rank, lora_alpha=LORA_ALPHA, target_modules="all-linear", task_type="CAUSAL_LM")
    return get_peft_model(model, config).eval()  # peft keeps the adapter in fp32


def saved_adapter(model: Any, folder: Path) -> PeftModel:
    config = LoraConfig.from_pretrained(str(folder))
    config.inference_mode = False
    adapted = PeftModel(model, config)
    report = adapted.load_adapter(str(folder), "default", is_trainable=True, torch_device=str(model.device))
    if report.missing_keys or report.unexpected_keys:
        raise Failure(f"The adapter in {folder} does not fit its base model, which must have changed.")
    return adapted.eval()


def context_length(model: Any) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2**20


def _hash(model: Any) -> str:
    """Covers the config and every weight, in seconds even for a large model: rows are summed on the device."""
    settings = {key: value for key, value in model.config.to_dict().items() if key != "_name_or_path"}
    digest = hashlib.sha256(repr(sorted(settings.items())).encode())
    for weight in model.state_dict().values():
        words = torch.atleast_2d(weight).flatten(1).contiguous().view(torch.int16)
        for axis in (0, 1):
            digest.update(words.sum(axis, dtype=torch.int16).cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if isinstance(error.__cause__, GatedRepoError):
            fix = f"It is gated: accept its terms at huggingface.co/{name}, then run `hf auth login`."
        else:
            cause = str(error).strip().splitlines()[0]
            fix = f"Give the Hub name of a causal language model, or a folder that holds one. ({cause})"
        raise UsageError(f"The model {name} could not be loaded. {fix}") from error
