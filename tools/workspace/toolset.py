"""The general tools, as the agent gets them."""

from collections.abc import Callable
from typing import Any

from ...agent.redaction import Redactor
from .approve import Approve
from .reading import Reader
from .shell import Shell
from .web import Web
from .writing import Writer


def workspace_tools(approve: Approve, redact: Redactor | None = None) -> list[Callable[..., Any]]:
    """Pass the conversation's redactor, since only that knows a key given with --api-key."""
    redact = redact or Redactor()
    reader, writer, web = Reader(redact), Writer(approve, redact), Web(redact)
    return [
        reader.read_file,
        reader.search_files,
        writer.write_file,
        writer.edit_file,
        Shell(approve, redact).run_command,
        web.web_search,
        web.read_page,
    ]
