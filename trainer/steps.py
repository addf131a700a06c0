"""A run's side of each training step: it plays the episodes, keeps the records and watches for trouble."""

import time
from collections import deque
from statistics import fmean

from ..agent.errors import Failure
from .advantages import Example, make_examples
from .evaluation import record_evaluation
from .experiment import Experiment
from .files import Json, append_lines
from .policy import Played
from .preflight import MOST_ERRORS, MOST_GROUPS, explain_ties
from .runs import Run
from .stopping import StopSwitch
from .summary import first_error, is_useful, summarise, transcript

WINDOW = 5  # steps over which errors, cut-offs and speed are judged
DEAD_STEPS = 30


class RunSteps:
    def __init__(self, run: Run, experiment: Experiment, switch: StopSwitch) -> None:
        self.run, self.experiment, self.switch = run, experiment, switch
        self.config = experiment.config
        self.recent: deque[Json] = deque(maxlen=WINDOW)
        self.dead_steps = 0
        self.warned: set[str] = set()

    def examples(self, step: int) -> list[Example]:
        self.started = time.perf_counter()
        with self.switch.interruptible():
            played = self.experiment.play_groups(step - 1, self.config.batch_size, "train")
        self.rollout_seconds = time.perf_counter() - self.started
        self.groups = [[one.episode for one in group] for group in played]
        self.episodes = [episode for group in self.groups for episode in group]
        self.log_probs = [
            p for group in played for one in group for trace in one.traces for p in trace.log_probs
        ]
        self.given_tokens = sum(map(_given_tokens, played))
        return make_examples(played)

    def finished(self, step: int, figures: Json) -> bool:
        seconds = time.perf_counter() - self.started
        line = {
            "step": step,
            **summarise(self.episodes),
            "useful_groups": fmean(map(is_useful, self.groups)),
            "entropy": -fmean(self.log_probs) if self.log_probs else None,
            **figures,
            "num_completion_tokens": len(self.log_probs),
            "num_given_tokens": self.given_tokens,
            "longest_episode": max(episode.num_tokens for episode in self.episodes),
            "seconds": seconds,
            "rollout_seconds": self.rollout_seconds,
            "update_seconds": seconds - self.rollout_seconds,
            "peak_memory_bytes": self.experiment.hardware.peak_bytes(),
        }
        self.recent.append(line)
        kept = self.groups[0] + [e for group in self.groups[1:] for e in group if e.error][:8]
        append_lines(
            self.run.path / "episodes.jsonl",
            ({"step": step, "split": "train", **transcript(e)} for e in kept),
        )
        append_lines(self.run.path / "metrics.jsonl", [line])
        pace = fmean(recent["seconds"] for recent in self.recent)
        self.run.update_status(step=step, seconds_left=pace * (self.config.total_steps - step))
        goes_on = self._watch(line)
        if self.config.eval_every and self.config.eval_size and step % self.config.eval_every == 0:
            record_evaluation(self.run, self.experiment, self.switch, "validation", step)
        return goes_on

    def _watch(self, line: Json) -> bool:
        """Warns, fails the run, or returns whether it is worth going on."""
        if line["errors"]:
            error = first_error(self.episodes)
            if sum(recent["errors"] for recent in self.recent) > MOST_ERRORS * WINDOW * len(self.episodes):
                raise Failure(f"Too many episodes could not be scored. Fix the environment. {error}")
            self._warn(
                "errors", f"Episodes that cannot be scored are left out. At step {line['step']}: {error}"
            )
        cut_off = fmean(recent["cut_off"] for recent in self.recent)
        if len(self.recent) == WINDOW and cut_off > 0.5:
            self._warn("cut_off", f"{cut_off:.0%} of recent episodes were cut off. Raise max_tokens.")
        self.dead_steps = 0 if line["useful_groups"] or line["reward"] is None else self.dead_steps + 1
        if self.dead_steps < max(DEAD_STEPS, 2 * MOST_GROUPS / self.config.batch_size):
            return True
        message, remedy = explain_ties(line, f"For {self.dead_steps} steps")
        self._warn("dead", f"Training ended early, at step {line['step']}. {message} {remedy}")
        return False

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self.warned:
            self.warned.add(kind)
            self.run.warn(message)


def _given_tokens(group: list[Played]) -> int:
    """Tokens that were not sampled: the prompt, counted once, and the environment's later turns."""
    traces = [trace for one in group for trace in one.traces]
    prompts = {tuple(trace.ids[: trace.sampled[0]]) for trace in traces}
    return sum(map(len, prompts)) + sum(
        len(trace.ids) - len(trace.sampled) - trace.sampled[0] for trace in traces
    )
