"""Loads the model that learns: a base model with a LoRA adapter, or all of it trainable."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import GatedRepoError
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, GenerationConfig

from ..agent.errors import UsageError
from ..environments.extras import require_extra
from .config import Config
from .engine import decoder_layers
from .hardware import Hardware


class Learner:
    """Its trainable weights are always fp32, since a step is smaller than bf16 can show."""

    def __init__(self, config: Config, hardware: Hardware) -> None:
        self.hardware, self.finetune, self.sharded = hardware, config.finetune, config.shard
        self.name = config.base_model or hardware.default_model
        dtype = torch.float32 if self.finetune == "full" else hardware.dtype
        # A model that is to be sharded may not fit the device whole.
        model = load_model(
            self.name,
            dtype,
            torch.device("cpu") if self.sharded else hardware.device,
            self.finetune == "qlora",
        )
        with explained(self.name):
            self.tokenizer = AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
        self.eos_token_id = model.generation_config.eos_token_id
        self.generation_config = model.generation_config
        model.generation_config = (
            GenerationConfig()
        )  # the checkpoint's own sampling settings must not leak in
        self.base_hash = _hash(model.state_dict().values())
        self.context: int = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2**20

        torch.manual_seed(config.seed)
        if config.adapter:
            model = with_adapter(model, Path(config.adapter))
        if self.finetune == "full":
            model = (model.merge_and_unload() if config.adapter else model).requires_grad_()
        elif not config.adapter:
            lora = LoraConfig(
                r=config.lora_rank,
                lora_alpha=config.lora_alpha,
                target_modules="all-linear",
                task_type="CAUSAL_LM",
            )
            model = get_peft_model(model, lora)
        self.model = model.eval()
        self.causal_model = model if self.finetune == "full" else model.get_base_model()
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.start_hash = self.base_hash + (_hash(self.weights) if config.adapter else "")
        if self.sharded:
            self._shard()

    @contextmanager
    def running(self, trained: bool) -> Iterator[Any]:
        """The causal model as it is now, or as it was on the Hub."""
        if self.finetune == "full":
            with torch.autocast(
                self.hardware.device.type, torch.bfloat16, enabled=self.hardware.precision == "bf16"
            ):
                yield self.causal_model if trained else self._frozen_copy
        elif trained:
            yield self.causal_model
        else:
            with self.model.disable_adapter():
                yield self.causal_model

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        if self.finetune == "full":
            self.tokenizer.save_pretrained(folder)
            (folder / "generation_config.json").write_text(self.generation_config.to_json_string())

    def load(self, folder: Path) -> None:
        """Takes the trainable weights that a checkpoint or `save` wrote."""
        if self.finetune == "full":
            self.model.load_state_dict(
                load_model(str(folder), torch.float32, torch.device("cpu")).state_dict()
            )
        else:
            _load_adapter(self.model, folder)

    @cached_property
    def _frozen_copy(self) -> Any:
        model = load_model(self.name, self.hardware.dtype, self.hardware.device).requires_grad_(False)
        model.generation_config = GenerationConfig()
        return model

    def _shard(self) -> None:
        """Divides the frozen weights between the processes. Each keeps the whole adapter."""
        from torch.distributed import get_world_size, init_device_mesh
        from torch.distributed.fsdp import fully_shard

        for weight in self.weights:
            weight.data = weight.data.to(self.hardware.device)
        mesh = init_device_mesh(self.hardware.device.type, (get_world_size(),))
        for module in (*decoder_layers(self.causal_model), self.causal_model):
            fully_shard(module, mesh=mesh, ignored_params=set(self.weights))


def load_model(name: str, dtype: torch.dtype, device: torch.device, four_bit: bool = False) -> Any:
    if four_bit:
        require_extra("qlora", "bitsandbytes")
    if (Path(name) / "adapter_config.json").exists():
        raise UsageError(f"{name} is an adapter. Give it as --adapter, with its own model as --base-model.")
    options = (
        {
            "quantization_config": BitsAndBytesConfig(
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
            )
        }
        if four_bit
        else {}
    )
    with explained(name):
        model, report = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=dtype,
            device_map=device,
            trust_remote_code=False,
            use_kernels=False,  # on CUDA the default downloads code from the Hub, and fails offline
            output_loading_info=True,
            **options,
        )
    if missing := sorted(report["missing_keys"]):
        raise UsageError(
            f"{name} lacks weights such as {missing[0]}, so it is not a whole causal language model."
        )
    for module in model.modules() if four_bit else ():
        # bitsandbytes would repack a CPU's weights into a form that has no backward pass.
        module.support_avx512bf16_for_cpu = False
    return model.eval()


def with_adapter(model: Any, folder: Path) -> Any:
    if not (folder / "adapter_config.json").is_file():
        raise UsageError(f"There is no adapter in {folder}. Give a folder that peft or a run has saved.")
    config = LoraConfig.from_pretrained(str(folder))
    config.inference_mode = False
    with explained(str(folder)):
        adapted = PeftModel(model, config)
    _load_adapter(adapted, folder)
    return adapted.eval()


def _load_adapter(model: Any, folder: Path) -> None:
    try:
        report = model.load_adapter(str(folder), "default", is_trainable=True, torch_device="cpu")
        fits = not report.missing_keys and not report.unexpected_keys  # peft would only warn
    except RuntimeError:
        fits = False
    if not fits:
        raise UsageError(
            f"The adapter in {folder} does not fit this base model. Use the one it was trained on."
        )


def check_access(name: str) -> str:
    with explained(name):
        return str(AutoConfig.from_pretrained(name, trust_remote_code=False).model_type)


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if isinstance(error.__cause__, GatedRepoError):
            fix = f"It is gated: accept its terms at huggingface.co/{name}, then run `hf auth login`."
        else:
            cause = str(error).strip().splitlines()[0]
            fix = f"Give the Hub name of a causal language model, or a folder that holds one. ({cause})"
        raise UsageError(f"The model {name} could not be loaded. {fix}") from error


def _hash(weights: Iterable[torch.Tensor]) -> str:
    """Covers every weight, in seconds even for a large model: rows and columns are summed on the device."""
    digest = hashlib.sha256()
    for weight in weights:
        table = torch.atleast_2d(weight.detach()).flatten(1).contiguous()
        words = table.view(torch.int16) if table.itemsize > 1 else table.view(torch.int8)
        for axis in (0, 1):
            digest.update(words.sum(axis, dtype=words.dtype).cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
