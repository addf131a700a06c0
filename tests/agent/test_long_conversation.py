"""Long jobs against a server that checks every request, and counts tokens in a way of its own."""

import json
import random
import re

import pytest
from scripted_server import assert_valid, call, error, last_result, say, together

REQUEST = "Read the whole book, page by page."
CONTEXT = 8000


def read(page: int):
    """Read a page."""
    rng = random.Random(page)
    words = rng.choices(["reward", "the", "0.4172", "step_12", "训练", '"x"'], k=rng.choice([30, 90, 300]))
    return {"text": " ".join(words), "page": page}


class StrictModel:
    """Knows how far it has read only from what it is sent, so a summary that loses its place shows."""

    def __init__(self, pages, when_full):
        self.pages, self.when_full = pages, when_full
        self.overflows = self.summaries = 0

    def __call__(self, body):
        messages = body["messages"]
        assert_valid(messages)
        text = json.dumps([body.get("tools"), messages], ensure_ascii=False)
        tokens = len(re.findall(r"[A-Za-z]{1,6}|\d{1,3}|[^\w\s]{1,2}|\w", text))
        # Only the server that states its context counts the reply limit against it, as vLLM does.
        if tokens + (body["max_tokens"] if self.when_full == "stated" and len(messages) > 2 else 0) > CONTEXT:
            self.overflows += 1
            if self.when_full != "cuts":
                return error(400, "Too long", code="context_length_exceeded")
        usage = {"usage": {"prompt_tokens": min(tokens, CONTEXT)}}
        page = max(map(int, re.findall(r'page\\*"?:? (\d+)', text)), default=0)
        if "tools" not in body:
            self.summaries += 1
            return say(f"I have read up to page {page}. " + "Noted. " * 200) | usage
        assert messages[1]["content"].endswith(REQUEST)
        for message in messages:
            if message["role"] == "assistant":
                signature = message["reasoning_details"][0]["signature"]
                assert signature == message["tool_calls"][0]["id"]
        if messages[-1]["role"] == "tool" and page % 10:
            assert last_result(body)["page"] == page
        if page == self.pages:
            return say("Finished.") | usage
        reply = together(call("read", page=page + 1), *([] if (page + 1) % 10 else [call("add", a=page)]))
        thought = {"type": "reasoning.text", "text": "Next.", "signature": reply["tool_calls"][0]["id"]}
        return reply | {"reasoning_details": [thought]} | usage


@pytest.mark.parametrize(
    ("when_full", "iterations", "most_overflows"), [("stated", 200, 0), ("refuses", 60, 1), ("cuts", 60, 2)]
)
def test_a_long_conversation_stays_valid_and_inside_its_context(start, when_full, iterations, most_overflows):
    model = StrictModel(iterations - 1, when_full)
    models = [{"id": "other", "max_model_len": 10**6}, {"id": "scripted", "max_model_len": CONTEXT}]
    chat = start([model] * 300, read, models=models if when_full == "stated" else None)
    outcome = chat.agent.ask(REQUEST)
    assert (outcome.completed, outcome.text) == (True, "Finished.")
    results = [json.loads(one["content"]) for one in chat.agent.transcript if one["role"] == "tool"]
    assert [result["page"] for result in results if "page" in result] == list(range(1, iterations))
    assert model.overflows <= most_overflows
    assert 3 <= model.summaries <= iterations / 6
