"""Live progress on stderr: one moving line in a terminal, a line now and then in a log."""

import contextlib
import time
from collections.abc import Iterator

from rich.live import Live
from rich.spinner import Spinner

from ...trainer.files import Json
from ...trainer.runs import ACTIVE
from .terminal import duration, err, note, number, percent, styled

PHASES = {
    "starting": "Starting",
    "waiting": "Waiting for another run to free the device",
    "loading": "Loading the tasks and the model",
    "preflight": "Checking that the run can learn",
    "baseline": "Scoring the base model",
    "evaluating": "Scoring the trained model",
}
BAR_WIDTH = 14
LOG_SECONDS = 10


@contextlib.contextmanager
def working(text: str) -> Iterator[None]:
    """A spinner, in a terminal only."""
    with _live(Spinner("dots", text)) if err.is_terminal else contextlib.nullcontext():
        yield


class Progress:
    def __init__(self) -> None:
        self._spinner = Spinner("dots")
        self._live: Live | None = None
        self._told: set[tuple[str, str]] = set()
        self._logged = ("", 0)
        self._logged_at = 0.0

    def show(self, status: Json) -> None:
        for warning in status["warnings"]:
            if self._is_news(status, warning):
                note(("Warning: ", "yellow"), warning)
        for line in status["evals"]:
            text = f"Step {line['step']} on {line['split']}: {scores(line)}"
            if self._is_news(status, text):
                note((text, "dim"))
        if status["status"] not in ACTIVE:
            self.clear()
        elif err.is_terminal:
            self.spin(_describe(status, bar=True))
        else:
            self._log(status)

    def spin(self, text: str) -> None:
        self._spinner.update(text=styled(text))
        if self._live is None and err.is_terminal:
            self._live = _live(self._spinner)
            self._live.start()

    def clear(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _is_news(self, status: Json, text: str) -> bool:
        is_news = (status["run_id"], text) not in self._told
        self._told.add((status["run_id"], text))
        return is_news

    def _log(self, status: Json) -> None:
        phase, step = self._logged
        is_due = status["step"] != step and time.monotonic() - self._logged_at >= LOG_SECONDS
        if status["phase"] != phase or is_due:
            note(_describe(status, bar=False))
            self._logged, self._logged_at = (status["phase"], status["step"]), time.monotonic()


def scores(figures: Json) -> str:
    accuracy = "" if figures["accuracy"] is None else f", accuracy {percent(figures['accuracy'])}"
    return f"reward {number(figures['reward'])}{accuracy}"


def _describe(status: Json, bar: bool) -> str:
    if status["phase"] != "training":
        return PHASES.get(status["phase"], "Finishing")
    parts = [f"Step {status['step']}/{status['total_steps']}"]
    if bar:
        filled = BAR_WIDTH * status["step"] // status["total_steps"]
        parts.append("█" * filled + "░" * (BAR_WIDTH - filled))
    if status["recent"] and status["recent"]["reward"] is not None:
        parts.append(scores(status["recent"]))
    if status["seconds_left"] is not None:
        parts.append(f"{duration(status['seconds_left'])} left")
    return "  ".join(parts)


def _live(spinner: Spinner) -> Live:
    return Live(spinner, console=err, transient=True, redirect_stdout=False, redirect_stderr=False)
