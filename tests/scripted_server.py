"""An OpenAI-compatible server on loopback that answers from a script.

    with ScriptedServer([call("add", a=1, b=2), lambda body: say(f"It is {last_result(body)}.")]) as server:
        ...  # point a client at server.base_url, then read server.requests

A step is an assistant message (`say`, `call`, or any dict), a `Raw` response, or a function of the
request body that returns either. A message's `finish_reason` and `usage` keys go where the API has them.
"""

import contextlib
import json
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


class ScriptedServer:
    """Records each request in `requests` (bodies) and `headers`. A step's exception is raised on exit."""

    def __init__(self, script):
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
            return step if isinstance(step, Raw) else Raw(_completion(step, body))
        except Exception as caught:
            self._errors.append(caught)
            return error(400, "A step of the script raised")


def _completion(step, body):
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


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        scripted = self.server.scripted
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        known = self.path == "/v1/chat/completions"
        response = scripted.respond(body, self.headers) if known else error(404, "No such path")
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
