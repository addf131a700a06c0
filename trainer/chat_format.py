"""Turns messages into token ids and sampled ids back into text, for any tokenizer."""

import json
import re
from contextlib import suppress
from copy import copy
from functools import cached_property, lru_cache
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError
from trl.chat_template_utils import (
    add_response_schema,
    get_chat_template_end_of_turn_token_id,
    parse_response,
    supports_tool_calling,
)

from ..agent.errors import UsageError

Message = dict[str, Any]
Tools = list[dict[str, Any]]
Call = dict[str, Any]

_PLAIN_TEMPLATE = (
    "{% for m in messages %}{{ m.role | capitalize }}: {{ m.content }}"
    "{{ eos_token if m.role == 'assistant' else '' }}{{ '\\n\\n' }}{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt else '' }}"
)
_PLAIN_TOOLS = (
    "You can use these tools:\n{tools}\n\nTo use one, write:\n"
    '<tool_call>{{"name": "tool name", "arguments": {{"argument name": "value"}}}}</tool_call>'
)
_PLAIN_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_KEPT_TAGS = ("<think>", "</think>", "<tool_call>", "</tool_call>")
_THOUGHT_FIELDS = ("reasoning_content", "thinking")
# Stand-ins for a reply and for the message after it, to be found again in rendered text.
_REPLY, _NEXT = "reply7f3a9c", "next7f3a9c"


class ChatFormat:
    """How one model's chats are written. `eos_token_id` is the generation config's."""

    def __init__(
        self, tokenizer: Any, eos_token_id: int | list[int] | None, thinking: bool | None = None
    ) -> None:
        self._switches = {} if thinking is None else {"enable_thinking": thinking}
        # A shallow copy, so that the template and parser set here are not saved with the caller's.
        self.tokenizer = tokenizer = copy(tokenizer)
        if not tokenizer.chat_template:
            adds_bos = tokenizer.encode("a")[0] == tokenizer.bos_token_id
            tokenizer.chat_template = "{{ bos_token }}" * adds_bos + _PLAIN_TEMPLATE
        if _NEXT not in self._render([{"role": "user", "content": _NEXT}], [], native=False):
            raise UsageError("This model's chat template does not take plain text. Choose a text model.")
        if getattr(tokenizer, "response_template", None) is None:
            with suppress(ValueError):
                add_response_schema(tokenizer)
        self._fields = (getattr(tokenizer, "response_template", None) or {}).get("fields", {})
        self._thinks_without_tags = any(
            "think>" not in str(self._fields[name]) for name in _THOUGHT_FIELDS if name in self._fields
        )

        configured = eos_token_id if isinstance(eos_token_id, list | tuple) else [eos_token_id]
        ends = (get_chat_template_end_of_turn_token_id(tokenizer), tokenizer.eos_token_id, *configured)
        stops = [stop for stop in ends if stop is not None]
        self.stop_ids: frozenset[int] = frozenset(stops)
        if not self.stop_ids:
            raise UsageError("This model has no end token, so a reply could never end. Choose another model.")
        self._end_of_turn = stops[0]
        added = tokenizer.added_tokens_decoder
        self._hidden_ids = {
            i for i, token in added.items() if token.special and token.content not in _KEPT_TAGS
        }
        self._cached_prompt = lru_cache(maxsize=4096)(self._prompt)

    def prompt_ids(self, messages: list[Message], tools: Tools) -> list[int]:
        """The ids of a chat's opening messages, up to where the model starts to write."""
        return list(self._cached_prompt(json.dumps([messages, tools])))

    def continuation_ids(self, messages: list[Message], new: int, tools: Tools, last_id: int) -> list[int]:
        """The ids that lead from a sampled reply, through the last `new` messages, to the next reply.

        They are cut from a short stand-in chat, since a template may write the real earlier turns
        otherwise than they were sampled.
        """
        system = messages[:1] if messages[0]["role"] == "system" else []
        added = messages[len(messages) - new :]
        native = bool(tools) and self._has_native_tools
        ids = self._encode(self._after_reply(system, added, tools, native))
        gap = self._gap(added[0], tools, native) if added else ids
        end = next((i for i, token in enumerate(gap) if token in self.stop_ids), None)
        if end is not None and last_id in self.stop_ids:
            return ids[end + 1 :]
        # Before its stop id stands the rest of the stand-in's tool call, if it has one.
        return ids[end:] if native and added and added[0]["role"] == "tool" else ids

    def reply_ids(self, prompt_ids: list[int], message: Message, tools: Tools) -> list[int]:
        """The ids that the model would have to sample to say `message`, with the end of its turn."""
        text = _with_plain_tools(message)["content"]
        if message.get("tool_calls") and tools and self._has_native_tools:
            question = {"role": "user", "content": "Hello"}
            start, whole = (
                self._render(chat, tools, native=True) for chat in ([question], [question, message])
            )
            text = whole[len(commonprefix([start, whole])) :]  # noqa: RUF071
        if self._opens_thought(prompt_ids):
            text = text.removeprefix("<think>").lstrip() if "</think>" in text else f"</think>\n\n{text}"
        ids = [*self._encode(text), self._end_of_turn]
        return ids[: next(at for at, token in enumerate(ids) if token in self.stop_ids) + 1]

    @property
    def can_switch_thinking(self) -> bool:
        return "enable_thinking" in str(self.tokenizer.chat_template)

    def parse(self, prompt_ids: list[int], reply_ids: list[int], tools: Tools) -> tuple[str, list[Call]]:
        """A reply's text, with its thinking, and its tool calls. A malformed call has the name ""."""
        body = reply_ids[:-1] if reply_ids and reply_ids[-1] in self.stop_ids else reply_ids
        text = self._decode([token for token in body if token not in self._hidden_ids])
        if self._opens_thought(prompt_ids):
            text = "<think>" + text
        native = bool(tools) and self._has_native_tools
        if self._thinks_without_tags:
            parsed = parse_response(self.tokenizer, reply_ids, prompt_ids, tools or None)
            inner = next((parsed[name] for name in _THOUGHT_FIELDS if parsed.get(name)), None)
            text = (f"<think>{inner}</think>" if inner else "") + parsed["content"]
        thought, close, said = text.rpartition("</think>")
        if not tools or "<think>" in said:
            return text, []
        if native:
            said, calls = self._native_calls(prompt_ids, reply_ids, tools, said)
        else:
            said, calls = _PLAIN_CALL.sub("", said), [_read_call(c) for c in _PLAIN_CALL.findall(said)]
        return thought + close + said, calls

    def _opens_thought(self, prompt_ids: list[int]) -> bool:
        return self._decode(prompt_ids[-8:]).rstrip().endswith("<think>")

    def _native_calls(
        self, prompt_ids: list[int], reply_ids: list[int], tools: Tools, said: str
    ) -> tuple[str, list[Call]]:
        # TRL lets some odd shapes of call through as these errors.
        with suppress(AttributeError, KeyError, RecursionError):
            parsed = parse_response(self.tokenizer, reply_ids, prompt_ids, tools)
            if calls := [call.get("function", call) for call in parsed.get("tool_calls") or []]:
                return parsed["content"], [_checked_call(call) for call in calls]
        # TRL returns a call that it cannot read as ordinary text.
        field = self._fields["tool_calls"]
        opening = field.get("open_pattern") or re.escape(field["open"])
        written = self._decode(reply_ids).rpartition("</think>")[2]
        if attempt := re.search(opening, written):
            return said, [{"name": "", "arguments": written[attempt.start() :]}]
        return said, []

    @cached_property
    def _has_native_tools(self) -> bool:
        if "tool_calls" not in self._fields:
            return False
        parameters = {"type": "object", "properties": {}}
        tools = [
            {"type": "function", "function": {"name": _NEXT, "description": "", "parameters": parameters}}
        ]
        try:
            return (
                supports_tool_calling(self.tokenizer)
                and _NEXT in self._render([{"role": "user", "content": "Hello"}], tools, native=True)
                and not self.stop_ids.isdisjoint(self._gap({"role": "tool", "name": "f"}, tools, native=True))
            )
        except (UsageError, TypeError):
            return False

    @cached_property
    def _has_system_role(self) -> bool:
        messages = [{"role": "system", "content": _NEXT}, {"role": "user", "content": "Hello"}]
        try:
            return _NEXT in self.tokenizer.apply_chat_template(messages, tokenize=False)
        except TemplateError:
            return False

    def _prompt(self, key: str) -> list[int]:
        messages, tools = json.loads(key)
        return self._encode(self._render(messages, tools, bool(tools) and self._has_native_tools))

    def _gap(self, following: Message, tools: Tools, native: bool) -> list[int]:
        """The template's own ids between a reply and the text of the message that follows it."""
        text = self._after_reply([], [{**following, "content": _NEXT}], tools, native)
        return self._encode(text.partition(_NEXT)[0])

    def _after_reply(self, system: list[Message], added: list[Message], tools: Tools, native: bool) -> str:
        reply: Message = {"role": "assistant", "content": _REPLY}
        if native and added and added[0]["role"] == "tool":
            call = {"name": added[0].get("name") or "tool", "arguments": {"text": _REPLY}}
            reply = {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"type": "function", "function": call}],
            }
        text = self._render([*system, {"role": "user", "content": "Hello"}, reply, *added], tools, native)
        return text.partition(_REPLY)[2]

    def _render(self, messages: list[Message], tools: Tools, native: bool) -> str:
        if tools and not native:
            listed = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
            note = {"role": "system", "content": _PLAIN_TOOLS.format(tools=listed)}
            at = int(messages[0]["role"] == "system")
            messages = [*messages[:at], note, *messages[at:]]
        try:
            return self.tokenizer.apply_chat_template(
                self._adapt(messages, native),
                tools=tools if native else None,
                add_generation_prompt=True,
                tokenize=False,
                **self._switches,
            )
        except TemplateError as error:
            roles = ", ".join(message["role"] for message in messages)
            raise UsageError(
                f"This model's chat template refuses a chat with the roles {roles}: {error}. "
                "Change the environment's messages, or choose another model."
            ) from error

    def _adapt(self, messages: list[Message], native: bool) -> list[Message]:
        """Rewrite what the template has no place for, joined to its neighbour so that roles alternate."""
        adapted: list[Message] = []
        joinable = False
        for original in messages:
            message = original if native else _with_plain_tools(original)
            if message["role"] == "system" and not self._has_system_role:
                message = {**message, "role": "user"}
            moved = message["role"] != original["role"] or message["role"] == "system"
            if adapted and adapted[-1]["role"] == message["role"] and (moved or joinable):
                message = {**message, "content": f"{adapted.pop()['content']}\n\n{message['content']}"}
            adapted.append(message)
            joinable = moved
        return adapted

    def _encode(self, text: str) -> list[int]:
        # The template has already written any BOS.
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _decode(self, ids: list[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False)


def _with_plain_tools(message: Message) -> Message:
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>{message['content']}</tool_response>"}
    if not message.get("tool_calls"):
        return message
    calls = [json.dumps(call.get("function", call), ensure_ascii=False) for call in message["tool_calls"]]
    written = "".join(f"<tool_call>{call}</tool_call>" for call in calls)
    return {"role": message["role"], "content": (message.get("content") or "") + written}


def _read_call(text: str) -> Call:
    try:
        return _checked_call(json.loads(text))
    except (ValueError, RecursionError):
        return {"name": "", "arguments": text}


def _checked_call(call: Any) -> Call:
    if isinstance(call, dict) and isinstance(call.get("name"), str):
        arguments = call.get("arguments") or {}
        # A number too large for a float reads as infinity, which no JSON log could hold.
        with suppress(ValueError):
            if isinstance(arguments, dict | str) and json.dumps(arguments, allow_nan=False):
                return {"name": call["name"], "arguments": arguments}
    return {"name": "", "arguments": json.dumps(call, default=str)}
