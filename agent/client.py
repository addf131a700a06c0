"""One chat completion from an OpenAI-compatible server, however that server misbehaves."""

import asyncio
import json
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from .endpoint import OPENAI_HOST, OPENROUTER_HOST, Endpoint
from .errors import Failure
from .events import Event, Notice, TextPiece
from .functions import Function
from .provider_errors import GLITCH_RETRIES, OUTAGE_RETRIES, Rejected, Transient, classify
from .redaction import Redactor
from .replies import Message, Reply, as_object, has_written_call, read_reply, without_extras
from .streams import BROKE_OFF, first_choice
from .transport import NO_ANSWER, Answer, post_chat, stated_context
from .usage import Usage

LONGEST_WAIT = 120
SMALLEST_REPLY_LIMIT = 1024
NO_TOOL_PARSER = (
    "The model writes its tool calls as text, so none can run. "
    "Turn on the server's tool-call parser, or choose a --model that supports tools."
)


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
        self.max_tokens = max_tokens
        self._max_retries = max_retries
        self.session_id = uuid.uuid4().hex
        self._echo_extras = True
        self._streaming: dict[str, Any] = {"stream_options": {"include_usage": True}, "stream": True}

    def complete(
        self, messages: list[Message], tools: Sequence[dict[str, Any]] = (), *, live: bool = False
    ) -> Reply:
        """Return the model's next message, or raise a Failure that says what to do.

        With `live`, its text is reported in pieces as it arrives.
        """
        retries = 0
        while True:
            body = self.request_body(messages, tools)
            try:
                return self._reply(self._post(body, live), messages)
            except Rejected as error:
                if not self._adapt(error, body):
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

    def context_length(self) -> int | None:
        return asyncio.run(stated_context(self.endpoint))

    def request_body(self, messages: list[Message], tools: Sequence[dict[str, Any]]) -> dict[str, Any]:
        # Without a limit OpenRouter reserves credit for the model's longest possible reply.
        limit = "max_completion_tokens" if self.endpoint.host == OPENAI_HOST else "max_tokens"
        sent = messages if self._echo_extras else [without_extras(message) for message in messages]
        body: dict[str, Any] = {"model": self.endpoint.model, "messages": sent, limit: self.max_tokens}
        if tools:
            body["tools"] = list(tools)
        if self.endpoint.host == OPENROUTER_HOST:
            body |= {"cache_control": {"type": "ephemeral"}, "session_id": self.session_id}
        return body | self._streaming

    def _adapt(self, error: Rejected, sent: dict[str, Any]) -> bool:
        """Change this and all later requests in the way that the error calls for, if there is one."""
        messages = sent["messages"]
        streaming = [name for name in ("stream_options", "stream") if name in sent]
        has_extras = any(message != without_extras(message) for message in messages)
        if error.names_extra_field and has_extras and not (error.names_stream and streaming):
            self._echo_extras = False
            self._on_event(Notice("The server refuses reasoning fields, so they are left out from now on."))
            return True
        # Where the room kept for the reply outweighs the history, compacting would free too little.
        history_is_larger = error.context_overflow and len(json.dumps(messages)) / 4 > self.max_tokens
        if error.names_reply_limit and self.max_tokens > SMALLEST_REPLY_LIMIT and not history_is_larger:
            self.max_tokens //= 2
            self._on_event(Notice(f"Lowering the reply limit to {self.max_tokens} tokens for this server."))
            return True
        if streaming and (error.names_stream or error.names_extra_field) and not error.context_overflow:
            self._streaming = {name: sent[name] for name in streaming[1:]}
            return True
        return False

    def _post(self, body: dict[str, Any], live: bool) -> Answer:
        held = ""

        def show(piece: str) -> None:
            nonlocal held
            if live and piece:
                safe, held = self.redact.split_safe(held + piece)
                self._on_event(TextPiece(safe))

        url = self.endpoint.base_url
        try:
            return asyncio.run(post_chat(self.endpoint, body, self._deadline, show))
        except NO_ANSWER as error:
            cause = self.redact(str(error.__cause__ or "") or str(error) or "connection lost").rstrip(".")
            problem = f"No answer from {url} ({cause}). Check --base-url, the server and the network."
            # A server that has never answered is more likely a wrong address than an outage.
            raise Transient(problem, OUTAGE_RETRIES if self.usage.requests else GLITCH_RETRIES) from None
        except TimeoutError:
            raise Transient(f"{url} did not finish its reply within {self._deadline:g} s.", 1) from None

    def _reply(self, answer: Answer, messages: list[Message]) -> Reply:
        status, body, retry_after = answer.status, self.redact(answer.body), answer.retry_after
        if status >= 300:
            raise classify(self.endpoint, status, as_object(body).get("error") or body, retry_after)
        if not isinstance(body, dict):
            problem = f"The answer from {self.endpoint.base_url} is not a chat completion (check --base-url)"
            raise classify(self.endpoint, status, f"{problem}: {str(body)[:100]}", retry_after)

        prompt_tokens = self.usage.add(as_object(body.get("usage")))
        choice = first_choice(body)
        raw, finish = as_object(choice.get("message")), choice.get("finish_reason")
        if error := body.get("error") or choice.get("error") or (finish == "error" and BROKE_OFF):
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
