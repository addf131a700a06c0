"""Shows the user what the agent is about to write or run, and asks."""

import re
import sys
import termios
from collections.abc import Callable

from rich.cells import chop_cells

from ...agent.errors import UsageError
from ..workspace.approve import Approve, Proposal
from .terminal import err, note, styled

NO_TERMINAL = (
    "Nothing was done: this needs the user's approval, and there is no terminal to ask on. Do without it, or "
    "tell the user to run rl-cli in a terminal or with --yes, which approves all writes and commands."
)
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
# Python counts these as printable, but they draw nothing: fillers, joiners and variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def approver(yes: bool, pause: Callable[[], None]) -> Approve:
    """`pause` clears whatever is being redrawn on the terminal."""

    def approve(proposal: Proposal) -> None:
        if not yes and not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            raise UsageError(NO_TERMINAL)
        pause()
        action = _visible(proposal.action)
        note((f"\n{action}{' (approved by --yes)' if yes else ''}:", "bold"))
        rows = _show(proposal)
        if not yes:
            # The count tells the user when the start has scrolled out of sight.
            _ask(f"{action}? ({rows} line{'s' * (rows != 1)} above)")

    return approve


def _show(proposal: Proposal) -> int:
    """Only a real line gets a bar, so that neither wrapping nor the text itself can fake one."""
    parts = []
    for line in proposal.text.split("\n"):
        style = _DIFF_STYLES.get(line[:1], "") if proposal.is_diff else ""
        text = _visible(line).expandtabs(4)
        rows = chop_cells(text, max(err.width - 4, 8)) if sys.stderr.isatty() and text else [text]
        for index, row in enumerate(rows):
            parts += [("  : " if index else "  | ", "dim"), (f"{row}\n", style)]
    err.print(styled(*parts), soft_wrap=True, end="")
    return len(parts) // 2


def _visible(line: str) -> str:
    """Stricter than terminal.plain: also carriage returns, odd spaces and what has no width."""
    return "".join(
        sign if sign == "\t" or (sign.isprintable() and not _BLANK.match(sign)) else ascii(sign)[1:-1]
        for sign in line
    )


def _ask(question: str) -> None:
    # What was typed before the question is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    err.print(styled((question, "bold"), " [y/N, or say why not] "), soft_wrap=True, end="")
    typed = sys.stdin.readline()
    if not typed.endswith("\n"):
        note()
    answer = typed.strip()
    if answer.lower() in ("y", "yes"):
        return
    if answer.lower() in ("", "n", "no"):
        raise UsageError(
            "The user refused, so nothing was done. Do not try it another way: ask, or do without."
        )
    raise UsageError(f"The user refused, so nothing was done, and said: {answer}")
