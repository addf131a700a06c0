"""Picks the fastest engine whose log-probs and gradient agree with the plain model's."""

import logging
import random
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from .engine import Engine
from .fast.engine import FastEngine
from .fast.twin import Unsupported
from .general import GeneralEngine
from .hardware import Hardware
from .tokens import Request, Trace

# What rounding can explain: the mean difference of the log-probs, and the relative one of the gradient.
TOLERANCE = {"fp32": (1e-3, 1e-2), "bf16": (0.15, 0.5)}

log = logging.getLogger(__name__)


def choose_engine(
    model: Any,
    stop_ids: Collection[int],
    hardware: Hardware,
    token_budget: int | None,
    compiled: bool,
    text: list[int],
) -> tuple[Engine, str | None]:
    """The engine, and a note for the user where it is not the first choice. `text` is a few dozen real tokens."""
    config = model.config.get_text_config()
    budget = token_budget or hardware.token_budget(config, keeps_logits=True)
    general = GeneralEngine(model, stop_ids, budget, hardware.cache_slots(config))
    cuda = hardware.device.type == "cuda"
    note = None
    # Compiled layers and the CUDA decoder both need a C compiler, so the last attempt uses neither.
    for graphs, compiles in dict.fromkeys([(cuda, compiled), (cuda, False), (False, False)]):
        try:
            engine = FastEngine(model, stop_ids, hardware, token_budget, graphs, compiles)
            _check(model, engine, general, text, *TOLERANCE[hardware.precision])
        except Exception as error:  # any model's code runs here, and the general path is always right
            log.warning(
                "The fast path failed its probe (graphs=%s, compiled=%s)", graphs, compiles, exc_info=True
            )
            reason = str(error) if isinstance(error, Unsupported) else f"it raised {type(error).__name__}"
            note = f"Running without {'compiled layers' if compiles else 'CUDA graphs'}, which is slower: {reason}."
            engine = None  # type: ignore[assignment]
        else:
            return engine, note
    return general, f"This model takes the slower general path, because {reason}."


def _check(model: Any, engine: Engine, plain: Engine, text: list[int], most_gap: float, most_error: float) -> None:
    """Samples from two prompts with a common start, then scores the replies, as training will."""
    half = len(text) // 2
    prompts = [text, text, text[:half] + random.Random(0).sample(text, half // 2)]
    samples = engine.sample([Request(ids, 6, seed, len(ids)) for seed, ids in enumerate(prompts)], 1.0)
    traces = [Trace(list(ids)) for ids in prompts]
    for trace, sample in zip(traces, samples, strict=True):
        trace.add_reply(sample)
    weights = [weight for weight in model.parameters() if weight.requires_grad]

    def scored(by: Engine) -> tuple[Tensor, Tensor]:
        log_probs = by.log_probs(traces, 1.0)
        return log_probs.detach(), torch.cat([g.flatten() for g in torch.autograd.grad(log_probs.sum(), weights)])

    (expected, expected_gradient), (trained, gradient) = scored(plain), scored(engine)
    for found in (trained, expected.new_tensor([p for trace in traces for p in trace.log_probs])):
        gap = (found - expected).abs().mean().item()
        if not gap <= most_gap:
            raise Unsupported(f"the fast path's log-probs differ from the plain model's by {gap:.2g}")
    error = ((gradient - expected_gradient).norm() / expected_gradient.norm()).item()
    log.info("Probe: log-prob gap %.2g, gradient error %.2g", gap, error)
    if not error <= most_error:
        raise Unsupported(f"the fast path's gradient differs from the plain model's by {error:.0%}")
