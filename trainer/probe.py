"""Picks the fastest engine whose log-probs and gradient agree with the plain model's."""

import logging
import random

import torch
from torch import Tensor

from .chat_format import ChatFormat
from .engine import Engine
from .fast.engine import FastEngine
from .fast.twin import Unsupported
from .general import GeneralEngine
from .models import Learner
from .tokens import Request, Trace

QUESTION = "A baker fills 6 trays with 14 rolls each, and sells 30 of them. How many rolls are left?"
# What rounding can explain: the mean difference of the log-probs, and the relative one of the gradient.
TOLERANCE = {"fp32": (1e-3, 1e-2), "bf16": (0.15, 0.5)}

log = logging.getLogger(__name__)


def choose_engine(
    learner: Learner, chat_format: ChatFormat, token_budget: int | None, compiled: bool
) -> tuple[Engine, str | None]:
    """The engine, and a note for the user where it is not the first choice."""
    stop_ids = chat_format.stop_ids
    text = chat_format.prompt_ids([{"role": "user", "content": QUESTION}], [])[
        -min(64, learner.context // 2) :
    ]
    hardware, config = learner.hardware, learner.model.config.get_text_config()
    budget = token_budget or hardware.token_budget(config, keeps_logits=True)
    general = GeneralEngine(learner, stop_ids, budget, hardware.cache_slots(config))
    if learner.finetune != "lora" or learner.sharded:
        return general, "The fast path is for plain LoRA, so this run takes the slower general path."
    cuda = hardware.device.type == "cuda"
    note = None
    # Compiled layers and the CUDA decoder both need a C compiler, so the last attempt uses neither.
    for graphs, compiles in dict.fromkeys([(cuda, compiled), (cuda, False), (False, False)]):
        try:
            return _checked(
                general, FastEngine(learner.model, stop_ids, hardware, token_budget, graphs, compiles), text
            ), note
        except Exception as error:  # any model's code runs here, and the general path is always right
            log.warning(
                "The fast path failed its probe (graphs=%s, compiled=%s)", graphs, compiles, exc_info=True
            )
            reason = str(error) if isinstance(error, Unsupported) else f"it raised {type(error).__name__}"
            lacking = "compiled layers" if compiles else "CUDA graphs"
            note = f"Running without {lacking}, which is slower: {reason}."
    return general, f"This model takes the slower general path, because {reason}."


def _checked(plain: GeneralEngine, engine: Engine, text: list[int]) -> Engine:
    """Samples from two prompts with a common start, then scores the replies, as training will."""
    most_gap, most_error = TOLERANCE[plain.learner.hardware.precision]
    half = len(text) // 2
    prompts = [text, text, text[:half] + random.Random(0).sample(text, half // 2)]
    samples = engine.sample([Request(ids, 6, seed, len(ids)) for seed, ids in enumerate(prompts)], 1.0)
    traces = [Trace(list(ids)) for ids in prompts]
    for trace, sample in zip(traces, samples, strict=True):
        trace.add_reply(sample)

    def scored(by: Engine) -> tuple[Tensor, Tensor]:
        log_probs = by.score(traces, 1.0).log_probs
        return log_probs.detach(), torch.cat(
            [g.flatten() for g in torch.autograd.grad(log_probs.sum(), plain.learner.weights)]
        )

    (expected, expected_gradient), (trained, gradient) = scored(plain), scored(engine)
    for found in (trained, expected.new_tensor([p for trace in traces for p in trace.log_probs])):
        gap = (found - expected).abs().mean().item()
        if not gap <= most_gap:
            raise Unsupported(f"the fast path's log-probs differ from the plain model's by {gap:.2g}")
    error = ((gradient - expected_gradient).norm() / expected_gradient.norm()).item()
    log.info("Probe: log-prob gap %.2g, gradient error %.2g", gap, error)
    if not error <= most_error:
        raise Unsupported(f"the fast path's gradient differs from the plain model's by {error:.0%}")
    return engine
