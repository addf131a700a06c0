"""The device, the precision that suits it, and how much work its memory holds."""

import platform
import resource
from dataclasses import dataclass
from typing import Any

import psutil
import torch

from ..agent.errors import UsageError
from .config import CPU_MODEL, GPU_MODEL


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    @property
    def default_model(self) -> str:
        return CPU_MODEL if self.device.type == "cpu" else GPU_MODEL

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return f"{platform.machine()}, {torch.get_num_threads()} threads"

    def free_bytes(self) -> int:
        if self.device.type == "cuda":
            reusable = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
            return torch.cuda.mem_get_info(self.device)[0] + reusable
        return psutil.virtual_memory().available

    def peak_bytes(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.device)

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)

    def token_budget(self, model_config: Any, keeps_logits: bool) -> int:
        """Tokens in one backward pass: enough to keep the device busy, within half of the free memory."""
        hidden = model_config.hidden_size
        inner = getattr(model_config, "intermediate_size", None)
        per_layer = 16 * hidden + 4 * (inner if isinstance(inner, int) else 4 * hidden)
        per_token = model_config.num_hidden_layers * per_layer * self.dtype.itemsize
        per_token += 16 * model_config.vocab_size * keeps_logits
        enough = 16384 if self.device.type == "cuda" else 1280
        return int(max(64, min(enough, self.free_bytes() // 2 // per_token)))

    def cache_slots(self, model_config: Any) -> int:
        """Tokens whose keys and values are held while sampling."""
        heads = getattr(model_config, "num_attention_heads", 1)
        dim = getattr(model_config, "head_dim", None) or model_config.hidden_size // heads
        kv_heads = getattr(model_config, "num_key_value_heads", None) or heads
        per_token = 2 * model_config.num_hidden_layers * kv_heads * dim * self.dtype.itemsize
        enough = 2**19 if self.device.type == "cuda" else 2**14
        return int(max(256, min(enough, self.free_bytes() // 5 // per_token)))


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device == "auto":
        device = next(name for name, found in present.items() if found)
    if not present[device]:
        raise UsageError(f"PyTorch {torch.__version__} finds no {device} device here. Use --device auto.")
    if precision == "auto":
        precision = "bf16" if _has_bf16(device) else "fp32"
    return Hardware(torch.device(device), precision)


def _has_bf16(device: str) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()
