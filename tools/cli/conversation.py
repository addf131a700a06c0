"""An agent with the RL tools, and the closing steps that code takes whatever the agent said."""

import json
from dataclasses import asdict
from pathlib import Path

from ...agent.endpoint import Endpoint, find_endpoint
from ...agent.errors import Failure
from ...agent.events import AssistantText, Event, Notice, ToolCall, ToolResult
from ...agent.loop import Agent, Outcome
from ...agent.trajectory import save_trajectory
from ...trainer import launch
from ...trainer.files import Json
from ...trainer.runs import ACTIVE
from ..agent_view import REPEATABLE, agent_tools
from ..monitor import Monitor
from ..outcome import RESULT_KEYS
from ..prompt import SYSTEM_PROMPT
from ..selection import choose_run, needs_test_score
from ..workbench import Workbench
from .arguments import Request
from .progress import Progress
from .reply import Reply
from .result_view import show_results
from .terminal import excerpt, note, say
from .training import follow, run_reply

HOW_TO_CONFIGURE = (
    "No agent model is configured. Set OPENROUTER_API_KEY in the environment or in .env, "
    "or give --base-url and --model for any OpenAI-compatible server."
)
UNFINISHED = Outcome(False, "", "Interrupted.")


def endpoint_for(request: Request) -> Endpoint | None:
    return find_endpoint(request.flags["model"], request.flags["base_url"], request.flags["api_key"])


class Conversation:
    def __init__(self, request: Request, endpoint: Endpoint) -> None:
        self._flags = request.flags
        self._progress = Progress()
        workbench = Workbench(request.settings, split="validation")
        self._agent = Agent(
            endpoint,
            SYSTEM_PROMPT,
            agent_tools(workbench, Monitor(sees_test=False, on_progress=self._progress.show)),
            max_iterations=request.flags["max_iterations"],
            max_cost=request.flags["max_cost"],
            on_event=self._show,
            repeatable=REPEATABLE,
        )
        self.runs = workbench.started
        self._outcome: Outcome | None = None  # of the latest turn

    def ask(self, text: str) -> Outcome:
        self._outcome = UNFINISHED
        try:
            self._progress.spin("Thinking")
            self._outcome = self._agent.ask(text)
        finally:
            self._progress.clear()
        if not self._outcome.completed:
            note(("The agent did not finish: ", "bold red"), self._outcome.reason)
        return self._outcome

    def wait_for_training(self) -> None:
        for run in self.runs:
            if run.status()["status"] in ACTIVE:
                note(f"Run {run.id} is still training. Following it; Ctrl-C stops it with a checkpoint.")
                follow(run, self._progress)

    def score_best_run(self) -> None:
        run = choose_run(self.runs)
        if run and needs_test_score(run):
            note(f"Scoring run {run.id} on the test split, which the agent never saw.")
            launch.start_scoring(run, "test")
            follow(run, self._progress)

    def save(self) -> None:
        if self._outcome and self._flags["save_trajectories"]:
            try:
                save_trajectory(Path.cwd(), self._agent, self._outcome.completed)
            except Failure as error:  # the result matters more than the log
                note(("Warning: ", "yellow"), str(error))

    def summary(self) -> Reply:
        """What the run files say. The agent's own words stand apart, under `agent`."""
        agent = self._outcome and asdict(self._outcome) | {"usage": asdict(self._agent.usage)}
        about = {"runs": [run.id for run in self.runs], "agent": agent}
        if not self.runs:
            return Reply(no_run() | about, show_summary)
        reply = run_reply(choose_run(self.runs) or self.runs[-1])
        return Reply(reply.data | about, show_summary, reply.exit_code)

    def _show(self, event: Event) -> None:
        self._progress.clear()
        match event:
            case AssistantText(text):
                say(("Agent: ", "bold cyan"), text)
            case Notice(text):
                note((text, "yellow"))
            case ToolCall(name, arguments):
                listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
                note((f"  {name}({listed})", "dim"))
            case ToolResult(_, result, error):
                if self._flags["verbose"]:
                    note((f"    {json.dumps(result, ensure_ascii=False)}", "dim"))
                elif error:
                    note((f"    {excerpt(error)}", "yellow"))
        self._progress.spin("Working" if isinstance(event, ToolCall) else "Thinking")


def no_run() -> Json:
    return dict.fromkeys(("run_id", "status", *RESULT_KEYS, "adapter", "agent")) | {"runs": []}


def show_summary(summary: Json) -> None:
    if summary["run_id"]:
        say(("\nFrom the run files:", "bold"))
        if len(summary["runs"]) > 1:
            say(f"The agent started {len(summary['runs'])} runs. `rl-cli runs` lists the others.")
        show_results(summary)
    elif summary["agent"]:
        say(("\nNo run was started, so no model was trained or measured.", "bold"))
    if summary["agent"]:
        usage = summary["agent"]["usage"]
        cost = f", ${usage['cost']:.4f}" if usage["cost_reported"] else ""
        tokens = f"{usage['prompt_tokens']:,} tokens in, {usage['completion_tokens']:,} out"
        say((f"\nAgent usage: {tokens}{cost}", "dim"))
