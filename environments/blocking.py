"""Calls a sync reward: on the main thread, where it costs nothing extra, or in threads once it blocks."""

import _signal
import asyncio
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from .time_limit import Interrupted

_BLOCKING_SECONDS = 0.005
_THREADS = 32


class _NeedsMainThread(BaseException):
    """The function sets a signal handler, as math-verify does."""


class Caller:
    """Remembers where one function had best run."""

    def __init__(self) -> None:
        self._blocked: deque[bool] = deque(maxlen=8)
        self._uses_signals = False
        self._slots: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()

    @property
    def blocks(self) -> bool:
        """One wait proves nothing: it may be an import, or a busy machine."""
        return self._blocked.count(True) >= 2 and not self._uses_signals

    async def in_thread(self, call: Callable[[], Any], limit: Callable[[], AbstractContextManager]) -> Any:
        async with self._slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_THREADS)):
            with limit():
                if not self._uses_signals:
                    with suppress(_NeedsMainThread):
                        return await self._await_thread(call)
                return self.here(call)

    def here(self, call: Callable[[], Any]) -> Any:
        started, used = time.perf_counter(), time.thread_time()
        try:
            return call()
        finally:
            seconds, computing = time.perf_counter() - started, time.thread_time() - used
            self._blocked.append(seconds > _BLOCKING_SECONDS + 4 * computing)

    async def _await_thread(self, call: Callable[[], Any]) -> Any:
        outcome: Future[tuple[Any, BaseException | None]] = Future()
        outcome.set_running_or_notify_cancel()
        # No pool: one that hangs in C code cannot be ended, and must not keep the process from exiting.
        thread = threading.Thread(target=self._work, args=[call, outcome], name="reward", daemon=True)
        thread.start()
        try:
            value, error = await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            if not outcome.done():
                _interrupt(thread)
            raise
        if error:
            raise error
        return value

    def _work(self, call: Callable[[], Any], outcome: Future[tuple[Any, BaseException | None]]) -> None:
        set_a_handler = False

        # Setting a handler fails in a thread, and many rewards would swallow the error and return 0.
        def notice(frame: object, event: str, function: object) -> None:
            nonlocal set_a_handler
            if function is _signal.signal:
                self._uses_signals = set_a_handler = True
                raise _NeedsMainThread

        sys.setprofile(notice)
        sys.settrace(lambda *_: None)  # Traces nothing, but lets `_interrupt` start to.
        result: tuple[Any, BaseException | None]
        try:
            result = self.here(call), None
        except BaseException as error:
            result = None, error
        outcome.set_result((None, _NeedsMainThread()) if set_a_handler else result)


def _interrupt(thread: threading.Thread) -> None:
    """Make the next line that the reward runs raise, so that an endless loop does not slow the whole run."""

    def stop(*_: object) -> None:
        raise Interrupted

    frames: list[FrameType] = []
    frame = sys._current_frames().get(thread.ident or 0)
    while frame:
        if frame.f_code is Caller.here.__code__:
            for inner in frames:
                inner.f_trace = stop
        frames.append(frame)
        frame = frame.f_back
