"""What must hold of any call whose keywords are crossed.

`python tests/support/crossed.py START STOP [CALL]` checks any range of seeds.
"""

import sys
import traceback
import warnings
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pandas as pd
import plain_maps
from crossed_cases import IN_GROUPS, INVERTED, OF_ESTIMATES, ON_MAPS, attempt, case_of
from least_squares import null_residuals, refit
from peers import peer
from scipy import sparse

LIMITS = ("confidence_interval.low", "confidence_interval.high")
IN_UNITS = ("estimate", "standard_error", *LIMITS)
ALONE = ("statistic", "pvalue", *IN_UNITS)


def host(x):
    return np.asarray(x.get() if hasattr(x, "get") else x, float)


def field(result, name):
    try:
        found = attrgetter(name)(result)
    except AttributeError:
        return None
    return None if found is None else host(found)


def agree(first, second, names, change=lambda x: x, sizes=0.0):
    """`change` turns the first's fields into the second's. They may differ by 1e-12 of `sizes`."""
    assert (first is None) == (second is None), "only one is refused"
    error = np.nan_to_num(change(x) if (x := field(first, "standard_error")) is not None else 0)
    for name in names:
        if (a := field(first, name)) is not None:
            a, b = change(a), field(second, name)
            slack = 1e-12 * sizes if name in IN_UNITS else 0
            if name in LIMITS:
                width = 2 * (a - change(field(first, "estimate")))
                slack = slack + 1e-4 * np.nan_to_num(abs(width), posinf=0)
            slack = slack + 1e-6 * abs(error) if name == "estimate" else slack
            slack = slack + (1e-7 + 0.01 * abs(a) * (abs(a) > 5) if name == "statistic" else 1e-13)
            close = np.isclose(a, b, 1e-5, slack, equal_nan=True)
            assert close.all(), (name, a[~close][:3], b[~close][:3])


def _is_checked(result):
    return "and flipped" in result.about.label or "checked by flips" in result.about.label


def _has_further_tests(result):
    return bool(result.about.guard) or "shuffled rows" in result.about.label or _is_checked(result)


def _sizes(case):
    """Of each feature, for rounding."""
    y = np.nan_to_num(case.y - np.nanmedian(case.y, axis=0))
    return abs(y).max(axis=0) + 1e-3 * np.nanmax(abs(case.y), axis=0)


def its_form_changes_nothing(case, g):
    """The array's library, layout and dtype, and how the work is cut up."""
    whole = np.array_equal(case.y, case.y.round()) and abs(case.y).max() < 100
    takes_sparse = case.call in (*INVERTED, "k_sample_test") and not case.keywords.get("each")
    forms = {
        "frame": lambda x: pd.DataFrame(x) if x.ndim == 2 else pd.Series(x),
        "polars": lambda x: (peer("polars").DataFrame if x.ndim == 2 else peer("polars").Series)(x),
        "sparse": lambda x: sparse.csc_array(x) if x.ndim == 2 and takes_sparse else x,
        "masked": lambda x: np.ma.array(np.nan_to_num(x, nan=7), mask=np.isnan(x)),
        "transposed": lambda x: x.T.copy(),
        "strict": lambda x: peer("array_api_strict").asarray(x),
        "narrow": lambda x: x.astype(g.choice(["i1", "f4"])) if whole and x.ndim == 2 else x,
    }
    form = g.choice([*forms, "strict"])
    other = case.given(axis=-1 if form == "transposed" else 0, batch=g.choice([None, 37]))
    agree(case.result, attempt(other, forms[form]), [*ALONE, "adjusted_pvalue"], sizes=_sizes(case))


def _numbering(case, kept=None):
    """Labels are numbered as they first appear, which decides what a seed draws."""
    order = np.argsort(case.rows["group"] * (case.call in IN_GROUPS), kind="stable")
    return [
        [x for x in dict.fromkeys(own[order].tolist()) if x in (kept or case).rows[key]]
        for key in ("strata", "clusters", "absorb", "id")
        for own in np.atleast_2d(np.transpose(case.rows.get(key, np.zeros((len(order), 0)))))
    ]


def a_feature_is_as_it_is_alone(case, g):
    """With its missing rows dropped by hand."""
    if case.keywords["statistic"] == "moderated":
        return
    case = case.given(adjust=None) if "adjust" in case.keywords else case
    for at in g.permutation(case.y.shape[1])[: 2 * (case.result is not None)]:
        own = case.of_rows(~np.isnan(case.y[:, at]))
        drawn_alike = _numbering(own) == _numbering(case, own)
        if case.call == "correlation_test":  # Of two lone samples, the other one moves.
            drawn_alike &= "clusters" in case.rows
        if case.call in OF_ESTIMATES and case.keywords["statistic"] == "median":
            drawn_alike = False  # A lone quantile is drawn without its rows.
        if case.call == "compare" and case.rows["group"].max() > 1:  # Positions key its streams.
            drawn_alike = len(own.y) == len(case.y)
        if (alone := attempt(replace(own, y=own.y[:, at]))) is None:
            lost = field(
                case.result, LIMITS[0] if "confidence_level" in case.keywords else "estimate"
            )
            assert np.isnan(lost[..., at]).any(), f"{at} is refused only alone"
        else:
            names = ALONE if drawn_alike else ["statistic", "estimate"]
            agree(case.result, alone, names, lambda x, at=at: x[..., at], _sizes(case)[at])


def units_change_nothing(case, g):
    name, scale = case.keywords["statistic"], g.choice([2.0**-200, 2.0**200])
    if name == "f1":
        return

    def scaled(unit):
        other = case.rows["other"] * (unit if case.call == "paired_test" else 1)
        return replace(case, y=case.y * unit, rows=case.rows | {"other": other}).result

    # Whole numbers are taken as exact, and 0 and 1 as a rate, so compare two other units.
    a, b = map(scaled, (2.0**-12 if scale < 1 else 2.0**70, scale))
    agree(a, b, ["pvalue", "adjusted_pvalue"])


def the_rows_order_changes_nothing(case, g):
    """Nor the labels' names, unless resamples are drawn."""
    if case.call in ("autocorrelation_test", "permutation_test") or "blocks" in case.keywords:
        return
    other = case.of_rows(g.permutation(len(case.y)))
    for key in {"strata", "clusters"} & {*other.rows}:
        other.rows[key] = g.permutation(100)[other.rows[key]].astype(str)
    exact = getattr(case.result, "exact", False)
    names = ["statistic", "estimate", *["pvalue"] * exact]
    names += ["standard_error"] * (case.call not in ("bootstrap", "compare"))
    agree(case.result, other.result, names, sizes=_sizes(case))


def the_features_order_changes_nothing(case, g):
    """Nor, with `each`, the predictors'."""
    each = case.keywords.get("each", False)
    rows = case.rows | ({"x": case.rows["x"][:, ::-1]} if each else {})
    other = replace(case, y=case.y[:, ::-1], rows=rows)

    def flip(x):
        return np.flip(x, (-1, -2)[: 1 + each]) if np.ndim(x) else x

    agree(case.result, other.result, [*ALONE, "adjusted_pvalue"], flip, _sizes(case)[::-1])


def each_predictor_is_as_it_is_alone(case, g):
    if not case.keywords.get("each") or (case := case.given(adjust=None)).result is None:
        return
    at, whole = g.choice([0, -1]), not np.isnan(case.y).any()
    alone = replace(case, rows=case.rows | {"x": case.rows["x"][:, at]}).given(each=False).result
    if alone.about.label == (label := case.result.about.label) and " or " not in label and whole:
        names = set(ALONE) - ({"pvalue"} if "outlier" in case.kinds else set())
        agree(case.result, alone, names, lambda x: x[at], _sizes(case))


PLAIN = {
    "mean": lambda x, axis: np.mean(x, axis),
    "median": lambda x, axis: np.median(x, axis),
    "std": lambda x, axis: np.std(x, axis, ddof=1),
    "var": lambda x, axis: np.var(x, axis, ddof=1),
    "ratio": lambda x, y, axis: np.sum(x, axis) / np.sum(y, axis),
}


def a_name_is_its_formula(case, g):
    name = case.keywords["statistic"]
    if case.call not in OF_ESTIMATES or name not in PLAIN or "covariates" in case.rows:
        return
    if (
        ("strata" in case.rows and case.call != "bootstrap")
        or len(case.y) > 200
        or np.isnan(case.y).any()
        or case.y.shape[1] < 2
    ):
        return
    case = case if case.call == "jackknife" else case.given(method="percentile", adjust=None)
    plain = replace(case, formula=PLAIN[name]).result
    sizes = _sizes(case) * (np.nanstd(case.y, axis=0) * 1e2 if name == "var" else 1)
    agree(case.result, plain, IN_UNITS, sizes=sizes)


def adjustments_follow_their_definitions(case, g):
    result, adjust = case.result, case.keywords.get("adjust")
    if result is None or not adjust or case.call == "bootstrap":
        return
    p, found = result.pvalue, result.adjusted_pvalue
    assert (np.isnan(p) == np.isnan(found)).all()
    assert adjust in ON_MAPS or not (found < p - 1e-12).any()
    if case.call == "compare" or np.isnan(case.y).any() or " or " in result.about.label:
        return
    if adjust not in (*ON_MAPS, "single-step", "max-t") or {"outlier", "constant"} & {*case.kinds}:
        return
    centre, tail = result.about.null_value, result.about.tail
    null, seen = result.null_distribution - centre, result.statistic - centre
    signs = {"greater": [1], "less": [-1]}.get(tail, [1, -1])
    if not np.isfinite(null).all() or len(set(result.about.thresholds or [0])) > 1:
        return
    if adjust not in ON_MAPS:
        if case.call != "anova_test" and null.size < 9000 and np.isfinite(seen).all():
            maxima_bound(result, adjust, tail)
        return
    width = case.y.shape[1]
    null, seen, found = (
        null.reshape(len(null), -1, width),
        seen.reshape(-1, width),
        found.reshape(-1, width),
    )
    graph = plain_maps.line(width)

    def measure(x):
        if adjust == "tfce":
            return plain_maps.tfce(x, graph, signs)
        return plain_maps.cluster_measures(x, graph, result.about.thresholds[0], signs)

    if width < 8 and len(null) < 300:
        apart = case.call == "anova_test"
        for at, own in enumerate(seen):
            maps = null[:, at : at + 1] if apart else null
            tops = np.array([max(measure(x).max() for x in each) for each in maps])
            hits = [
                (tops >= measure(own)[:, None] * (1 + s) - 1e-12).sum(axis=1) for s in (1e-6, -1e-6)
            ]
            low, high = ((x + (not result.exact)) / (len(null) + (not result.exact)) for x in hits)
            further = _has_further_tests(result)
            assert (found[at] >= high - 1e-9).all(), (found[at], low, high)
            assert further or (found[at] <= high + 1e-9).all(), (found[at], high)


def maxima_bound(result, adjust, tail):
    """Westfall and Young's p-values, with and without the resamples that nearly tie."""
    centre, extra = result.about.null_value, not result.exact
    seen, found = host(result.statistic).ravel() - centre, host(result.adjusted_pvalue).ravel()
    null = host(result.null_distribution).reshape(-1, len(seen)) - centre
    sides = {"greater": [np.positive], "less": [np.negative], "absolute": [abs]}
    sides = sides.get(tail, [np.positive, np.negative])

    def p(null, seen, slack):
        rivals = (seen[:, None] - slack >= seen) | np.eye(len(seen), dtype=bool)
        tops = np.where(rivals | (adjust == "single-step"), null[:, None, :], -np.inf).max(axis=-1)
        own = ((tops >= seen + slack).sum(axis=0) + extra) / (len(null) + extra)
        return np.maximum(np.where(seen[:, None] <= seen - slack, own, 0).max(axis=1), own)

    low, high = (
        np.min([len(sides) * p(x(null), x(seen), slack) for x in sides], axis=0).clip(max=1)
        for slack in np.array([1e-6, -1e-6]) * (1 + abs(seen).max())
    )
    further = _has_further_tests(result)
    assert ((low - 1e-9 <= found) & ((found <= high + 1e-9) | further)).all(), (
        low,
        found,
        high,
    )


def pvalues_count_the_null_distribution(case, g):
    result = case.result
    if result is None or case.call in OF_ESTIMATES or result.about.counted or _is_checked(result):
        return
    null, seen, tail = result.null_distribution, result.statistic, result.about.tail
    count = (~np.isnan(null)).sum(axis=0)
    if (count < len(null)).any() or case.keywords.get("adjust") in ("max-t", "single-step"):
        return
    slack = 1e-6 * np.nan_to_num(abs(seen), posinf=0) + 1e-7
    if case.keywords["statistic"] == "moderated":  # Outliers' prior shrinks the others' statistics.
        slack = 1e-6 * abs(seen) + 1e-7 * abs(null).max(axis=0)
    if case.keywords["statistic"] in ("mean", "median") or case.call == "permutation_test":
        slack = slack + 1e-12 * _sizes(case)
    signs = {"greater": [1], "less": [-1], "absolute": [1]}.get(tail, [1, -1])
    if tail == "absolute":
        null, seen = (abs(x - result.about.null_value) for x in (null, seen))

    def p(slack):
        hits = np.min([(s * null >= s * seen + slack).sum(axis=0) for s in signs], axis=0)
        return np.minimum(
            len(signs) * (hits + (not result.exact)) / (count + (not result.exact)), 1
        )

    low, high = p(slack + 1e-300), p(-slack)
    wrong = (result.pvalue < np.where(np.isin(case.kinds, ["outlier"]), low, high) - 1e-9) | (
        result.pvalue > high + 1e-9
    )
    # Beside an outlier, a sandwich keeps few digits of the rest, so more resamples may tie.
    wrong &= (result.pvalue < high) | ~np.isin(
        case.kinds, ["outlier"] * ("cluster" in result.about.label or " F" in result.about.label)
    )
    wrong &= ~np.isin(case.kinds, ["offset", "constant"]) | (case.call not in INVERTED[:2])
    assert not wrong.any(), (
        np.argwhere(wrong)[:3].tolist(),
        low[wrong][:3],
        result.pvalue[wrong][:3],
        high[wrong][:3],
    )


def limits_are_where_the_test_turns(case, g):
    if "confidence_level" not in case.keywords or case.keywords.get("each"):
        return
    case = case.given(adjust=None)
    if (result := case.result) is None:
        return
    low, high = result.confidence_interval
    assert not (((low > 0) | (high < 0)) != (result.pvalue <= 0.1 + 1e-12))[~np.isnan(low)].any()
    effect = {"two_sample_test": case.rows["group"] == 0, "regression_test": case.rows.get("x", 0)}
    effect = np.reshape(effect.get(case.call, 1), (-1, 1))
    for limit, outward in (low, -1), (high, 1):
        step = 1e-3 * abs(limit - result.estimate) * outward
        sound = (
            (abs(step) > 1e-9 * _sizes(case))
            & np.isfinite(step)
            & (abs(limit) != np.finfo(float).tiny)  # It was cut short at 0, which is rejected.
            & (np.array(case.kinds) != "offset")
        )
        if not sound.any():
            continue
        for side in -1, 1:
            shifted = replace(
                case,
                y=case.y
                - effect
                * np.where(sound, limit + side * np.nan_to_num(step, posinf=0, neginf=0), 0),
            )
            test = shifted.given(confidence_level=None).result
            if test.about.label == result.about.label and " or " not in test.about.label:
                wrong = sound & ((test.pvalue <= 0.1 + 1e-12) != (side > 0))
                assert not wrong.any(), (
                    np.flatnonzero(wrong)[:3],
                    outward,
                    side,
                    limit[wrong][:3],
                    result.estimate[wrong][:3],
                    test.pvalue[wrong][:3],
                )


def _plain(case):
    return case.given(adjust=None, confidence_level=None)


def float32_sums_only_add_ties(case, g):
    if case.call in OF_ESTIMATES:
        agree(case.result, case.given(dtype="float32").result, ["estimate"], sizes=_sizes(case))
    elif (exact := (case := _plain(case)).result) is not None:
        rough = case.given(dtype="float32").result
        agree(exact, rough, ["estimate"], sizes=_sizes(case))
        more = rough.pvalue - exact.pvalue
        assert not (more < -2.01 / exact.n_resamples).any(), np.nanmin(more)
        most = 0.2 if case.call == "regression_test" else 0.03  # Leverage magnifies rounding.
        assert not (more > most)[..., np.array(case.kinds) != "outlier"].any(), np.nanmax(more)


def stopping_reads_the_start_of_a_full_run(case, g):
    if case.call in OF_ESTIMATES or (full := (case := _plain(case)).result) is None:
        return
    hits = g.choice([1, 5, 40])
    early = case.given(stop_after=hits, keep_distribution=True).result
    agree(full, early, ["statistic", "estimate"], sizes=_sizes(case))
    if full.exact or _is_checked(full) or np.isnan(full.null_distribution).any():
        return
    sides = 2 if full.about.tail == "double" else 1
    ran = np.moveaxis(np.arange(full.n_resamples) < early.resamples_used[..., None], -1, 0)
    start = full.null_distribution[: (length := early.resamples_used.max())]
    tame = ran[:length] & ~np.isin(case.kinds, ["outlier", "constant"]) & (abs(start) < 1e3)
    assert np.allclose(early.null_distribution[tame], start[tame], 1e-4, 1e-5)
    stopped = np.minimum(sides * hits / early.resamples_used, 1)
    assert (np.isclose(early.pvalue, stopped) | (ran[-1] & (early.pvalue == full.pvalue))).all()


def _indicators(labels):
    return 1.0 * (labels[:, None] == np.unique(labels))


def a_regression_is_least_squares(case, g):
    """With an indicator for each level of each factor."""
    rows, name = case.rows, case.keywords["statistic"]
    if case.call != "regression_test" or len(case.y) > 130 or _plain(case).result is None:
        return
    result, at = _plain(case).result, g.integers(case.y.shape[1])
    own = case.of_rows(~np.isnan(case.y[:, at]))
    y, rows, n = own.y[:, at] - np.median(own.y[:, at]), own.rows, len(own.y)
    x = rows["x"][:, :1] if case.keywords["each"] else rows["x"]
    factors = np.c_[rows.get("strata", np.zeros(n)), rows.get("absorb", np.zeros(n))]
    full = np.column_stack([x, rows.get("covariates", np.ones(n)), *map(_indicators, factors.T)])
    fit = np.linalg.pinv(full, 1e-10)
    w, rest = fit[0], np.eye(n) - full @ fit
    estimate, error = (field(result, k)[..., at].flat[0] for k in IN_UNITS[:2])
    if np.isnan(estimate):
        return
    slack, e = 1e-7 * abs(y).max() * abs(w).sum(), rest @ y
    assert abs(estimate - w @ y) <= slack, (estimate, w @ y)
    if name == "t":
        variance = w @ w * (e @ e) / np.trace(rest)
    if name == "robust" or (name != "moderated" and "clusters" in rows):
        variance, power = 0, 1 if name == "auto" else 0.5
        for unit in _indicators(rows.get("clusters", np.arange(n))).T > 0:
            values, vectors = np.linalg.eigh(rest[np.ix_(unit, unit)])
            scale = np.where(values > 1e-8, values, np.inf) ** -power
            variance += (w[unit] @ (vectors * scale) @ vectors.T @ e[unit]) ** 2
    elif name != "t":
        return
    assert abs(error - variance**0.5) <= 10 * slack + 1e-6 * error, (error, variance**0.5)


def _within_subjects(result, at, pairs, a):
    d, one = pairs[:, 0] - pairs[:, 1], np.ones((len(a), 1))
    full = np.c_[one, (a == "p") - 0.5] if "a:b" in result.terms else one
    if "a" not in result.terms or "a:b" in result.terms:
        left, f = null_residuals(d, full), result.statistic[result.terms.index("b"), at]
        if left @ left > 1e-9 * (d @ d):
            assert np.isclose(f, refit(d, one, full[:, 1:], robust=False)[1] ** 2, 1e-6, 1e-7)


def an_anova_is_least_squares(case, g):
    """Type III, from the residuals of the model with each term and without it."""
    if case.call != "anova_test":
        return
    result, at = _plain(case).given(statistic="f").result, g.integers(case.y.shape[1])
    if result is None or np.isnan(result.statistic[:, at]).any():
        return
    own = case.of_rows(~np.isnan(case.y[:, at]))
    if "subject" in case.keywords:  # A term within subjects is a test of their differences.
        own = own.of_rows(np.bincount(own.rows["id"])[own.rows["id"]] == 2)
        _within_subjects(result, at, own.y[:, at].reshape(-1, 2), own.rows["a"][::2])
        return
    a, b, y = (own.rows["a"] == "p") - 0.5, (own.rows["b"] == "u") - 0.5, own.y[:, at]
    terms = {"a": a, "b": b, "a:b": a * b, "c": own.rows["other"]}
    full, y = np.array([*map(terms.get, result.terms), a * 0 + 1]).T, y - np.median(y)
    left = np.sum(null_residuals(y, full) ** 2)
    for term, f in enumerate(result.statistic[:, at] if left > 1e-9 * (y @ y) else []):
        more = np.sum(null_residuals(y, np.delete(full, term, axis=1)) ** 2) / left - 1
        assert np.isclose(f, more * (len(y) - full.shape[1]), 1e-6, 1e-7), (f, more)


def moderating_keeps_a_features_own_test(case, g):
    if case.keywords["statistic"] != "moderated" or _plain(case).result is None:
        return
    found, student = _plain(case).result, _plain(case).given(statistic="t").result
    agree(student, found, ["estimate"], sizes=_sizes(case))
    if case.call != "regression_test" and "strata" not in case.rows:
        agree(student, found, ["pvalue"])


CHECKS = (
    float32_sums_only_add_ties, stopping_reads_the_start_of_a_full_run,
    moderating_keeps_a_features_own_test, a_regression_is_least_squares, an_anova_is_least_squares,
    its_form_changes_nothing, a_feature_is_as_it_is_alone, units_change_nothing,
    the_rows_order_changes_nothing, the_features_order_changes_nothing,
    each_predictor_is_as_it_is_alone, a_name_is_its_formula, adjustments_follow_their_definitions,
    pvalues_count_the_null_distribution, limits_are_where_the_test_turns,
)  # fmt: skip


def another_device_agrees(case, put):
    """Even when features stop early."""
    agree(case.result, attempt(case, put), [*ALONE, "adjusted_pvalue"], sizes=_sizes(case))
    if case.call not in OF_ESTIMATES:
        early = _plain(case).given(stop_after=5)
        agree(early.result, attempt(early, put), ["pvalue", "resamples_used"])


def check(seed, call=None, longest=2100):
    case = case_of(seed, call, longest)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # Of NaN, in the checks' own arithmetic.
        for holds in CHECKS:
            holds(case, np.random.default_rng(seed))
    return case


if __name__ == "__main__":
    for number in range(*map(int, sys.argv[1:3])):
        try:
            check(number, *sys.argv[3:])
        except AssertionError as failure:
            print(number, traceback.extract_tb(failure.__traceback__)[2].name, failure)
