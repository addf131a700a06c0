"""A model and an environment, loaded and ready to play episodes."""

import json
from functools import partial
from pathlib import Path

import torch

from ..agent.errors import UsageError
from ..environments.environment import Environment
from ..environments.episode import Episode
from ..environments.splits import Splits
from ..environments.task_list import TaskList
from .baselines import remembered
from .chat_format import ChatFormat
from .config import Config
from .hardware import choose_hardware
from .models import context_length, load_base, new_adapter, saved_adapter
from .order import batch_at
from .policy import Played, Policy
from .probe import choose_engine
from .tokens import Request, Sample

PROBE_TEXT = "A baker fills 6 trays with 14 rolls each, and sells 30 of them. How many rolls are left?"
# Token limits summed over a run, from which compiling the layers saves more time than it takes.
COMPILE_FROM = {"cuda": 4_000_000, "cpu": 500_000}


class Experiment:
    def __init__(
        self,
        environment: Environment,
        splits: Splits,
        config: Config,
        adapter: Path | None = None,
        trains: bool = False,
    ) -> None:
        self.environment = environment
        self.hardware = choose_hardware(config.device, config.precision)
        self.base_model = config.base_model or self.hardware.default_model
        self.config = config = config.model_copy(update={"base_model": self.base_model})
        base = load_base(self.base_model, self.hardware)
        self.model_hash, self.tokenizer = base.hash, base.tokenizer
        self.model = (
            saved_adapter(base.model, adapter)
            if adapter
            else new_adapter(base.model, config.lora_rank, config.seed)
        )
        self.chat_format = ChatFormat(base.tokenizer, base.eos_token_id)
        self.context = context_length(base.model)
        self.policy = Policy(environment, self.chat_format, config, self.context)

        self.tasks = {
            split: self._fitting(getattr(splits, split)) for split in ("train", "validation", "test")
        }
        self.too_long = sum(len(getattr(splits, split)) - len(kept) for split, kept in self.tasks.items())
        if not self.tasks["train"]:
            raise UsageError(
                f"No train prompt leaves room for {config.max_tokens} tokens in the {self.context} that "
                f"{self.base_model} can hold. Lower max_tokens, shorten the prompts or choose another model."
            )

        work = config.total_steps * config.batch_size * config.group_size * config.max_tokens
        pays = trains and work >= COMPILE_FROM.get(self.hardware.device.type, float("inf"))
        text = self._prompt_ids(PROBE_TEXT)[-min(64, self.context // 2) :]
        compiled = pays if config.compile is None else config.compile
        self.engine, self.note = choose_engine(
            self.model, self.chat_format.stop_ids, self.hardware, config.token_budget, compiled, text
        )

    @property
    def path(self) -> str:
        return "fast" if self.engine.shares_prefixes else "general"

    def notices(self) -> list[str]:
        """What the user should know of how this was set up."""
        dropped = (
            f"{self.too_long} tasks are left out: their prompts and max_tokens exceed the model's "
            f"{self.context} tokens. Lower max_tokens to keep more."
        )
        return [text for text in (self.note, self.too_long and dropped) if text]

    def play_groups(self, index: int, count: int, name: str) -> list[list[Played]]:
        """A group of episodes for each task of a train batch. `name` keeps the draws of different uses apart."""
        tasks = batch_at(self.tasks["train"], self.config.seed, index, count)
        size = self.config.group_size
        played = self.policy.play(
            [task for task in tasks for _ in range(size)],
            lambda requests, trained: self.engine.sample(requests, self.config.temperature, trained),
            f"{self.config.seed}/{name}/{index}",
        )
        return [played[start : start + size] for start in range(0, len(played), size)]

    def evaluate(self, split: str, trained: bool) -> list[Episode]:
        """One greedy episode for each of the split's first eval_size tasks."""
        tasks = self.tasks[split][: self.config.eval_size]
        if not tasks:
            raise UsageError(
                f"There is no {split} task to score. Raise eval_size, or give more or shorter tasks."
            )
        model = repr(
            (self.model_hash, sorted(self.chat_format.stop_ids), self.hardware, self.path, torch.__version__)
        )

        def greedy(requests: list[Request], is_policy: bool) -> list[Sample]:
            if trained and is_policy:
                return self.engine.sample(requests, 0)
            return remembered(model, requests, partial(self.engine.sample, temperature=0, trained=False))

        return [played.episode for played in self.policy.play(tasks, greedy, split)]

    def _fitting(self, tasks: TaskList) -> TaskList:
        """Without the tasks whose prompt leaves no room for a reply. A prompt is never cut."""
        room = self.context - self.config.max_tokens
        frame = len(self._prompt_ids("a"))

        def fits(prompt: str | list[dict[str, str]]) -> bool:
            # No token is shorter than a byte, so most prompts need no tokenising.
            most = len(json.dumps(prompt)) + frame * (1 if isinstance(prompt, str) else len(prompt))
            return most <= room or len(self._prompt_ids(prompt)) <= room

        return tasks.where(lambda task: fits(task.get("prompt") or ""))

    def _prompt_ids(self, prompt: str | list[dict[str, str]]) -> list[int]:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return self.chat_format.prompt_ids(messages, [])
