"""The math-verify process. Reads `[given, gold]` on each line and writes 1 or 0, until stdin closes."""

import json
import resource
import signal
import sys
from contextlib import suppress

CPU_SECONDS = 2
MEMORY_BYTES = 2 * 2**30


def equal(given: str, gold: str) -> bool:
    from math_verify import LatexExtractionConfig, parse, verify

    # Without a box, math-verify would pick one number out of the expression.
    boxed = [LatexExtractionConfig(boxed_match_priority=0)]
    ours, theirs = (
        parse(f"\\boxed{{{text}}}", boxed, extraction_mode="first_match", parsing_timeout=None)
        for text in (given, gold)
    )
    return verify(theirs, ours, float_rounding=12, timeout_seconds=None)


def serve() -> None:
    with suppress(ValueError, OSError):  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    # Pays for the imports outside any answer's time.
    if not equal(r"\sqrt{8} + (x + 1)^2", r"2\sqrt{2} + x^2 + 2x + 1"):
        raise RuntimeError("math-verify fails on a known pair")
    # With no handler the kernel ends the process, also in the middle of one huge multiplication.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        verdict = equal(*json.loads(line))
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(int(verdict), flush=True)


if __name__ == "__main__":
    try:
        serve()
    except Exception as error:
        print(repr(error), flush=True)
        sys.exit(1)
