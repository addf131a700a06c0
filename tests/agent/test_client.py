import socket
import time
from email.utils import formatdate

import pytest
from scripted_server import Raw, call, error, say

from rl_cli.agent.client import Client, check_endpoint
from rl_cli.agent.endpoint import OPENROUTER_URL, Endpoint
from rl_cli.agent.errors import Failure

HELLO = [{"role": "user", "content": "Hello"}]
STREAMING = ("stream", "stream_options")
AT_ONCE = {"Retry-After": "0"}


@pytest.mark.parametrize(
    "trouble",
    [
        *(error(status, "busy") for status in (408, 429, 500, 502, 503, 504)),
        error(402, "busy", metadata={"limit_source": "openrouter_in_flight_budget"}),
        error(429, "slow down", retry_after=formatdate(0, usegmt=True)),
        error(200, "upstream failed", code=502),
        Raw({"choices": None}, headers=AT_ONCE),
        Raw({"choices": [{"message": {"content": "Half"}, "finish_reason": "error"}]}, headers=AT_ONCE),
        Raw({"choices": [{"message": {"content": " "}, "finish_reason": "stop"}]}, headers=AT_ONCE),
        Raw("<html>Gateway</html>", headers=AT_ONCE),
        Raw('{"choices": [{"mess', headers=AT_ONCE),
    ],
)
def test_passing_trouble_is_retried_with_the_same_request(start, trouble):
    chat = start([trouble, say("Hi")])
    assert chat.agent.ask("Hello").text == "Hi"
    assert chat.server.requests[0] == chat.server.requests[1]
    assert "Retrying in 0.0 s" in chat.notices()[0]


@pytest.mark.parametrize(
    ("trouble", "advice"),
    [
        (error(401, "bad key"), "Check the key"),
        (error(402, "no credit"), "Add credit"),
        (error(200, "no credit", code=402), "Add credit"),
        (error(429, "no credit", code="insufficient_quota"), "Add credit"),
        (error(403, "forbidden"), "may use scripted"),
        (error(404, "no such model"), "ends in /v1"),
        (error(400, "x is not a valid model ID"), "spelled right"),
        (error(422, "Roles must alternate"), "must alternate"),
        (error(429, "daily limit", retry_after="3600"), "3600 s"),
        ({"content": "", "finish_reason": "content_filter"}, "provider refused"),
        ({"refusal": "Not that"}, "Not that"),
    ],
)
def test_final_errors_end_the_turn_at_once_with_advice(start, trouble, advice):
    chat = start([trouble, say("Back")])
    outcome = chat.agent.ask("Hello")
    assert not outcome.completed and advice in outcome.reason
    assert len(chat.server.requests) == 1
    assert chat.agent.ask("Again").completed


def test_retry_after_is_waited_for(start):
    times = []
    steps = [error(429, "slow down", retry_after="0.3"), say("Hi")]
    chat = start([lambda body, step=step: times.append(time.monotonic()) or step for step in steps])
    assert chat.agent.ask("Hello").completed
    assert times[1] - times[0] >= 0.3


def test_retries_end(start):
    chat = start([error(503, "down")] * 20)
    assert "down. Try again later" in chat.agent.ask("Hello").reason
    assert len(chat.server.requests) == 8


def test_a_dropped_connection_is_retried(start):
    chat = start([Raw("{", headers={"Content-Length": "100"}), say("Hi")])
    assert chat.agent.ask("Hello").completed
    assert "No answer from" in chat.notices()[0]


def test_keep_alive_bytes_do_not_outlast_the_deadline(start):
    chat = start([Raw(endless=True)])
    with pytest.raises(Failure, match=r"within 0\.3 s"):
        Client(chat.endpoint, chat.events.append, deadline=0.3, max_retries=0).complete(HELLO)


def test_each_host_gets_only_the_fields_that_it_knows(start):
    chat = start([say("Hi")])
    chat.agent.ask("Hello")
    assert set(chat.server.requests[0]) == {"model", "messages", "max_tokens", "tools", *STREAMING}

    def fields(url):
        return set(Client(Endpoint("m", url, "k"), print).request_body(HELLO, [])) - {
            "model",
            "messages",
            *STREAMING,
        }

    assert fields(OPENROUTER_URL) == {"max_tokens", "cache_control", "session_id"}
    assert fields("https://api.openai.com/v1") == {"max_completion_tokens"}


def test_openai_variables_do_not_reach_another_server(start, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team : private\nAUTHORIZATION: Bearer private")
    chat = start([say("Hi")], key="local-key")
    assert chat.agent.ask("Hello").completed
    assert "private" not in str(chat.server.headers)
    assert chat.server.headers[0]["authorization"] == "Bearer local-key"


def test_reasoning_is_echoed_until_the_server_refuses_it(start):
    reasoning = {"reasoning_details": [{"data": "opaque", "id": None}], "reasoning_content": ""}
    first = call("add", a=1) | reasoning
    first["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "abc"}}
    chat = start([first, error(422, "Extra inputs are not permitted"), say("1"), say("Bye")])
    assert chat.agent.ask("Add").completed and chat.agent.ask("Thanks").completed
    echoed, stripped, later = (request["messages"][2] for request in chat.server.requests[1:])
    assert echoed == {"role": "assistant", "content": None, **first}
    assert set(stripped) == {"role", "content", "tool_calls"} and "extra_content" not in str(stripped)
    assert later == stripped


def test_the_reply_limit_shrinks_to_fit_a_small_context(start):
    too_much = error(
        400, "maximum context length is 4096 tokens (90 in the messages, 8192 in the completion)"
    )
    chat = start([too_much, too_much, say("Hi")])
    assert chat.agent.ask("Hello").completed
    assert [request["max_tokens"] for request in chat.server.requests] == [8192, 4096, 2048]


def test_check_endpoint_says_how_far_it_got(start):
    written = say('{"name": "ping", "arguments": {}}')
    endpoint = start([call("ping"), say("Pong"), written, error(401, "bad key")]).endpoint
    assert "and called a test tool" in check_endpoint(endpoint)
    assert "did not call" in check_endpoint(endpoint)
    for fix in ("tool-call parser", "Check the key"):
        with pytest.raises(Failure, match=fix):
            check_endpoint(endpoint)


def test_check_endpoint_names_an_address_where_nothing_listens():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        with pytest.raises(Failure, match=f"No answer from {url}"):
            check_endpoint(Endpoint("m", url, "none"))
