"""What a model may not do with the rl_* tools, though the user may with the commands."""

import os
import re
from pathlib import Path

from ..agent.errors import UsageError
from ..environments.discovery import list_environments
from ..trainer.files import Json
from ..trainer.runs import named_run
from .workbench import Workbench
from .workspace.paths import readable

MODEL_FIELDS = ("base_model", "adapter")


def check_call(workbench: Workbench, tool: str, arguments: Json) -> None:
    if tool == "rl_edit_config":
        field, value = arguments["field"], arguments["value"]
        if field in MODEL_FIELDS:
            _check_model(workbench, field, value)
        if value and not (field == "base_model" and named_run(value)):
            _check_path(workbench, value)
    elif tool == "rl_select_environment":
        name = arguments["name"]
        if not any(name in (found.name, found.file_path) for found in list_environments()):
            _check_path(workbench, name)
    elif tool in ("rl_preview_data", "rl_environment_template"):
        _check_path(workbench, arguments.get("path") or ".")
    elif tool == "rl_export_model":
        readable(arguments["folder"])


def _check_model(workbench: Workbench, field: str, value: str | None) -> None:
    chosen = workbench.user_settings.get("base_model")
    if chosen is None or value == workbench.user_settings.get(field):
        return
    if field == "base_model" and value and named_run(value) in workbench.started:
        return
    raise UsageError(
        f"The user chose the model {chosen}, so it cannot be swapped. To go on from a run of yours, set "
        f"base_model to its id; to go back, set it to {chosen}. If another model is needed, tell the user."
    )


def _check_path(workbench: Workbench, text: str) -> None:
    """A path must be open to the file tools, unless it lies outside the folder and the user has named it."""
    path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111
    if not os.path.lexists(path):
        return
    said = "\n".join([*workbench.requests, *map(str, workbench.user_settings.values())])
    spellings = "|".join(map(re.escape, (text, str(path))))
    is_named = re.search(rf"(?<![\w/.~-])(?:{spellings})/?(?![\w/-]|\.\w)", said)
    if path.is_relative_to(Path.cwd()) or not is_named:
        readable(text)
