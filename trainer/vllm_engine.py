"""Samples the policy with vLLM, through TRL's integration, on the trainer's own GPU."""

from collections.abc import Collection, Sequence

from .engine import Engine
from .models import Learner
from .tokens import Request, Sample

MEMORY_SHARE = 0.3


class VllmSampler:
    """The base model, as a baseline's or a partner's, is still sampled by `engine`."""

    def __init__(self, learner: Learner, engine: Engine, stop_ids: Collection[int]) -> None:
        from accelerate import Accelerator
        from trl.generation.vllm_generation import VLLMGeneration

        self.engine = engine
        self.stop_ids = sorted(stop_ids)
        self.generation = VLLMGeneration(
            learner.model,
            Accelerator(),
            learner.tokenizer,
            gpu_memory_utilization=MEMORY_SHARE,
            max_num_seqs=256,
        )
        self.stale = True

    def sample(self, requests: Sequence[Request], temperature: float, trained: bool = True) -> list[Sample]:
        if not trained:
            return self.engine.sample(requests, temperature, trained)
        from vllm import SamplingParams

        if self.stale:
            self.generation.sync_weights()
            self.stale = False
        settings = [
            SamplingParams(
                temperature=temperature,
                max_tokens=request.max_tokens,
                seed=request.seed % 2**31,
                stop_token_ids=self.stop_ids,
                logprobs=0,
            )
            for request in requests
        ]
        prompts = [{"prompt_token_ids": request.ids} for request in requests]
        replies = [
            output.outputs[0] for output in self.generation.llm.generate(prompts, settings, use_tqdm=False)
        ]
        return [
            Sample(
                list(r.token_ids),
                [found[token].logprob for token, found in zip(r.token_ids, r.logprobs, strict=True)],
            )
            for r in replies
        ]
