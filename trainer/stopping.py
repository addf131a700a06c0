"""Turns a stop request, Ctrl-C or SIGTERM into an exception, but only where nothing is lost by it."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .runs import Run


class Stopped(KeyboardInterrupt):
    """A KeyboardInterrupt, so that asyncio and environments' own handlers let it pass."""


class StopSwitch:
    def __init__(self, run: Run) -> None:
        self.requested = False
        self._interruptible = False
        if not run.writes:
            return  # such a process ends when the one that writes does
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        threading.Thread(target=self._watch, args=[run], daemon=True).start()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For work that changes neither weights nor files. A request made earlier takes effect here."""
        self._interruptible = True
        try:
            if self.requested:
                raise Stopped
            yield
        finally:
            self._interruptible = False

    def _on_signal(self, *_: object) -> None:
        self.requested = True
        if self._interruptible:
            raise Stopped

    def _watch(self, run: Run) -> None:
        while True:
            time.sleep(0.5)
            if run.stop_requested():
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
                time.sleep(5)  # then again, in case an environment swallowed the exception
