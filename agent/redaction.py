"""Keeps keys out of everything that the agent stores, shows or sends as text."""

from typing import Any

from .endpoint import Endpoint, read_variables

# Shorter values are stand-ins such as "ollama" or "EMPTY": hiding those would damage ordinary text.
SHORTEST_KEY = 8


class Redactor:
    """Hides the endpoint's key, HF_TOKEN and every *_API_KEY of the environment and ./.env."""

    def __init__(self, endpoint: Endpoint) -> None:
        variables = read_variables()
        keys = [variables[name] for name in variables if name.endswith("_API_KEY") or name == "HF_TOKEN"]
        keys = [key for key in [endpoint.api_key, *keys] if len(key) >= SHORTEST_KEY]
        self._keys = sorted(keys, key=len, reverse=True)

    def __call__(self, value: Any) -> Any:
        """Return a clean copy of a text or of any JSON value."""
        if isinstance(value, dict):
            return {self(name): self(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, str):
            return value
        for key in self._keys:
            value = value.replace(key, "[key hidden]")
        # One lone surrogate in the history would make every later request fail to encode.
        return value.encode(errors="replace").decode()
