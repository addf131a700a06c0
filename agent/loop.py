"""The agent: ask the model, run its calls, and go on until it answers in words."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from .client import NO_TOOL_PARSER, Client
from .context import TOO_SMALL, CutDetector, summarise
from .endpoint import Endpoint
from .errors import Failure
from .events import AssistantText, Event, Notice, ToolCall
from .history import History
from .provider_errors import Rejected
from .replies import Call, Reply, has_written_call
from .toolbox import STOP_AFTER, Repeats, Toolbox

MAX_CORRECTIONS = 2


@dataclass(frozen=True)
class Outcome:
    """`completed` means that the model ended its turn itself, not that what it says is true."""

    completed: bool
    text: str  # the last thing that the model said in this turn
    reason: str  # why the turn is unfinished; empty if completed


class Agent:
    """`max_iterations` bounds the replies in one turn, `max_cost` the dollars over all turns."""

    def __init__(
        self,
        endpoint: Endpoint,
        system: str,
        functions: Sequence[Callable[..., Any]],
        *,
        on_event: Callable[[Event], None],
        max_iterations: int = 200,
        max_cost: float | None = None,
        repeatable: Collection[str] = (),
    ) -> None:
        self._client = Client(endpoint, on_event)
        self._toolbox = Toolbox(functions, self._client.redact)
        self._history = History(self._client.redact(system))
        self._cuts = CutDetector(self._toolbox.schemas)
        self._on_event = on_event
        self._max_iterations = max_iterations
        self._max_cost = max_cost
        self._repeatable = repeatable
        self._last_text = ""
        self._warned_of_cost = False
        self.endpoint = endpoint
        self.tools = self._toolbox.schemas
        self.messages = self._history.messages
        self.transcript = self._history.transcript
        self.usage = self._client.usage

    def ask(self, text: str) -> Outcome:
        """Run one turn. Ctrl-C propagates, and the agent can be asked again afterwards."""
        request = self._client.redact(text)
        self._last_text = ""
        self._history.add_user(request)
        try:
            self._run_turn(request)
        except Failure as failure:
            return Outcome(False, self._last_text, str(failure))
        finally:
            self._history.answer_open_calls()
        return Outcome(True, self._last_text, "")

    def _run_turn(self, request: str) -> None:
        repeats = Repeats(self._repeatable)
        corrections = 0
        for _ in range(self._max_iterations):
            reply = self._next_reply(request)
            self._history.add(reply.message)
            if reply.text:
                self._last_text = reply.text
                self._on_event(AssistantText(reply.text))
            if reply.calls:
                corrections = 0
                self._run_calls(reply.calls, repeats)
            elif reply.cut_off or has_written_call(reply.text, self._toolbox.functions):
                corrections += 1
                self._correct(reply, corrections)
            else:
                return
        raise Failure(f"Reached the limit of {self._max_iterations} model replies. Raise --max-iterations.")

    def _next_reply(self, request: str) -> Reply:
        reply = self._complete()
        # With only the system prompt and the request there is nothing to summarise.
        if reply is None and len(self.messages) > 2:
            self._on_event(Notice("The conversation has outgrown the model's context. Summarising it."))
            self._history.replace_with(summarise(self._client, self.messages[1:], request))
            reply = self._complete()
        if reply is None:
            raise Failure(TOO_SMALL)
        if warning := self._cuts.warning(self.messages, reply.prompt_tokens):
            self._on_event(Notice(warning))
        if self._max_cost is not None and not self.usage.cost_reported and not self._warned_of_cost:
            self._warned_of_cost = True
            self._on_event(Notice("This server reports no cost, so --max-cost has no effect."))
        return reply

    def _complete(self) -> Reply | None:
        """None if the conversation does not fit the model's context."""
        if self._max_cost is not None and self.usage.cost >= self._max_cost:
            raise Failure(f"Spent ${self.usage.cost:.4f} of ${self._max_cost:g} allowed. Raise --max-cost.")
        try:
            return self._client.complete(self.messages, self.tools)
        except Rejected as error:
            if error.context_overflow:
                return None
            raise

    def _run_calls(self, calls: list[Call], repeats: Repeats) -> None:
        repeats.count(calls)
        for call in calls:
            self._on_event(ToolCall(call.name, call.arguments))
            result = self._toolbox.run(call, repeats.nudge(call))
            self._history.add_result(call.id, result.result)
            repeats.remember(call, failed=result.error is not None)
            self._on_event(result)
        if name := repeats.stuck_on():
            raise Failure(
                f"The model made the same {name} call {STOP_AFTER} times. "
                "Reword the task or choose a stronger --model."
            )

    def _correct(self, reply: Reply, attempt: int) -> None:
        """Tell the model why a reply without calls does not end the turn."""
        if reply.cut_off:
            problem, remedy = "The reply was cut off at the token limit.", "Go on, more briefly."
            final = "The model's replies keep reaching the token limit. Choose another --model."
        else:
            problem, remedy = "A tool call was written as text, so nothing ran.", "Send it as a real call."
            final = NO_TOOL_PARSER
        if attempt > MAX_CORRECTIONS:
            raise Failure(final)
        self._history.add_user(f"{problem} {remedy}")
        self._on_event(Notice(f"{problem} Asking the model again."))
