"""Keeps keys out of servers' addresses, which a run saves and an error shows."""

from urllib.parse import quote, unquote

from ..agent.errors import UsageError
from ..agent.redaction import known_keys


def refuse_known_keys(url: str, fix: str) -> None:
    for value, name in known_keys().items():
        if value in url or value in unquote(url):
            raise UsageError(f"The address holds the value of {name}, and would be saved with the run. {fix}")


def without_known_keys(text: str) -> str:
    for value in sorted(known_keys(), key=len, reverse=True):
        text = text.replace(value, "[key hidden]").replace(quote(value), "[key hidden]")
    return text
