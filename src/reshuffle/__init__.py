"""Permutation tests, the bootstrap and the jackknife, on NumPy and CuPy."""

from reshuffle._backends.selection import BackendUnavailableError, available_backends, use_backend
from reshuffle._calls.bootstrap import bootstrap
from reshuffle._calls.hypotheses import (
    correlation_test,
    k_sample_test,
    one_sample_test,
    paired_test,
    permutation_test,
    two_sample_test,
)
from reshuffle._calls.indices import bootstrap_indices, permutation_indices
from reshuffle._calls.jackknife import jackknife
from reshuffle._results import (
    BootstrapResult,
    ConfidenceInterval,
    JackknifeResult,
    PermutationTestResult,
)
from reshuffle._statistics.means import from_means
from reshuffle._statistics.quantiles import quantile
from reshuffle._warnings import ResamplingWarning

__version__ = "0.1.0"

__all__ = [
    "BackendUnavailableError",
    "BootstrapResult",
    "ConfidenceInterval",
    "JackknifeResult",
    "PermutationTestResult",
    "ResamplingWarning",
    "available_backends",
    "bootstrap",
    "bootstrap_indices",
    "correlation_test",
    "from_means",
    "jackknife",
    "k_sample_test",
    "one_sample_test",
    "paired_test",
    "permutation_indices",
    "permutation_test",
    "quantile",
    "two_sample_test",
    "use_backend",
]
