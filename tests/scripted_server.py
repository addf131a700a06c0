"""An OpenAI-compatible server on loopback that answers from a script.

    with ScriptedServer([call("add", a=1, b=2), lambda body: say(f"It is {last_result(body)}.")]) as server:
        ...  # point a client at server.base_url, then read server.requests

A step is an assistant message (`say`, `call`, or any dict), a `Raw` response, or a function of the
request body that returns either. A message's `finish_reason` and `usage` keys go where the API has them.
A message is streamed in pieces if the request asks for that. `Events` is a stream written by hand.
"""

import contextlib
import json
import re
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def say(text):
    return {"content": text}


def call(name, /, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"call_{uuid.uuid4().hex[:8]}", "type": "function", "function": function}]}


def together(*replies):
    """Several `call`s in one reply."""
    return {"tool_calls": [one for reply in replies for one in reply["tool_calls"]]}


def error(status, message, *, retry_after="0", **fields):
    return Raw({"error": {"message": message, **fields}}, status, {"Retry-After": retry_after})


def last_result(body):
    """The newest tool result in a request, parsed."""
    return json.loads([message for message in body["messages"] if message["role"] == "tool"][-1]["content"])


@dataclass
class Raw:
    """A response sent as given. An `endless` one sends keep-alive bytes until the client leaves."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    endless: bool = False


@dataclass
class Events:
    """A stream of chunks. Text is sent as it is, and a function is called when the stream gets there."""

    chunks: list


DONE = "data: [DONE]\n\n"


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def assert_valid(messages):
    """The rules of the strictest providers, taken together."""
    ids, open_ids, previous = [], [], "system"
    for message in messages[1:]:
        role = message["role"]
        if role == "tool":
            assert message["tool_call_id"] == open_ids.pop(0)
            json.loads(message["content"], parse_constant=_not_json)
        else:
            assert not open_ids
            assert previous in (("system", "assistant") if role == "user" else ("user", "tool"))
            assert message.get("tool_calls") or (message["content"].strip() and "tool_calls" not in message)
        for one in message.get("tool_calls", ()):
            assert one["type"] == "function" and isinstance(one["id"], str) and one["id"] not in ["", *ids]
            assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", one["function"]["name"])
            assert isinstance(json.loads(one["function"]["arguments"], parse_constant=_not_json), dict)
            ids.append(one["id"])
            open_ids.append(one["id"])
        previous = role
    assert not open_ids


def _not_json(constant):
    raise AssertionError(f"{constant} is not JSON")


class ScriptedServer:
    """Records each request in `requests` (bodies) and `headers`. A step's exception is raised on exit."""

    def __init__(self, script, models=None):
        self.models = models  # what GET /models lists; without them that path is unknown
        self.script = list(script)
        self.requests = []
        self.headers = []
        self.closing = threading.Event()
        self._errors = []

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.scripted = self
        self.base_url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        if self._errors:
            raise self._errors[0]

    def respond(self, body, headers):
        self.requests.append(body)
        self.headers.append({name.lower(): value for name, value in headers.items()})
        if not self.script:
            return error(400, "The script has no more replies")
        step = self.script.pop(0)
        try:
            step = step(body) if callable(step) else step
            if isinstance(step, Raw | Events):
                return step
            return Events(_chunks(step, body)) if body.get("stream") else Raw(completion(step, body))
        except Exception as caught:
            self._errors.append(caught)
            return error(400, "A step of the script raised")


def completion(step, body):
    message = {"role": "assistant", "content": None, **step}
    finish_reason = message.pop("finish_reason", "tool_calls" if message.get("tool_calls") else "stop")
    usage = {"prompt_tokens": len(json.dumps(body)) // 4, "completion_tokens": 10, **message.pop("usage", {})}
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": usage,
    }


def _chunks(step, body):
    whole = completion(step, body)
    choice = whole["choices"][0]
    message = choice["message"]
    chunks = [delta(role="assistant", content=piece) for piece in _pieces(message.pop("content"))]
    if isinstance(message.get("tool_calls"), list):
        for index, one in enumerate(message.pop("tool_calls")):
            chunks += [delta(tool_calls=[piece]) for piece in _call_pieces(one, index)]
    chunks.append(delta(choice["finish_reason"], **message))
    if body.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": whole["usage"]})
    return [*chunks, DONE]


def _pieces(value):
    if not isinstance(value, str) or not value:
        return [value]
    return [value[start : start + 7] for start in range(0, len(value), 7)]


def _call_pieces(one, index):
    if not isinstance(one, dict):
        return [one]
    if not isinstance(one.get("function"), dict):
        return [one | {"index": index}]
    first, *rest = _pieces(one["function"].get("arguments"))
    opening = one | {"index": index, "function": one["function"] | {"arguments": first}}
    return [opening, *({"index": index, "function": {"arguments": piece}} for piece in rest)]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        models = self.server.scripted.models
        self._send(
            Raw({"data": models}) if models and self.path == "/v1/models" else error(404, "No such path")
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        known = self.path == "/v1/chat/completions"
        response = self.server.scripted.respond(body, self.headers) if known else error(404, "No such path")
        self._stream(response.chunks) if isinstance(response, Events) else self._send(response)

    def _stream(self, chunks):
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Retry-After", "0")
            self.end_headers()
            for chunk in chunks:
                if callable(chunk):
                    chunk()
                else:
                    text = chunk if isinstance(chunk, str) else f"data: {json.dumps(chunk)}\n\n"
                    self.wfile.write(text.encode())

    def _send(self, response):
        scripted = self.server.scripted
        is_text = isinstance(response.body, str)
        with contextlib.suppress(ConnectionError):
            self.send_response(response.status)
            self.send_header("Content-Type", "text/html" if is_text else "application/json")
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            while response.endless and not scripted.closing.wait(0.02):
                self.wfile.write(b" ")
            self.wfile.write((response.body if is_text else json.dumps(response.body)).encode())

    def log_message(self, *arguments):
        pass
