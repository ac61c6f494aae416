"""The tests of whole rows, and of the distances between them."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from reshuffle._api import keywords as kw
from reshuffle._api.entry import entry
from reshuffle._arrays import Array, pooled, row_major
from reshuffle._backends.selection import Placement
from reshuffle._design import Design
from reshuffle._drivers.tests import run_test
from reshuffle._engine import Engine
from reshuffle._errors import refuse_past
from reshuffle._inputs import distances as matrices
from reshuffle._inputs import vectors
from reshuffle._inputs.convert import check_same_index, is_frame
from reshuffle._inputs.labels import design_of
from reshuffle._inputs.names import names_of
from reshuffle._inputs.options import Options, choice
from reshuffle._inputs.samples import check_same_columns
from reshuffle._inputs.variables import variables
from reshuffle._results import PermutationTestResult
from reshuffle._statistics.distances import dependence, metrics
from reshuffle._statistics.distances.energy import energy_test
from reshuffle._statistics.distances.layout import Layout
from reshuffle._statistics.distances.pairs import Gram, Pairs
from reshuffle._statistics.distances.permanova import Permanova

MOST_SAMPLES = 1000
USE_METRIC = "If its rows are data, pass `metric=`, such as metric='euclidean'."
USE_PDIST = "If its rows are data, pass scipy.spatial.distance.pdist(rows, metric=...)."


def _noted(result: PermutationTestResult, note: str) -> PermutationTestResult:
    return result._described(data=f"{result.about.data}; {note}") if note else result


def _checked(
    values: Array, matrix: matrices.Matrix, gaps: Array, placement: Placement, options: Options
) -> matrices.Distances:
    for axis in (1, 2):
        values = vectors.without(gaps, values, placement, axis)
    engine = Engine(placement.backend, workers=options.workers)
    return matrices.checked(values, matrix, engine, np.flatnonzero(~gaps))


def _absent(values: Array, placement: Placement, options: Options) -> Array:
    omit = options.nan_policy == "omit"
    return (
        matrices.absent_rows(values, placement.backend) if omit else np.zeros(values.shape[1], bool)
    )


def _bandwidth(value: Any, name: str, kernel: str) -> float | None:
    if value is not None and name != kernel:
        raise ValueError(f"`bandwidth` is for statistic={kernel!r}; got statistic={name!r}.")
    return metrics.bandwidth_of(value)


@entry
def permanova_test(
    distances: Any,
    x: Any,
    covariates: Any = None,
    *,
    metric: str | None = None, statistic: Literal["auto", "f"] = "auto",
    n_resamples: float = 9999, rng: kw.Seed = None, keep_distribution: bool | None = None,
    stop_after: int | None = None,
    strata: Any = None, clusters: Any = None, nan_policy: Literal["raise", "omit"] = "raise",
    backend: kw.BackendName = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> PermutationTestResult:  # fmt: skip
    """Test whether x moves the centroid of whole rows, beyond the covariates: PERMANOVA.

    The residuals of the model without x are rearranged, by Freedman and Lane's method. The limit
    is 20,000 rows.

    Parameters
    ----------
    distances : array_like, data frame or skbio.DistanceMatrix
        A square or condensed matrix; or with `metric`, the rows themselves. If the matrix has
        labels, pandas arguments are matched to them.
    x : array_like or data frame
        The tested column, or several to test together. Text and categorical columns are groups,
        and numbers have a linear effect.
    covariates : array_like or data frame, optional
        Columns to allow for.
    metric : {"euclidean", "cityblock", "cosine", "correlation", "braycurtis"}, optional
        The distance between rows, as SciPy defines it.
    statistic : {"auto", "f"}
        What the p-value comes from. "auto" is F₂ on its own degrees of freedom, which holds when
        groups differ in dispersion. "f" is the pseudo-F, as in vegan and scikit-bio.
    strata : array_like, optional
        A label for each row. Each label has an intercept, and rows are rearranged within it.
    clusters : array_like, optional
        A label for each row. The test is of the clusters' centroids, so x and the covariates must
        be constant in each.
    nan_policy : {"raise", "omit"}
        "omit" leaves out each row that misses a value, or all of its distances.

    Returns
    -------
    PermutationTestResult
        Its `statistic` is the pseudo-F, and `estimate` is R²: x's share of the sum of squares that
        any covariates and strata leave.

    Examples
    --------
    >>> import reshuffle as rs
    >>> counts = [[9, 1, 0], [7, 2, 1], [8, 3, 0], [1, 6, 4], [0, 7, 5], [2, 5, 6]]
    >>> result = rs.permanova_test(counts, list("aaabbb"), metric="braycurtis")
    >>> round(float(result.estimate), 2), float(result.pvalue)
    (0.93, 0.1)
    """
    options, name = Options.of(locals()), "`distances`"
    robust = choice(statistic, "statistic", ("auto", "f")) == "auto"
    given = {"`x`": x, "`covariates`": covariates, "`strata`": strata, "`clusters`": clusters}
    if metric is None:
        matrix = matrices.as_matrix(distances, name, USE_METRIC)
        given = {own: matrices.by_label(matrix, data, own) for own, data in given.items()}
        values, n = matrix.values, matrix.n
    else:
        metric = choice(metric, "metric", metrics.METRICS)
        values, given = vectors.as_vectors(distances, name), given | {name: distances}
        vectors.refuse_many_rows(n := values.shape[0])
    check_same_index([(own, data, 0) for own, data in given.items()])
    omit = options.nan_policy == "omit"
    tested, others = (variables(given[own], own, n, omit=omit) for own in ("`x`", "`covariates`"))
    if not tested.values:
        raise ValueError("`x` has no columns to test.")
    design = design_of(
        {}, [n], replace(options, strata=given["`strata`"], clusters=given["`clusters`"])
    )
    placement = vectors.placed([values], n, options)
    with placement.active():
        if metric is None:
            values = matrices.squares_of(matrix, placement)
            absent = _absent(values, placement, options)
        else:
            (values,), (absent,) = vectors.arrived([values], {name: distances}, placement, options)
        gaps = absent | tested.gaps | others.gaps
        design, on = vectors.design_without(gaps, design, 3), placement.backend
        layout = Layout.of_variables(design, tested, others, ~gaps)
        if metric is None:
            d, resolution = _checked(values, matrix, gaps, placement, options)
            pairs = Pairs.of(on, d[0, ...], lambda size: resolution * size)
        elif metric == "euclidean" and layout.is_partial:
            rows = vectors.without(gaps, values, placement)
            pairs = metrics.euclidean(rows, on, partial(layout.residuals, on))
        else:
            pairs = metrics.METRICS[metric](vectors.without(gaps, values, placement), on)
        chosen = Permanova.of(pairs.squared(), layout, robust=robust)
    cases = vectors.as_cases([], placement, layout.rows, options)
    result = run_test(cases, Design.shuffles, chosen, options, "PERMANOVA")
    return _noted(result, "x is numeric" * (len(layout.rows.sizes) == 1 and not any(tested.levels)))


@entry
def mantel_test(
    a: Any,
    b: Any,
    statistic: Literal["pearson", "spearman"] = "pearson",
    *,
    n_resamples: float = 9999, rng: kw.Seed = None, keep_distribution: bool | None = None,
    stop_after: int | None = None,
    alternative: kw.Alternative = "greater", two_sided: kw.TwoSided = "double",
    adjust: kw.Adjust = None, strata: Any = None,
    adjacency: Any = None, threshold: float | None = None, tfce: kw.Exponents = (0.5, 2),
    nan_policy: Literal["raise", "omit"] = "raise",
    backend: kw.BackendName = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> PermutationTestResult:  # fmt: skip
    """Test whether two sets of distances between the same rows are correlated: Mantel's test.

    The rows and columns of `a` are shuffled together. The limit is 20,000 rows.

    Parameters
    ----------
    a : array_like, data frame or skbio.DistanceMatrix
        A square or condensed matrix of distances.
    b : array_like, data frame or skbio.DistanceMatrix
        Another. Any further axes hold features, such as times, each with a matrix of its own.
        If both matrices have labels, they are matched by them.
    statistic : {"pearson", "spearman"}
        The correlation, over the pairs of rows.
    strata : array_like, optional
        A label for each row of `a`. Rows are shuffled within each label.
    nan_policy : {"raise", "omit"}
        "omit" leaves out each row whose distances are all missing in `a`, or all missing in `b`.

    Returns
    -------
    PermutationTestResult
        Its `statistic` and `estimate` are the correlation. A constant matrix gives 0.

    Examples
    --------
    >>> import reshuffle as rs
    >>> from scipy.spatial.distance import pdist
    >>> place, height = [[0], [1], [3], [7], [12]], [[2], [3], [3], [9], [10]]
    >>> result = rs.mantel_test(pdist(place), pdist(height))
    >>> round(float(result.statistic), 2), result.n_resamples
    (0.83, 120)
    """
    options = Options.of(locals())
    labels = {"pearson": "Pearson's r", "spearman": "Spearman's rho"}
    name = choice(statistic, "statistic", labels)
    first = matrices.as_matrix(a, "`a`", USE_PDIST)
    second = matrices.as_matrix(b, "`b`", USE_PDIST, first.n)
    if first.labels is None and second.labels is None:  # Condensed, with an index of pairs.
        check_same_index([("`a`", a, 0), ("`b`", b, 0)])
    order = matrices.order_like(second, first)
    second = second._replace(labels=first.labels or second.labels)
    options.strata = matrices.by_label(first if first.labels else second, strata, "`strata`")
    design = design_of({}, [first.n], options)
    placement = vectors.placed([first.values, second.values], first.n, options)
    with placement.active():
        values = (
            matrices.squares_of(first, placement),
            matrices.squares_of(second, placement, order),
        )
        gaps = _absent(values[0], placement, options) | _absent(values[1], placement, options)
        design = vectors.design_without(gaps, design, 3)
        (moving, error), (fixed, errors) = (
            dependence.off_diagonal_scores(
                _checked(x, own, gaps, placement, options),
                placement.backend,
                ranks=name != "pearson",
            )
            for x, own in zip(values, (first, second), strict=True)
        )
        arrays = [moving[0, ...], fixed, error + errors]
    names = names_of(b.columns) if is_frame(b) and second.shape else None
    cases = vectors.as_cases(arrays, placement, design, options, second.shape, names)
    chosen = dependence.Mantel(label=labels[name])
    return run_test(cases, Design.shuffles, chosen, options, "Mantel test")


@entry
def multivariate_test(
    *samples: Any,
    statistic: Literal["energy", "mmd"] = "energy", bandwidth: float | None = None,
    n_resamples: float = 9999, rng: kw.Seed = None, keep_distribution: bool | None = None,
    stop_after: int | None = None,
    strata: Any = None, clusters: Any = None, nan_policy: Literal["raise", "omit"] = "raise",
    backend: kw.BackendName = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> PermutationTestResult:  # fmt: skip
    """Test whether samples of vectors come from one distribution, by relabelling their rows.

    It can find a difference of any kind: in location, spread or shape. The limit is 200,000 rows
    in all, and large samples need no n × n matrix.

    Parameters
    ----------
    *samples : array_like or data frame
        Two or more, with the same columns. Each row is a vector.
    statistic : {"energy", "mmd"}
        Energy distance, or the squared maximum mean discrepancy with a Gaussian kernel.
    bandwidth : float, optional
        σ in the kernel exp(−d² / 2σ²). By default, the median distance between rows that differ,
        and that share any stratum.
    strata : tuple of array_like, optional
        A label for each row of each sample. Samples are compared, and rows moved, within labels.
    clusters : tuple of array_like, optional
        A label for each row of each sample. Each cluster counts once, and must lie in one sample.
    nan_policy : {"raise", "omit"}
        "omit" leaves out each row that misses a value.

    Returns
    -------
    PermutationTestResult
        Its `estimate` is the energy distance or squared MMD, and `statistic` is that times
        n₁·n₂ / (n₁ + n₂). With more samples, they are a weighted mean and the sum over the pairs.

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 5))
    >>> float(rs.multivariate_test(x, 2 * y, rng=1).pvalue)
    0.0001
    """
    options, name = Options.of(locals()), choice(statistic, "statistic", ("energy", "mmd"))
    bandwidth = _bandwidth(bandwidth, name, "mmd")
    if len(samples) < 2:
        raise ValueError(
            f"multivariate_test needs at least two samples; got {len(samples)}. To pass a list of "
            "them, write multivariate_test(*samples)."
        )
    refuse_past(len(samples), MOST_SAMPLES, "The number of samples", "Use permanova_test.")
    given = {f"`samples[{at}]`": sample for at, sample in enumerate(samples)}
    arrays = [vectors.as_vectors(data, own) for own, data in given.items()]
    if len({tuple(x.shape[1:]) or (1,) for x in arrays}) > 1:
        shapes = ", ".join(str(tuple(x.shape)) for x in arrays)
        raise ValueError(f"The samples need the same columns; they have shapes {shapes}.")
    check_same_columns(given, 0)
    lengths = [x.shape[0] for x in arrays]
    vectors.refuse_many_rows(sum(lengths), vectors.MOST_STRIPED_ROWS)
    design = design_of(given, lengths, options)
    placement = vectors.placed(arrays, sum(lengths), options)
    with placement.active():
        arrays, each = vectors.arrived(arrays, given, placement, options)
        design = vectors.design_without(gaps := np.concatenate(each), design)
        rows = vectors.without(gaps, row_major(pooled([x.T for x in arrays]).T), placement)
        pairs, note = metrics.euclidean(rows, placement.backend), ""
        held = 24 * design.n**2 <= Engine(placement.backend).memory_bytes()
        pairs = pairs.holding() if held else pairs
        if name == "mmd":
            pairs, bandwidth = metrics.gaussian(rows, pairs, bandwidth, design.strata)
            pairs, note = pairs.holding() if held else pairs, f"bandwidth: {bandwidth:.4g}"
        chosen = energy_test(
            pairs, design, "energy distance" if name == "energy" else "squared MMD"
        )
    cases = vectors.as_cases([], placement, design, options)
    return _noted(run_test(cases, Design.relabelling, chosen, options, "Multivariate test"), note)


@entry
def independence_test(
    x: Any,
    y: Any,
    statistic: Literal["dcor", "hsic"] = "dcor",
    *,
    bandwidth: float | tuple[float | None, float | None] | None = None,
    n_resamples: float = 9999, rng: kw.Seed = None, keep_distribution: bool | None = None,
    stop_after: int | None = None,
    strata: Any = None, nan_policy: Literal["raise", "omit"] = "raise",
    backend: kw.BackendName = None, batch: int | None = None,
    workers: int | None = None, executor: Any = None, progress: kw.ShowProgress = "auto",
) -> PermutationTestResult:  # fmt: skip
    """Test whether paired vectors are independent, by shuffling the rows of y.

    It can find dependence of any kind, linear or not. The limit is 20,000 rows.

    Parameters
    ----------
    x, y : array_like or data frame
        The samples, matched row by row. Each row is a vector, and their lengths may differ.
    statistic : {"dcor", "hsic"}
        Distance correlation, or the Hilbert-Schmidt independence criterion with Gaussian kernels.
    bandwidth : float or (float, float), optional
        σ in the kernel exp(−d² / 2σ²), for both samples or for each. By default, each one's median
        distance between rows that differ, and that share any stratum.
    strata : array_like, optional
        A label for each row. The test is of independence within each label.
    nan_policy : {"raise", "omit"}
        "omit" leaves out each row that misses a value in either sample.

    Returns
    -------
    PermutationTestResult
        Its `estimate` runs from 0 to 1: the distance correlation, or normalised HSIC. A constant
        sample gives 0.

    Examples
    --------
    >>> import numpy as np, reshuffle as rs
    >>> x = np.linspace(-1, 1, 60)
    >>> round(float(rs.independence_test(x, x**2, rng=1).estimate), 2)
    0.49
    """
    options, name = Options.of(locals()), choice(statistic, "statistic", ("dcor", "hsic"))
    pair = isinstance(bandwidth, tuple | list) and len(bandwidth) == 2
    widths = [_bandwidth(own, name, "hsic") for own in (bandwidth if pair else [bandwidth] * 2)]  # type: ignore[union-attr]
    given = {"`x`": x, "`y`": y}
    arrays = [vectors.as_vectors(data, own) for own, data in given.items()]
    if (n := arrays[0].shape[0]) != arrays[1].shape[0]:
        raise ValueError(
            f"`x` and `y` need the same number of rows; they have {n} and {arrays[1].shape[0]}."
        )
    vectors.refuse_many_rows(n)
    check_same_index([(own, data, 0) for own, data in given.items()])
    design, placement = design_of(given, [n], options), vectors.placed(arrays, n, options)
    with placement.active():
        arrays, each = vectors.arrived(arrays, given, placement, options)
        gaps, grams, on = each[0] | each[1], [], placement.backend
        design = vectors.design_without(gaps, design)
        for at, rows in enumerate(vectors.without(gaps, own, placement) for own in arrays):
            pairs = metrics.euclidean(rows, on).holding()
            if name == "hsic":
                pairs, widths[at] = metrics.gaussian(rows, pairs, widths[at], design.strata)
            grams.append(Gram.of(pairs, design.by_stratum(on)))
        chosen = dependence.Dependence.of(grams, design, hsic=name == "hsic")
        (fixed, error), (moving, other) = map(dependence.normalised, grams)
        arrays = [moving, fixed[None, ...], on.asarray([[error + other]])]
    cases = vectors.as_cases(arrays, placement, design, options)
    result = run_test(cases, Design.shuffles, chosen, options, "Independence test")
    shown = " and ".join(f"{own:.4g}" for own in widths if own is not None)
    return _noted(result, shown and f"bandwidths: {shown}")
