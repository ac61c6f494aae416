"""Plans say what resample b is, and draw it. They hold sizes, never data.

Units are sorted by stratum, so a stratum is a range of them between two `bounds`.
"""

from reshuffle._plans.plan import Plan
from reshuffle._plans.resampler import Resampler, Units
from reshuffle._plans.sums import Sums

__all__ = ["Plan", "Resampler", "Sums", "Units"]
