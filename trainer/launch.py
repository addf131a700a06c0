"""Starts worker processes, so that the caller imports neither torch nor environment code."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO, Any

from ..agent.errors import Failure, UsageError
from .files import Json, read_json
from .runs import Run, create_run

AGENT_KEYS = ("OPENROUTER_API_KEY", "OPENAI_API_KEY")

# The package is loaded by path and -P keeps the working folder off sys.path, so a user's own
# random.py or tools.py shadows nothing, and a checkout works without being installed.
BOOTSTRAP = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("rl_cli", sys.argv[1])
sys.modules["rl_cli"] = module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
from rl_cli.trainer.worker import main
main(*sys.argv[2:])
"""


def call(job: str, **request: Any) -> Json:
    """Runs one function of jobs.py in a worker and returns its answer."""
    with tempfile.TemporaryDirectory(prefix="rl-cli-") as name:
        folder = Path(name)
        (folder / "request.json").write_text(json.dumps({"job": job, "arguments": request}))
        with (folder / "log.txt").open("w") as log:
            process = _spawn(["call", name], log)
        try:
            code = process.wait()
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
        answer = read_json(folder / "answer.json")
        if answer is None:
            output = (folder / "log.txt").read_text(errors="replace")[-2000:]
            cause = "was killed, most often for lack of memory" if code < 0 else f"exited with code {code}"
            raise Failure(f"The worker {cause}. Its last output:\n{output}")
    if "error" in answer:
        raise (UsageError if answer["exit_code"] == UsageError.exit_code else Failure)(answer["error"])
    value: Json = answer["value"]
    return value


def start_training(environment: Path | str, config: Json, split: str) -> Run:
    """Starts a trainer that outlives this process."""
    run, lock = create_run(environment, config, split)
    _detach("train", run, lock)
    return run


def start_test_scoring(run: Run) -> None:
    """Scores a run that has ended, and its base model, on the test split. Follow it by its status."""
    if not run.adapter.exists():
        raise Failure(f"Run {run.id} saved no adapter, so there is nothing to score.")
    lock = run.lock()
    ended_as = run.status()["status"]
    run.update_status(status="pending", phase="starting", pid=os.getpid())
    _detach("score_test", run, lock, ended_as)


def _detach(job: str, run: Run, lock: IO[str], *arguments: str) -> None:
    # The child inherits the lock, so the run is alive from its first moment. It writes nothing until
    # its standard input closes, which keeps the status to one writer at a time.
    with lock, run.log.open("a") as log:
        process = _spawn([job, str(run.path), str(lock.fileno()), *arguments], log, lock)
        run.update_status(pid=process.pid)
    assert process.stdin
    process.stdin.close()
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie in a long conversation


def _spawn(arguments: list[str], log: IO[str], lock: IO[str] | None = None) -> subprocess.Popen[bytes]:
    entry = str(sys.modules["rl_cli"].__file__)
    return subprocess.Popen(
        [sys.executable, "-P", "-u", "-c", BOOTSTRAP, entry, *arguments],
        stdin=subprocess.PIPE if lock else subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        env=_worker_environment(),
        start_new_session=True,
        pass_fds=[lock.fileno()] if lock else [],
    )


def _worker_environment() -> dict[str, str]:
    defaults = {
        # glibc would hand each large tensor back to the system and fault it in again.
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(2**34),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    return defaults | {name: value for name, value in os.environ.items() if name not in AGENT_KEYS}
