"""The entry point of worker processes."""

import errno
import json
import os
import sys
import traceback
from importlib import import_module
from pathlib import Path

from ..agent.errors import Failure
from . import jobs
from .files import Json
from .runs import Run
from .stopping import Stopped, StopSwitch


def main(kind: str, folder: str, *arguments: str) -> None:
    if kind == "call":
        _answer(Path(folder))
    else:
        _work_on(Run(Path(folder)), kind, *arguments)


def _answer(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_bytes())
    try:
        job = getattr(jobs, request["job"], None) or getattr(
            import_module(".model_jobs", __package__), request["job"]
        )
        answer = {"value": job(**request["arguments"])}
    except Exception as error:
        answer = _explain(error)
    (folder / "answer.json").write_text(json.dumps(answer, default=str))


def _work_on(run: Run, job: str, lock: str, ended_as: str = "completed") -> None:
    os.set_inheritable(int(lock), False)  # or a process that an environment starts would keep the run alive
    switch = StopSwitch(run)
    sys.stdin.read()  # closed when the launcher has made its last write
    run.update_status(status="running", phase="loading")
    outcome: Json = {"status": ended_as}
    try:
        getattr(import_module(".training", __package__), job)(run, switch)
    except Stopped:
        outcome = {"status": "stopped" if job == "train" else ended_as}
    except Exception as error:
        outcome = {"status": "failed", **_explain(error)}
    run.update_status(phase="done", seconds_left=None, **outcome)


def _explain(error: Exception) -> Json:
    traceback.print_exception(error)
    if isinstance(error, Failure):
        return {"error": str(error), "exit_code": error.exit_code}
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, MemoryError) or "out of memory" in message or "can't allocate memory" in message:
        message = "The device ran out of memory. Lower token_budget or max_tokens, or use a smaller model."
    elif os.strerror(errno.ENOSPC) in message:
        message = "The disk is full. Free some space, for example by deleting old runs."
    return {"error": message, "exit_code": Failure.exit_code}
