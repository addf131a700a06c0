"""Decides from paired scores whether a model has changed."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean, stdev

from ..agent.errors import Failure
from .files import Json


def judge(before: Sequence[float | None], after: Sequence[float | None]) -> Json:
    """The mean gain, its 95% interval and the verdict. None marks a task that could not be scored."""
    gains = [b - a for a, b in zip(before, after, strict=True) if a is not None and b is not None]
    if not gains:
        raise Failure("No task could be scored for both models. See the errors in episodes.jsonl.")
    scores = [score for score in (*before, *after) if score is not None]
    widest = max(map(abs, gains)) or max(scores) - min(scores) or 1.0
    # A reply may be what breaks a reward, so each bound takes the unscored tasks at their worst for it.
    unscored = len(before) - len(gains)
    low = _bound(gains + [-widest] * unscored, widest, -1)
    high = _bound(gains + [widest] * unscored, widest, 1)
    verdict = "improved" if low > 0 else "worse" if high < 0 else "no_detectable_change"
    gain = fmean(gains)
    return {"gain": gain, "gain_interval": [min(low, gain), max(high, gain)], "verdict": verdict}


def survives_picking(gain: float, low: float, looks: int) -> bool:
    """Whether a gain's lower bound stays above zero when it is the best of `looks` (Bonferroni)."""
    normal = NormalDist()
    return gain - (gain - low) * normal.inv_cdf(1 - 0.025 / looks) / normal.inv_cdf(0.975) > 0


def _bound(gains: list[float], widest: float, side: int) -> float:
    """A t bound after adding one gain and one loss, as Bonett and Price do for paired proportions.

    The plain interval is too narrow when few tasks change: it calls four lucky tasks an improvement.
    """
    padded = [*gains, widest, -widest]
    bound = fmean(padded) + side * _t_quantile(len(padded) - 1) * stdev(padded) / sqrt(len(padded))
    return max(-widest, min(widest, bound))


def _t_quantile(degrees: int) -> float:
    """The 97.5% point of Student's t, by its series in the normal's."""
    z = NormalDist().inv_cdf(0.975)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / degrees**power for power, term in enumerate(terms, 1))
