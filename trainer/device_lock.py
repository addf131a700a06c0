"""One run at a time on a device: a second waits its turn."""

import fcntl
import os
import time
from typing import IO

from .files import state_folder
from .runs import Run
from .stopping import StopSwitch


def take_devices(run: Run, switch: StopSwitch, kind: str, count: int) -> list[IO[str]]:
    """The devices stay taken for as long as the returned files are open."""
    names = [kind]
    if kind == "cuda":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
        names = sorted(f"cuda-{name.strip().replace('/', '-')}" for name in visible[:count])
    folder = state_folder()
    folder.mkdir(parents=True, exist_ok=True)
    locks: list[IO[str]] = [(folder / f"{name}.lock").open("a+") for name in names]
    for lock in locks:
        if not _take(lock):
            lock.seek(0)
            run.update_status(phase="waiting")
            run.warn(f"Waiting for the {kind} device, which the run in {lock.read()} is using.")
            with switch.interruptible():
                while not _take(lock):
                    time.sleep(0.5)
        lock.truncate(0)
        lock.write(str(run.path))
        lock.flush()
    return locks


def _take(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
