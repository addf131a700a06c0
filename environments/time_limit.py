"""Ends a reward, a tool or `play` that hangs, at no cost to those that do not.

Code that awaits for ever is cancelled. Its clock runs only while nothing else gets on: no call returns and
no model is being asked. So neither sampling nor a queue in front of a busy service counts against it.
Code that holds the event loop is interrupted by signals, none of them the SIGALRM that math-verify uses.
"""

import asyncio
import atexit
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import Any, Protocol

from ..agent.errors import Failure

TICK = 0.05
EPISODE_REMEDY = "Make it end on every input, or give it longer: set episode.time_limit = SECONDS in play."
_COMPUTING_TICK = 0.1


class Interrupted(BaseException):
    """Raised inside code that has run out of time. No Exception, so that its own handlers let it pass."""


class Limited(Protocol):
    @property
    def time_limit(self) -> float: ...


@dataclass
class History:
    """How one function has behaved. If it keeps hanging it gets less time, until it returns again."""

    hangs_in_a_row: int = 0
    longest_wait: float = 0

    def allowance(self, limit: float) -> float:
        return min(limit, max(limit * 0.25**self.hangs_in_a_row, 4 * self.longest_wait, 2 * TICK))


def history_of(function: Callable[..., Any]) -> History:
    """By its name too, because `play` defines its tools anew in every episode, often from one template."""
    return _histories[getattr(function, "__code__", type(function)), getattr(function, "__name__", None)]


class TimeLimit:
    """A `with` block in a task. It raises Failure if the block runs out of time, whatever it then does."""

    def __init__(self, name: str, limited: Limited, history: History, remedy: str) -> None:
        self._name, self._limited, self._history, self._remedy = name, limited, history, remedy
        self._earlier_hangs = history.hangs_in_a_row
        self._expired_after: float | None = None
        self._cancels = self._inner_blocks = 0
        self._held, self._last_check = 0.0, (-1, 0.0)

    def __enter__(self) -> None:
        self._watch = _Watch.of_this_loop()
        self._task = asyncio.current_task()
        self._started = self._watch.clock
        self._outer = _current.get()
        if self._outer:
            self._outer._inner_blocks += 1
        self._watch.add(self)
        _current.set(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        _current.set(self._outer)
        self._watch.remove(self)
        if self._outer:
            self._outer._inner_blocks -= 1
        history = self._history
        if self._expired_after is None:
            history.hangs_in_a_row = 0
            history.longest_wait = max(history.longest_wait, self._waited(), self._held)
            self._watch.progress = self._watch.clock
            return
        # Calls that hang side by side count as one.
        history.hangs_in_a_row = max(history.hangs_in_a_row, self._earlier_hangs + 1)
        assert self._task
        for _ in range(self._cancels):
            self._task.uncancel()
        if isinstance(error, KeyboardInterrupt | GeneratorExit) or self._task.cancelling():
            return
        limit = self._limited.time_limit
        cut = f" (not {limit:g} s, as it keeps hanging)" if self._expired_after < limit else ""
        message = f"{self._name} did not finish within {self._expired_after:.3g} s{cut}. {self._remedy}"
        raise Failure(message).with_traceback(traceback) from None

    def check_waiting(self) -> None:
        if not self._inner_blocks and self._task and self._expires(self._waited()):
            self._started = self._watch.clock  # Its clean-up gets as long again.
            self._cancels += 1
            self._task.cancel()

    def check_holding(self) -> None:
        (beats, then), now = self._last_check, time.monotonic()
        # A long gap between checks was spent sampling, or suspended.
        self._held = self._held + min(now - then, 1) if beats == self._watch.beats else 0
        self._last_check = self._watch.beats, now
        if self._expires(self._held):
            raise Interrupted

    def _waited(self) -> float:
        return self._watch.clock - max(self._started, self._watch.progress)

    def _expires(self, seconds: float) -> bool:
        allowance = self._history.allowance(self._limited.time_limit)
        if seconds > allowance:
            self._expired_after = allowance
        return seconds > allowance


@contextmanager
def asking_a_model() -> Iterator[None]:
    watch = _Watch.of_this_loop()
    watch.asking += 1
    try:
        yield
    finally:
        watch.asking -= 1
        watch.beats += 1
        watch.progress = watch.clock


_histories: defaultdict[object, History] = defaultdict(History)
_current: ContextVar[TimeLimit | None] = ContextVar("time limit", default=None)
_watches: dict[int | None, "_Watch"] = {}  # by thread


class _Watch:
    """One event loop's open blocks. Its clock counts ticks, so it stands still while the loop is held."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.blocks: dict[TimeLimit, None] = {}
        self.clock = self.progress = 0.0
        self.asking = 0
        self.beats = 0  # Changes whenever the loop shows life.
        self.not_ours: object = None
        self._ticking = False

    @staticmethod
    def of_this_loop() -> "_Watch":
        loop, thread = asyncio.get_running_loop(), threading.get_ident()
        if thread not in _watches and thread == threading.main_thread().ident:
            _start_signals()
        if thread not in _watches or _watches[thread].loop is not loop:
            _watches[thread] = _Watch(loop)
        return _watches[thread]

    def add(self, block: TimeLimit) -> None:
        self.blocks[block] = None
        self.beats += 1
        if not self._ticking:
            self._ticking = True
            if threading.current_thread() is threading.main_thread():
                _set_alarm(_COMPUTING_TICK)
            self.loop.call_later(TICK, self._tick)

    def remove(self, block: TimeLimit) -> None:
        del self.blocks[block]
        self.beats += 1

    def position(self) -> object:
        return self.beats, asyncio.current_task(self.loop)

    def _tick(self) -> None:
        self.beats += 1
        self._ticking = bool(self.blocks)
        if self._ticking:
            self.loop.call_later(TICK, self._tick)
        if not self.asking:
            self.clock += TICK
            for block in list(self.blocks):
                block.check_waiting()


def _start_signals() -> None:
    """A thread notices code that waits. Code that computes may let no thread run, so it gets an alarm."""
    signal.signal(signal.SIGURG, _on_signal)
    signal.signal(signal.SIGVTALRM, _on_signal)
    atexit.register(_set_alarm, 0)
    threading.Thread(target=_guard, args=[threading.get_ident()], name="time limit", daemon=True).start()


def _set_alarm(processor_seconds: float) -> None:
    signal.setitimer(signal.ITIMER_VIRTUAL, processor_seconds)


def _guard(main_thread: int) -> None:
    seen = None
    while True:
        time.sleep(TICK)
        if watch := _watches.get(main_thread):
            position = watch.position()
            if watch.blocks and position == seen and position != watch.not_ours:
                signal.pthread_kill(main_thread, signal.SIGURG)
            seen = position


def _on_signal(number: int, frame: FrameType | None) -> None:
    """A handler runs in the context of the task that it interrupts, which tells whose time this is."""
    watch, block = _watches[threading.get_ident()], _current.get()
    if number == signal.SIGVTALRM and watch.blocks:
        _set_alarm(_COMPUTING_TICK)
    # Both signals may be pending at once. The second would escape from the block that the first is ending.
    if frame and frame.f_globals is globals():
        return
    if block and block in watch.blocks:
        block.check_holding()
    else:
        watch.not_ours = watch.position()  # The model is sampling, and is left in peace.
