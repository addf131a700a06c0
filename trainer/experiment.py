"""A model and an environment, loaded and ready to play episodes."""

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch

from ..agent.errors import UsageError
from ..environments.environment import Environment
from ..environments.splits import Splits, Task
from . import cluster
from .baselines import remembered
from .chat_format import ChatFormat
from .config import Config
from .general import GeneralEngine
from .hardware import choose_hardware
from .memory import within_memory
from .models import Learner
from .order import batch_at
from .played import Played
from .policy import Policy, Sampling
from .probe import choose_engine
from .solutions import solved
from .tokens import Request, Sample
from .vllm_engine import VllmSampler, require_vllm

T = TypeVar("T")
# Token limits summed over a run, from which compiling the layers saves more time than it takes.
COMPILE_FROM = {"cuda": 1_000_000, "cpu": 200_000}


class Experiment:
    def __init__(
        self,
        environment: Environment,
        splits: Splits,
        config: Config,
        warn: Callable[[str], None],
        trains: bool = False,
    ) -> None:
        if config.rollout_engine == "vllm":
            require_vllm()
        self.config, self.warn = config, warn
        self.hardware = choose_hardware(config.device, config.precision)
        self.learner = learner = Learner(config, self.hardware)
        self.chat_format = ChatFormat(learner.tokenizer, learner.eos_token_id, config.thinking)
        if config.thinking and not self.chat_format.can_switch_thinking:
            warn(f"thinking has no effect: the chat template of {learner.name} has no switch for it.")
        self._choose_tasks(splits)
        self.config = config = config.model_copy(
            update={"base_model": learner.name, "total_steps": self._total_steps()}
        )
        self.policy = Policy(environment, self.chat_format, config, learner.context)

        work = config.total_steps * config.batch_size * config.group_size * config.max_tokens
        pays = (
            trains and config.method == "rl" and work >= COMPILE_FROM.get(self.hardware.device.type, math.inf)
        )
        compiled = pays if config.compile is None else config.compile
        self.engine, note = choose_engine(learner, self.chat_format, config.token_budget, compiled)
        if note:
            warn(note)
        self.vllm = (
            VllmSampler(learner, self.engine, self.chat_format.stop_ids)
            if config.rollout_engine == "vllm"
            else None
        )
        self.untouched = True  # the weights are still those that were loaded

    @property
    def path(self) -> str:
        return "fast" if self.engine.shares_prefixes else "general"

    def begin_update(self) -> None:
        self.untouched = False
        self.engine.begin_update()
        if self.vllm:
            self.vllm.stale = True

    def load_weights(self, folder: Path) -> None:
        self.begin_update()
        self.learner.load(folder)

    def within_memory(self, work: Callable[[], T]) -> T:
        # Sharded processes run every pass together, so one of them cannot try again alone.
        return work() if self.learner.sharded else within_memory(self.engine, work, self.warn)

    def play_groups(self, index: int, count: int, stream: str) -> list[list[Played]]:
        """A group of episodes for each task of a train batch. Each `stream` has its own order and draws."""
        tasks = batch_at(self.tasks["train"], f"{self.config.seed}/{stream}", index, count)
        sampling = partial(self._sample, self.config.temperature)
        return self._play(tasks, self.config.group_size, sampling, f"{self.config.seed}/{stream}/{index}")

    def demonstrate(self, index: int) -> list[Played]:
        """A batch of worked solutions, as episodes."""
        tasks = batch_at(self.solved, f"{self.config.seed}/solutions", index, self.config.batch_size)
        mine = [task for place, task in enumerate(tasks) if cluster.is_mine(place)]
        return [
            played for (played,) in self._share(self.policy.demonstrate(mine, partial(self._sample, 0)), 1)
        ]

    def evaluate(self, split: str) -> list[Played]:
        """One greedy episode for each of the split's first eval_size tasks."""
        tasks = self.tasks[split][: self.config.eval_size]
        if not tasks:
            raise UsageError(
                f"There is no {split} task to score. Raise eval_size, or give more or shorter tasks."
            )
        setup = (
            sorted(self.chat_format.stop_ids),
            self.hardware,
            self.path,
            self.config.rollout_engine,
            torch.__version__,
            self.learner.causal_model.config.to_json_string(),
        )

        def greedy(requests: list[Request], trained: bool) -> list[Sample]:
            if trained and not self.untouched:
                return self._sample(0, requests, trained)
            model = self.learner.start_hash if trained else self.learner.base_hash
            return remembered(repr((model, setup)), requests, partial(self._sample, 0, trained=trained))

        return [played for (played,) in self._play(tasks, 1, greedy, split)]

    def _sample(self, temperature: float, requests: list[Request], trained: bool) -> list[Sample]:
        return self.within_memory(lambda: (self.vllm or self.engine).sample(requests, temperature, trained))

    def _play(self, tasks: Sequence[Task], size: int, sampling: Sampling, name: str) -> list[list[Played]]:
        mine = [(place, task) for place, task in enumerate(tasks) if cluster.is_mine(place)]
        self.engine.begin_episodes()
        named = {f"{name}/{place:07}/{member:04}": task for place, task in mine for member in range(size)}
        return self._share(self.policy.play(named, sampling), size)

    def _share(self, played: list[Played], size: int) -> list[list[Played]]:
        """Every process gets all the groups, so that all of them reach the same decisions."""
        if isinstance(self.engine, GeneralEngine) and self.learner.sharded:
            self.engine.keep_step()
        hands = cluster.gather([played[start : start + size] for start in range(0, len(played), size)])
        return [hands[place % len(hands)][place // len(hands)] for place in range(sum(map(len, hands)))]

    def _choose_tasks(self, splits: Splits) -> None:
        """Leaves out the tasks whose prompt leaves no room for a reply. A prompt is never cut."""
        config, context = self.config, self.learner.context
        room, frame = context - config.max_tokens, len(self._prompt_ids("a"))

        def fits(prompt: str | list[dict[str, str]]) -> bool:
            # No token is shorter than a byte, so most prompts need no tokenising.
            most = len(json.dumps(prompt)) + frame * (1 if isinstance(prompt, str) else len(prompt))
            return most <= room or len(self._prompt_ids(prompt)) <= room

        given = {"train": splits.train, "validation": splits.validation, "test": splits.test}
        self.tasks = {
            split: tasks.where(lambda task: fits(task.get("prompt") or "")) for split, tasks in given.items()
        }
        self.too_long = sum(map(len, given.values())) - sum(map(len, self.tasks.values()))
        limit = f"room for max_tokens={config.max_tokens} in the model's {context} tokens"
        if not self.tasks["train"]:
            raise UsageError(f"No train prompt leaves {limit}. Lower max_tokens, or use shorter prompts.")
        if self.too_long:
            self.warn(f"{self.too_long} tasks are left out, because their prompts leave no {limit}.")
        self.solved = solved(self.tasks["train"]) if config.supervised_steps else []

    def _total_steps(self) -> int:
        config = self.config
        tasks = self.solved if config.method == "sft" else self.tasks["train"]
        return (
            math.ceil(config.num_epochs * len(tasks) / config.batch_size)
            if config.num_epochs
            else config.total_steps
        )

    def _prompt_ids(self, prompt: str | list[dict[str, str]]) -> list[int]:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return self.chat_format.prompt_ids(messages, [])
