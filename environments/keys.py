"""Keeps keys out of servers' addresses, which a run saves and an error shows."""

from urllib.parse import quote, unquote

from ..agent.endpoint import read_variables
from ..agent.errors import UsageError
from ..agent.redaction import SHORTEST_KEY

_SECRET_NAMES = ("KEY", "TOKEN", "SECRET", "PASSWORD")


def refuse_known_keys(url: str, fix: str) -> None:
    for name, value in _known_keys().items():
        if value in url or value in unquote(url):
            raise UsageError(f"The address holds the value of {name}, and would be saved with the run. {fix}")


def without_known_keys(text: str) -> str:
    for value in sorted(_known_keys().values(), key=len, reverse=True):
        text = text.replace(value, "[key hidden]").replace(quote(value), "[key hidden]")
    return text


def _known_keys() -> dict[str, str]:
    return {
        name: value
        for name, value in read_variables().items()
        if name.upper().endswith(_SECRET_NAMES) and len(value) >= SHORTEST_KEY
    }
