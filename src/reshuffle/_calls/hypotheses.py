"""The tests that users call."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
from array_api_compat import array_namespace

from reshuffle._arrays import Array
from reshuffle._backends.selection import on_host
from reshuffle._calls import setups_groups, setups_paired
from reshuffle._calls.keywords import parse, takes
from reshuffle._calls.run_test import run_test
from reshuffle._calls.setups import Chosen, Hypothesis, Statistic
from reshuffle._inputs.convert import as_numbers, check_same_index, is_frame
from reshuffle._inputs.options import Seed, TestKeywords, TestOptions, choice, either_rng
from reshuffle._inputs.samples import named_samples
from reshuffle._results import About, PermutationTestResult
from reshuffle._statistics import k_samples, pairs, signs, two_samples
from reshuffle._statistics.signatures import name_of, positional_count


def _about(title: str, statistic: Statistic) -> About:
    return About(title=title, statistic=name_of(statistic))


def _one_sample(statistic: Statistic, popmean: Array = None) -> Hypothesis:
    chosen = Chosen.of(statistic, signs.STATISTICS)
    return Hypothesis(partial(setups_paired.sign_flips, chosen, popmean), True, chosen.function)


def _paired(statistic: Statistic) -> Hypothesis:
    _, _, function, known = Chosen.of(statistic, signs.STATISTICS)
    if function and (known.columns if known else positional_count(function)) == 2:
        return Hypothesis(setups_paired.within_rows, True, function)
    return _one_sample(statistic)


def _two_sample(statistic: Statistic, options: TestOptions) -> Hypothesis:
    chosen = Chosen.of(statistic, two_samples.STATISTICS)
    if chosen.known and chosen.known.columns == 1:
        chosen = chosen._replace(function=chosen.known.first_minus_second)
    else:
        chosen = chosen._replace(known=None)
    setup = partial(setups_groups.independent, chosen, False, options.alternative)
    return Hypothesis(setup, False, chosen.function)


def _k_sample(statistic: Statistic) -> Hypothesis:
    chosen = Chosen.of(statistic, k_samples.STATISTICS)
    setup = partial(setups_groups.independent, chosen, True, "greater")
    return Hypothesis(setup, False, chosen.function, one_tail=True)


def _correlation(statistic: Statistic) -> Hypothesis:
    chosen = Chosen.of(statistic, pairs.STATISTICS)
    return Hypothesis(partial(setups_paired.pairings, chosen), True, chosen.function)


def _beside_each_observation(popmean: Array, x: Array, axis: int) -> Array:
    """One `popmean` for each feature, repeated to the shape of x."""
    xp = array_namespace(popmean)
    try:
        spread = popmean if popmean.ndim == x.ndim else xp.expand_dims(popmean, axis=axis)
        if spread.ndim == x.ndim and spread.shape[axis] == 1:
            return xp.broadcast_to(spread, x.shape)
    except (ValueError, IndexError):
        pass
    raise ValueError(
        f"`popmean` must be one number, or one for each feature; it has shape "
        f"{tuple(popmean.shape)}, and `x` has shape {tuple(x.shape)}."
    )


@takes(TestOptions)
def one_sample_test(
    x: Any, popmean: Any = 0, *, statistic: Statistic = "t", **keywords: Unpack[TestKeywords]
) -> PermutationTestResult:
    """Test whether a sample is centred on `popmean`, by flipping the signs of x − popmean.

    The test is exact if the distribution is symmetric. With "t" it also holds for the mean of
    a skewed one, in large samples.

    Parameters
    ----------
    x : array_like
        The sample.
    popmean : float or array_like, default 0
        The centre under the null hypothesis, for all features or for each.
    statistic : {"t", "mean", "median", "rank"} or callable
        "rank" is Wilcoxon's W⁺, with zeros dropped. A callable gets x − popmean.

    Returns
    -------
    PermutationTestResult
        Its `estimate` is the mean of x − popmean, or the median for "median" and "rank".

    Examples
    --------
    >>> import reshuffle as rs
    >>> result = rs.one_sample_test([1.3, 0.4, 2.1, -0.6, 1.7, 0.9], alternative="greater")
    >>> float(result.pvalue), result.exact
    (0.046875, True)
    """
    options, centre = parse(TestOptions, keywords), as_numbers(popmean, "`popmean`")
    if not np.isfinite(on_host(centre)).all():
        raise ValueError(f"`popmean` must be finite; got {popmean!r}.")
    if isinstance(centre, np.ndarray) and centre.size == 1:
        return run_test(
            {"`x`": x},
            _one_sample(statistic, centre.flat[0] or None),
            options,
            _about("One-sample test", statistic),
        )
    values = as_numbers(x, "`x`")
    if is_frame(x):
        check_same_index(
            [("The features of `x`", x, 1 - options.axis % 2), ("`popmean`", popmean, -1)]
        )
    given = {"`x`": x, "`popmean`": _beside_each_observation(centre, values, options.axis)}
    return run_test(given, _one_sample(statistic), options, _about("One-sample test", statistic))


@takes(TestOptions)
def paired_test(
    x: Any, y: Any, statistic: Statistic = "t", **keywords: Unpack[TestKeywords]
) -> PermutationTestResult:
    """Test whether paired samples differ, by flipping the signs of x − y.

    Parameters
    ----------
    x, y : array_like
        The samples, matched row by row.
    statistic : {"t", "mean", "median", "rank"} or callable
        Of the differences, as in `one_sample_test`. A callable of one array gets the
        differences; a callable of two gets x and y with some pairs swapped.

    Returns
    -------
    PermutationTestResult
        Its `estimate` is the mean of x − y, or the median for "median" and "rank".

    Examples
    --------
    >>> import reshuffle as rs
    >>> float(rs.paired_test([4, 6, 3, 8, 5, 7], [3, 4, 2, 5, 4, 5]).pvalue)
    0.03125
    """
    return run_test(
        {"`x`": x, "`y`": y},
        _paired(statistic),
        parse(TestOptions, keywords),
        _about("Paired test", statistic),
    )


@takes(TestOptions)
def two_sample_test(
    x: Any, y: Any, statistic: Statistic = "welch", **keywords: Unpack[TestKeywords]
) -> PermutationTestResult:
    """Test whether two independent samples differ, by relabelling their observations.

    Every statistic is exact if both come from one distribution. "welch" also holds for equal
    means with unequal variances, in large samples.

    Parameters
    ----------
    x, y : array_like
        The samples.
    statistic : {"welch", "t", "mean", "median", "rank", "ks"} or callable
        "t" pools the variances, and "rank" is the Mann-Whitney U of x. For "ks", "greater" asks
        whether the distribution function of x lies above that of y, as in SciPy and R. A callable
        gets x and y; `np.std`, `rs.quantile(q)` and their like mean first minus second.

    Returns
    -------
    PermutationTestResult
        Its `estimate` is the difference in means, or in medians for "median", "rank" and "ks".

    Examples
    --------
    >>> import reshuffle as rs
    >>> result = rs.two_sample_test([9, 14, 40, 21], [1, 2, 2, 3, 4, 8])
    >>> round(float(result.pvalue), 4), result.n_resamples
    (0.0095, 210)
    """
    options = parse(TestOptions, keywords)
    return run_test(
        {"`x`": x, "`y`": y},
        _two_sample(statistic, options),
        options,
        _about("Two-sample test", statistic),
    )


@takes(TestOptions)
def k_sample_test(
    *samples: Any, statistic: Statistic = "welch", **keywords: Unpack[TestKeywords]
) -> PermutationTestResult:
    """Test whether any of several independent samples differ. By default p is the upper tail.

    Parameters
    ----------
    *samples : array_like
        Two or more.
    statistic : {"welch", "f", "rank"} or callable
        Welch's F, the F of one-way ANOVA, or the Kruskal-Wallis H.

    Returns
    -------
    PermutationTestResult
        Its `estimate` is the largest mean less the smallest, or the same of medians for "rank".

    Examples
    --------
    >>> import reshuffle as rs
    >>> result = rs.k_sample_test([10.1, 10.3], [10.9, 11.2], [11.8, 12.4], statistic="f")
    >>> round(float(result.pvalue), 4)
    0.0667
    """
    if len(samples) < 2:
        raise ValueError(
            f"k_sample_test needs at least two samples; got {len(samples)}. To pass a list of "
            "them, write k_sample_test(*samples)."
        )
    given = {f"`samples[{at}]`": sample for at, sample in enumerate(samples)}
    return run_test(
        given,
        _k_sample(statistic),
        parse(TestOptions, keywords),
        _about("K-sample test", statistic),
    )


@takes(TestOptions)
def correlation_test(
    x: Any, y: Any, statistic: Statistic = "studentized", **keywords: Unpack[TestKeywords]
) -> PermutationTestResult:
    """Test whether paired samples are associated, by shuffling one against the other.

    Every statistic is exact for independent x and y. "studentized" also holds for x and y that
    are dependent but uncorrelated, in large samples.

    Parameters
    ----------
    x, y : array_like
        The samples, matched row by row. A 1-D sample goes with each feature of the other.
    statistic : {"studentized", "pearson", "spearman"} or callable
        A callable gets x and y.

    Returns
    -------
    PermutationTestResult
        Its `estimate` is Pearson's r, or Spearman's for "spearman". A constant sample gives 0.

    Examples
    --------
    >>> import reshuffle as rs
    >>> result = rs.correlation_test([1, 2, 3, 4, 5], [2, 1, 4, 3, 5], "spearman")
    >>> round(float(result.estimate), 2), round(float(result.pvalue), 4)
    (0.8, 0.1333)
    """
    return run_test(
        {"`x`": x, "`y`": y},
        _correlation(statistic),
        parse(TestOptions, keywords),
        _about("Correlation test", statistic),
    )


def _as_scipy_does(kind: str, count: int, statistic: Statistic, options: TestOptions) -> Hypothesis:
    if kind == "independent" and count < 2:
        raise ValueError(
            "permutation_type='independent' needs at least two samples in `data`. To flip the "
            "signs of one, pass permutation_type='samples'."
        )
    if kind == "independent" and count == 2:
        return _two_sample(statistic, options)
    if kind == "samples" and count == 1:
        return _one_sample(statistic)
    if kind == "independent":
        return replace(_k_sample(statistic), one_tail=not callable(statistic))
    if callable(statistic):
        setup = setups_paired.within_rows if kind == "samples" else setups_paired.each_sample
        return Hypothesis(setup, True, statistic)
    if count != 2:
        raise ValueError(
            f"With permutation_type={kind!r} and {count} sample(s), `statistic` must be a callable."
        )
    return _paired(statistic) if kind == "samples" else _correlation(statistic)


@takes(TestOptions)
def permutation_test(
    data: Any,
    statistic: Statistic,
    *,
    permutation_type: Literal["independent", "samples", "pairings"] = "independent",
    random_state: Seed = None,
    **keywords: Unpack[TestKeywords],
) -> PermutationTestResult:
    """Run a permutation test with any statistic, as `scipy.stats.permutation_test` does.

    Parameters
    ----------
    data : tuple or list of array_like
        The samples.
    statistic : callable or str
        A callable gets one array for each sample. A name runs the test for that design.
    permutation_type : {"independent", "samples", "pairings"}
        Move observations between samples; exchange them within each row, or flip the signs of
        a lone sample; or shuffle each sample by itself.
    random_state : optional
        Another name for `rng`.

    Returns
    -------
    PermutationTestResult

    Examples
    --------
    >>> import reshuffle as rs
    >>> def gap(x, y, axis):
    ...     return x.max(axis=axis) - y.max(axis=axis)
    >>> float(rs.permutation_test(([5, 6, 9], [1, 2, 4]), gap, alternative="greater").pvalue)
    0.05
    """
    options, given = parse(TestOptions, keywords), named_samples(data)
    options.rng = either_rng(options.rng, random_state)
    kind = choice(permutation_type, "permutation_type", ("independent", "samples", "pairings"))
    return run_test(
        given,
        _as_scipy_does(kind, len(given), statistic, options),
        options,
        _about("Permutation test", statistic),
    )
