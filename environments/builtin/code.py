"""Write short Python functions (MBPP), scored by running their tests in the sandbox."""

import re
from pathlib import Path
from typing import Any

from rl_cli.environments import Episode, UsageError, read_hub_rows, read_rows, reward
from rl_cli.environments.sandbox import check_sandbox, passes_asserts

DEFAULTS = {"max_tokens": 192, "batch_size": 4}

# One test shows the function's name. The others stay hidden, so that returning its value is not enough.
PROMPT = "{text}\nIt must pass tests such as:\n{test}\n\nReply with the code in a ```python block."
GIVE_DATA = "Give --data FILE, the mbpp.jsonl of https://github.com/google-research/google-research."
HUB_SPLITS = {"train": ("train", "validation"), "test": ("test",)}
TEST_IDS = range(1, 511)
FOR_FEW_SHOT_PROMPTS = range(1, 11)
BLOCK = re.compile(r"```[ \t]*[\w+]*[ \t]*\r?\n(.*?)(?:```|\Z)", re.DOTALL)
DEFINITION = re.compile(r"^(?:def|class) |= *lambda\b", re.MULTILINE)


def tasks(split: str, data: str | None = None) -> list[dict[str, Any]]:
    check_sandbox()
    if data is None:
        files = [f"full/{name}-00000-of-00001.parquet" for name in HUB_SPLITS[split]]
        rows = [
            row for file in files for row in read_hub_rows("google-research-datasets/mbpp", file, GIVE_DATA)
        ]
    else:
        path = Path(data).expanduser()
        rows = list(read_rows(path / "mbpp.jsonl" if path.is_dir() else path))
    found = [to_task(row, f"{data or 'MBPP'}, row {number}") for number, row in enumerate(rows, 1)]
    found = [task for task in found if task["task_id"] not in FOR_FEW_SHOT_PROMPTS]
    return [task for task in found if (task["task_id"] in TEST_IDS) == (split == "test")]


def to_task(row: dict[str, Any], place: str) -> dict[str, Any]:
    shape = {"task_id": int, "text": str, "code": str, "test_list": list}
    if not all(isinstance(row.get(key), kind) and row[key] for key, kind in shape.items()):
        raise UsageError(f"{place}: a row needs {', '.join(shape)}. {GIVE_DATA}")
    code = row["code"].replace("\r\n", "\n").strip()
    return {
        "prompt": PROMPT.format(text=row["text"].strip(), test=row["test_list"][0]),
        "task_id": row["task_id"],
        "test_list": row["test_list"],
        "test_setup_code": row.get("test_setup_code") or "",
        "solution": f"```python\n{code}\n```",
    }


def code_in(reply: str) -> str:
    """The last block that defines something, since a later one often just shows how to call it."""
    blocks = BLOCK.findall(reply) or [reply]
    return next((block for block in reversed(blocks) if DEFINITION.search(block)), blocks[-1])


@reward
async def correct(episode: Episode) -> bool:
    task = episode.task
    return await passes_asserts(code_in(episode.reply), task["test_list"], task.get("test_setup_code") or "")
