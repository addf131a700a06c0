"""One chat completion from an OpenAI-compatible server, however that server misbehaves."""

import asyncio
import json
import os
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import openai

from .endpoint import OPENAI_HOST, OPENROUTER_HOST, Endpoint
from .errors import Failure
from .events import Event, Notice
from .functions import Function
from .provider_errors import GLITCH_RETRIES, OUTAGE_RETRIES, Rejected, Transient, classify
from .redaction import Redactor
from .replies import Message, Reply, has_written_call, read_reply, without_extras

LONGEST_WAIT = 120
SMALLEST_REPLY_LIMIT = 1024
NO_TOOL_PARSER = (
    "The model writes its tool calls as text, so none can run. "
    "Turn on the server's tool-call parser, or choose a --model that supports tools."
)


@dataclass
class Usage:
    """Totals over every answered request. `cost` is in dollars, and stays 0 unless `cost_reported`."""

    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0.0
    cost_reported: bool = False


class Client:
    def __init__(
        self,
        endpoint: Endpoint,
        on_event: Callable[[Event], None],
        *,
        deadline: float = 600,
        max_tokens: int = 8192,
        max_retries: int = OUTAGE_RETRIES,
    ) -> None:
        self.endpoint = endpoint
        self.usage = Usage()
        self.redact = Redactor(endpoint)
        self._on_event = on_event
        self._deadline = deadline
        self._max_tokens = max_tokens
        self._max_retries = max_retries
        self._session_id = uuid.uuid4().hex
        self._echo_extras = True

    def complete(self, messages: list[Message], tools: Sequence[dict[str, Any]] = ()) -> Reply:
        """Return the model's next message, or raise a Failure that says what to do."""
        retries = 0
        while True:
            try:
                return self._attempt(messages, tools)
            except Rejected as error:
                if not self._adapt(error, messages):
                    raise
            except Transient as error:
                wait = 0.5 * 2**retries if error.wait is None else error.wait
                if wait > LONGEST_WAIT:
                    raise Failure(f"{error} It asks for a pause of {wait:.0f} s: try again then.") from None
                if retries >= min(error.retries, self._max_retries):
                    raise Failure(f"{error} Try again later, or choose another --model.") from None
                self._on_event(Notice(f"{error} Retrying in {wait:.1f} s."))
                time.sleep(wait)
                retries += 1

    def request_body(self, messages: list[Message], tools: Sequence[dict[str, Any]]) -> dict[str, Any]:
        # Without a limit OpenRouter reserves credit for the model's longest possible reply.
        limit = "max_completion_tokens" if self.endpoint.host == OPENAI_HOST else "max_tokens"
        sent = messages if self._echo_extras else [without_extras(message) for message in messages]
        body: dict[str, Any] = {"model": self.endpoint.model, "messages": sent, limit: self._max_tokens}
        if tools:
            body["tools"] = list(tools)
        if self.endpoint.host == OPENROUTER_HOST:
            body |= {"cache_control": {"type": "ephemeral"}, "session_id": self._session_id}
        return body

    def _adapt(self, error: Rejected, messages: list[Message]) -> bool:
        """Change this and all later requests in the way that the error calls for, if there is one."""
        has_extras = any(message != without_extras(message) for message in messages)
        if error.names_extra_field and self._echo_extras and has_extras:
            self._echo_extras = False
            self._on_event(Notice("The server refuses reasoning fields, so they are left out from now on."))
            return True
        # Where the room kept for the reply outweighs the history, compacting would free too little.
        history_is_larger = error.context_overflow and len(json.dumps(messages)) / 4 > self._max_tokens
        if error.names_reply_limit and self._max_tokens > SMALLEST_REPLY_LIMIT and not history_is_larger:
            self._max_tokens //= 2
            self._on_event(Notice(f"Lowering the reply limit to {self._max_tokens} tokens for this server."))
            return True
        return False

    def _attempt(self, messages: list[Message], tools: Sequence[dict[str, Any]]) -> Reply:
        status, text, retry_after = asyncio.run(self._post(self.request_body(messages, tools)))
        try:
            body = self.redact(json.loads(text, parse_constant=str))
        except ValueError:
            body = self.redact(text)
        if status >= 300:
            raise classify(self.endpoint, status, _object(body).get("error") or body, retry_after)
        if not isinstance(body, dict):
            problem = f"The answer from {self.endpoint.base_url} is not a chat completion (check --base-url)"
            raise classify(self.endpoint, status, f"{problem}: {str(body)[:100]}", retry_after)

        prompt_tokens = self._count(_object(body.get("usage")))
        choices = body.get("choices")
        choice = _object(choices[0]) if isinstance(choices, list) and choices else {}
        raw, finish = _object(choice.get("message")), choice.get("finish_reason")
        if error := body.get("error") or choice.get("error") or (finish == "error" and "the reply broke off"):
            raise classify(self.endpoint, 200, error, retry_after)
        if finish == "content_filter" or raw.get("refusal"):
            why = raw.get("refusal") or "content filter"
            raise Failure(
                f"The provider refused to answer ({why}). Reword the task or choose another --model."
            )
        reply = read_reply(
            raw, messages, self.redact, cut_off=finish == "length", prompt_tokens=prompt_tokens
        )
        if not (reply.text or reply.calls or reply.cut_off):
            raise classify(self.endpoint, 200, "the reply is empty", retry_after)
        return reply

    async def _post(self, body: dict[str, Any]) -> tuple[int, str, str | None]:
        """Asynchronous for the deadline's sake: keep-alive bytes restart the SDK's own timeout."""
        url = self.endpoint.base_url
        sdk = openai.AsyncOpenAI(
            base_url=url,
            api_key=self.endpoint.api_key,
            max_retries=0,
            timeout=openai.Timeout(None, connect=10),
        )
        try:
            async with sdk, asyncio.timeout(self._deadline):
                create = sdk.chat.completions.with_raw_response.create
                answer = await create(
                    model=body["model"], messages=[], extra_body=body, extra_headers=self._headers()
                )
                response = answer.http_response
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            cause = self.redact(str(error.__cause__ or "") or error.message).rstrip(".")
            problem = f"No answer from {url} ({cause}). Check --base-url, the server and the network."
            # A server that has never answered is more likely a wrong address than an outage.
            raise Transient(problem, OUTAGE_RETRIES if self.usage.requests else GLITCH_RETRIES) from None
        except TimeoutError:
            raise Transient(f"{url} did not finish its reply within {self._deadline:g} s.", 1) from None
        return response.status_code, response.text, response.headers.get("retry-after")

    def _headers(self) -> dict[str, str | openai.Omit]:
        """Cancel, for every other host, the headers that the SDK builds from OPENAI_* variables."""
        headers: dict[str, str | openai.Omit] = {}
        if self.endpoint.host != OPENAI_HOST:
            custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
            names = ["OpenAI-Organization", "OpenAI-Project", *(line.partition(":")[0] for line in custom)]
            headers = {name.strip().lower(): openai.omit for name in names if name.strip()}
        return headers | {"authorization": f"Bearer {self.endpoint.api_key}"}

    def _count(self, usage: dict[str, Any]) -> int:
        numbers = {name: value for name, value in usage.items() if isinstance(value, int | float)}
        prompt_tokens = int(numbers.get("prompt_tokens", 0))
        self.usage.requests += 1
        self.usage.prompt_tokens += prompt_tokens
        self.usage.completion_tokens += int(numbers.get("completion_tokens", 0))
        self.usage.cost += numbers.get("cost", 0)
        self.usage.cost_reported |= "cost" in numbers
        return prompt_tokens


def check_endpoint(endpoint: Endpoint) -> str:
    """Send one short request with a tool in it, which tries the address, key, credit and model at once."""

    def ping() -> None:
        """Confirm that tool calls arrive."""

    client = Client(endpoint, lambda event: None, deadline=60, max_tokens=512, max_retries=0)
    reply = client.complete([{"role": "user", "content": "Call the ping tool."}], [Function(ping).schema])
    answered = f"{endpoint.model} at {endpoint.base_url} answered"
    if reply.calls:
        return f"{answered} and called a test tool."
    if has_written_call(reply.text, ["ping"]):
        raise Failure(NO_TOOL_PARSER)
    return f"{answered}, but did not call the test tool: it may not support tools."


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
