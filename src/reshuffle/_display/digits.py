"""Numbers as text, with the digits that matter. It is ASCII, so any console can print it."""

import math
import sys

USUAL_DIGITS, MOST_DIGITS = 4, 16


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def number(value: float, error: float = math.nan, digits: int = USUAL_DIGITS) -> str:
    """Given its standard `error`, a value at a large offset keeps the digits that vary."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{value:g}"
    if value == 0:
        return "0"
    if abs(value) == sys.float_info.min:  # A limit that leaves out 0, and nothing beyond it.
        return "just over 0" if value > 0 else "just under 0"
    exponent = _exponent(value)
    if error == 0:
        digits = MOST_DIGITS - 2
    elif math.isfinite(error):
        digits = min(max(digits, exponent - _exponent(error) + 2), MOST_DIGITS)
    if not -5 < exponent < max(digits + 2, 12):
        return f"{value:.{digits}g}"
    fixed = f"{value:,.{max(digits - 1 - exponent, 0)}f}"
    return fixed.rstrip("0").rstrip(".") if "." in fixed else fixed


def probability(p: float) -> str:
    return number(p, digits=3)


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def whole(count: float) -> str:
    """A number of arrangements, which is infinite past the range of a float."""
    return f"{count:,}" if count < 1e15 else f"{count:.3g}" if count < math.inf else "over 1e+308"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
