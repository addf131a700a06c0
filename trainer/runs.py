"""The run folder: the only link between a trainer and any other process.

Whoever holds the folder's lock writes its files. The `stop` request is the one exception.
"""

import difflib
import fcntl
import json
import os
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ..agent.errors import Failure, UsageError
from ..environments.sources.address import Source
from ..environments.sources.copies import keep_copy
from .files import Json, append_lines, read_json, read_lines, write_json

FORMAT_VERSION = 1
ACTIVE = ("pending", "running")
SPLITS = ("train", "validation", "test")


def runs_folder() -> Path:
    return Path.cwd() / "runs"


@dataclass(frozen=True)
class Run:
    path: Path
    writes: bool = True  # false in all but one process of a distributed run

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def adapter(self) -> Path:
        return self.path / "adapter"

    @property
    def trained(self) -> Path:
        """Where the trained weights go: an adapter, or after full fine-tuning a whole model."""
        return self.path / "model" if self.spec()["config"]["finetune"] == "full" else self.adapter

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    def require_trained(self) -> "Run":
        if not self.trained.exists():
            raise UsageError(f"Run {self.id} has saved no weights yet. Wait for it to end, or stop it.")
        return self

    def spec(self) -> Json:
        """What run.json holds: the environment, the config and the hashes."""
        spec = self._read("run.json")
        if spec is None:
            raise Failure(f"{self.path} has no run.json, so it is not a run.")
        if spec["format_version"] > FORMAT_VERSION:
            raise Failure(f"Run {self.id} was made by a newer rl-cli. Upgrade to open it.")
        return spec

    def source(self) -> Source:
        """The environment, with the run's own copy of its code."""
        return Source(self.spec()["environment_path"], self.path / "environment")

    def status(self) -> Json:
        """What status.json holds, corrected where the trainer died without a word."""
        status = self._read("status.json") or {}
        if status.get("status") in ACTIVE and not self.is_alive():
            status = self._read("status.json") or {}  # it may have ended between the two looks
            if status.get("status") in ACTIVE:
                status["status"] = "failed"
                status["error"] = (
                    "The trainer was killed, most often by the system for lack of memory. "
                    f"`rl-cli resume {self.id}` goes on from its last checkpoint; a lower --token-budget "
                    f"needs less memory. Its last output is in {self.log}."
                )
        return {"run_id": self.id, **status, "pid": status["pid"] if status.get("status") in ACTIVE else None}

    def metrics(self, last: int | None = None) -> list[Json]:
        return read_lines(self.path / "metrics.jsonl", last)

    def evals(self) -> list[Json]:
        return read_lines(self.path / "evals.jsonl")

    def first_and_last_evals(self, last: int) -> list[Json]:
        """The baseline and the latest, without reading what lies between."""
        path = self.path / "evals.jsonl"
        lines = read_lines(path, last + 1)
        if len(lines) > last:
            with path.open("rb") as file:
                lines[0] = json.loads(file.readline())
        return lines

    def result(self) -> Json | None:
        return self._read("result.json")

    def update_spec(self, **fields: Any) -> None:
        self.write("run.json", self.spec() | fields)

    def update_status(self, **fields: Any) -> None:
        status = self._read("status.json") or {}
        self.write("status.json", status | fields | {"updated_at": time.time()})

    def warn(self, message: str) -> None:
        if message not in (warnings := self.status()["warnings"]):
            self.update_status(warnings=[*warnings, message])

    def write(self, name: str, value: Json) -> None:
        if self.writes:
            write_json(self.path / name, value)

    def append(self, name: str, rows: Iterable[Json]) -> None:
        if self.writes:
            append_lines(self.path / name, rows)

    def request_stop(self) -> None:
        (self.path / "stop").touch()

    def stop_requested(self) -> bool:
        return (self.path / "stop").exists()

    def is_alive(self) -> bool:
        try:
            with (self.path / "lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def lock(self) -> IO[str]:
        """Takes the folder. It stays taken while this file is open in any process."""
        lock = (self.path / "lock").open("a")
        # Readers hold the lock for an instant, and a trainer holds it a moment past its last status.
        for _ in range(100):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.03)
            else:
                (self.path / "stop").unlink(missing_ok=True)
                return lock
        lock.close()
        raise Failure(
            f"Run {self.id} is still running. Wait for it, or stop it with `rl-cli stop {self.id}`."
        )

    def _read(self, name: str) -> Json | None:
        try:
            return read_json(self.path / name)
        except ValueError as error:
            raise Failure(f"{self.path / name} is damaged ({error}). Restore it or delete the run.") from None


def create_run(environment: Path | str, config: Json, split: str) -> tuple[Run, IO[str]]:
    """A new pending run and its lock. `split` is where its result will be measured."""
    source = Source(str(environment))
    # Ids start with a letter so that nothing takes one for a number.
    name = re.sub(r"^(?![A-Za-z])", "run-", re.sub(r"[^\w-]", "-", source.name))
    run = Run(runs_folder() / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    (run.path / "environment").mkdir(parents=True)
    lock = run.lock()
    keep_copy(source, run.path / "environment")
    run.update_status(
        status="pending",
        phase="starting",
        step=0,
        total_steps=config["warm_start_steps"] + config["total_steps"],
        pid=os.getpid(),
        seconds_left=None,
        warnings=[],
        error=None,
    )
    spec = {
        "format_version": FORMAT_VERSION,
        "created_at": time.time(),
        "environment": source.name,
        "environment_path": source.address,
        "split": split,
        "config": config,
    }
    write_json(run.path / "run.json", spec)
    return run, lock


def list_runs() -> list[Run]:
    """Oldest first."""

    def created(run: Run) -> float:
        try:
            return float(run.spec()["created_at"])
        except Failure:
            return 0.0

    return sorted((Run(spec.parent) for spec in runs_folder().glob("*/run.json")), key=created)


def named_run(name: str) -> Run | None:
    """The run with this id or at this path, or the newest for `latest`."""
    if name == "latest":
        return next(reversed(list_runs()), None)
    folders = (runs_folder() / name, Path(name).absolute())
    return next((Run(folder) for folder in folders if os.path.isfile(folder / "run.json")), None)  # noqa: PTH113


def find_run(name: str) -> Run:
    if run := named_run(name):
        return run
    ids = [run.id for run in list_runs()]
    if not ids:
        raise UsageError(f"There are no runs in {runs_folder()}. Start one with `rl-cli train sort`.")
    if len(ending := [one for one in ids if one.endswith(f"-{name}")]) == 1:
        return Run(runs_folder() / ending[0])
    nearest = difflib.get_close_matches(name, ids, n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else "`rl-cli runs` lists them."
    raise UsageError(f"There is no run {name!r}. {hint}")
