"""Exact p-values against plain enumeration, in rational arithmetic on the decimals as written."""

import itertools
import math
import statistics
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reshuffle as rs


def mean(x):
    return Fraction(sum(x), len(x))


def squares(x):
    return sum(v * v for v in x) - len(x) * mean(x) ** 2


def signed_square(top, variance):
    """Orders like top / √variance."""
    if not top:
        return 0
    return top * abs(top) / Fraction(variance) if variance else math.copysign(math.inf, top)


def ranks(x):
    return [sum(w < v for w in x) + Fraction(sum(w == v for w in x) + 1, 2) for v in x]


def signed_rank(d):
    d = [v for v in d if v]
    return sum(r if v > 0 else -r for v, r in zip(d, ranks([abs(v) for v in d]), strict=True))


def median(x):
    return statistics.median(map(Fraction, x))


def cdf_gaps(x, y):
    return [mean([w <= v for w in x]) - mean([w <= v for w in y]) for v in x + y]


def anova(*groups):
    within = sum(map(squares, groups))
    return signed_square(1, within) if squares([*itertools.chain(*groups)]) else 0


def kruskal(*groups):
    pooled = iter(ranks([*itertools.chain(*groups)]))
    return anova(*([next(pooled) for _ in group] for group in groups))


def welch_f(*groups):
    k, tiny = len(groups), Fraction(1, 10**40)
    weights = [len(x) / (squares(x) / (len(x) - 1) or tiny) for x in groups]
    shares = [w / sum(weights) for w in weights]
    centre = sum(s * mean(x) for s, x in zip(shares, groups, strict=True))
    top = sum(w * (mean(x) - centre) ** 2 for w, x in zip(weights, groups, strict=True))
    imbalance = sum((1 - s) ** 2 / (len(x) - 1) for s, x in zip(shares, groups, strict=True))
    f = top / (1 + Fraction(2 * (k - 2), k * k - 1) * imbalance)
    return math.inf if f > 10**20 else round(f, 20)


def products(x, y):
    return [(a - mean(x)) * (b - mean(y)) for a, b in zip(x, y, strict=True)]


SIGNS = {
    "t": lambda d: signed_square(sum(d), squares(d)),
    "mean": mean,
    "median": median,
    "rank": signed_rank,
}
TWO_SAMPLE = {
    "welch": lambda *xy: signed_square(
        mean(xy[0]) - mean(xy[1]), sum(squares(x) / (len(x) * (len(x) - 1)) for x in xy)
    ),
    "t": lambda x, y: signed_square(mean(x) - mean(y), squares(x) + squares(y)),
    "mean": lambda x, y: mean(x) - mean(y),
    "median": lambda x, y: median(x) - median(y),
    "rank": lambda x, y: sum((a > b) - (a < b) for a in x for b in y),
}
K_SAMPLE = {"welch": welch_f, "f": anova, "rank": kruskal}
CORRELATION = {
    "studentized": lambda x, y: signed_square(
        sum(products(x, y)), sum(p * p for p in products(x, y))
    ),
    "pearson": lambda x, y: sum(products(x, y)),
    "spearman": lambda x, y: sum(products(ranks(x), ranks(y))),
}


def relabellings(pooled, sizes):
    if len(sizes) == 1:
        yield [pooled]
        return
    for chosen in itertools.combinations(range(len(pooled)), sizes[0]):
        rest = [v for at, v in enumerate(pooled) if at not in chosen]
        for others in relabellings(rest, sizes[1:]):
            yield [[pooled[at] for at in chosen], *others]


def check(call, null, tails=("greater", "less", "double", "absolute")):
    """The first of `null` is the observed arrangement."""
    greater, less = np.mean([(t >= null[0], t <= null[0]) for t in null], axis=0)
    expected = {
        "greater": ({"alternative": "greater"}, greater),
        "less": ({"alternative": "less"}, less),
        "double": ({}, min(1, 2 * min(greater, less))),
        "absolute": ({"two_sided": "absolute"}, np.mean([abs(t) >= abs(null[0]) for t in null])),
        "upper": ({}, greater),
    }
    for tail in tails:
        result = call(**expected[tail][0])
        assert (result.exact, result.n_resamples) == (True, len(null))
        assert result.pvalue == pytest.approx(expected[tail][1], abs=1e-12), tail


def written(unit, offset, dtype):
    return lambda counts: np.array([f"{offset + count}e{unit}" for count in counts], dtype)


def counts(least, most):
    """Few distinct values, for ties; or many, for near misses."""
    return st.sampled_from([1, 3, 40]).flatmap(
        lambda reach: st.lists(st.integers(-reach, reach), min_size=least, max_size=most)
    )


FLOATS = [
    written(0, 0, "f8"),
    written(-1, 0, "f8"),
    written(-1, 10133, "f8"),
    written(-3, 17 * 10**8, "f8"),
    written(-170, 0, "f8"),
    written(160, 77, "f8"),
    written(-1, 0, "f4"),
    written(0, 220_000, "f4"),
]
spellings = st.sampled_from([*FLOATS, lambda counts: np.array(counts) + 17 * 10**17 + 1])


@pytest.mark.parametrize("name", SIGNS)
@given(counts(2, 6), counts(6, 6), spellings)
def test_sign_flips(name, d, y, spell):
    signs = itertools.product((1, -1), repeat=len(d))
    null = [SIGNS[name]([s * v for s, v in zip(flips, d, strict=True)]) for flips in signs]
    y = y[: len(d)]
    check(lambda **tail: rs.paired_test(spell(np.add(d, y)), spell(y), name, **tail), null)
    centre = spell([2])[0]
    x = spell(np.add(d, 2))
    check(lambda **tail: rs.one_sample_test(x, centre, statistic=name, **tail), null)


@pytest.mark.parametrize("name", TWO_SAMPLE)
@given(counts(2, 4), counts(2, 5), spellings)
def test_two_samples(name, x, y, spell):
    null = [TWO_SAMPLE[name](*pair) for pair in relabellings(x + y, [len(x), len(y)])]
    check(lambda **tail: rs.two_sample_test(spell(x), spell(y), name, **tail), null)


@given(counts(2, 4), counts(2, 5), spellings)
def test_ks(x, y, spell):
    gaps = [cdf_gaps(*pair) for pair in relabellings(x + y, [len(x), len(y)])]
    for alternative, distance in {
        "two-sided": abs,
        "greater": lambda g: g,
        "less": lambda g: -g,
    }.items():
        null = [max(map(distance, each)) for each in gaps]
        result = rs.two_sample_test(spell(x), spell(y), "ks", alternative=alternative)
        assert result.statistic == pytest.approx(float(null[0]))
        assert result.pvalue == pytest.approx(np.mean([t >= null[0] for t in null]))


@pytest.mark.parametrize("name", K_SAMPLE)
@given(counts(2, 2), counts(2, 3), counts(2, 2), spellings)
def test_k_samples(name, x, y, z, spell):
    null = [K_SAMPLE[name](*groups) for groups in relabellings(x + y + z, [2, len(y), 2])]
    samples = spell(x), spell(y), spell(z)
    check(
        lambda **tail: rs.k_sample_test(*samples, statistic=name, **tail), null, ["upper", "less"]
    )


@pytest.mark.parametrize("name", CORRELATION)
@given(counts(2, 5), counts(5, 5), spellings, spellings)
def test_correlation(name, x, y, spell_x, spell_y):
    y = y[: len(x)]
    null = [CORRELATION[name](x, list(order)) for order in itertools.permutations(y)]
    check(lambda **tail: rs.correlation_test(spell_x(x), spell_y(y), name, **tail), null)


@pytest.mark.parametrize("name", ["mean", "median"])
@given(counts(2, 4), counts(2, 5), st.sampled_from(FLOATS))
def test_callables_get_ties_right_too(name, x, y, spell):
    def difference(a, b, axis):
        return getattr(np, name)(a, axis=axis) - getattr(np, name)(b, axis=axis)

    null = [TWO_SAMPLE[name](*pair) for pair in relabellings(x + y, [len(x), len(y)])]
    check(lambda **tail: rs.permutation_test((spell(x), spell(y)), difference, **tail), null)


@given(counts(2, 5), st.sampled_from([written(0, 0, "f8"), written(-1, 4, "f8")]))
def test_a_callable_that_cancels_to_zero_ties_with_itself(x, spell):
    y = [-v for v in x]  # Equal variances, to within rounding.
    null = [squares(a) - squares(b) for a, b in relabellings(x + y, [len(x), len(y)])]

    def gap(a, b, axis):
        return a.var(axis) - b.var(axis)

    check(lambda **tail: rs.two_sample_test(spell(x), spell(y), gap, **tail), null)


def test_rounding_is_not_evidence():
    def gap(a, b):
        return a.var() - b.var()

    assert rs.two_sample_test([0.3] * 4 + [0.5], [0.5] * 4 + [0.3], gap).pvalue == 1
    assert rs.paired_test([0.1 + 0.2] * 12, [0.3] * 12).pvalue == 1
    x, y = np.float32([1, 1, 2, 2, 1]) / 10, np.float32([2, 1, 1, 1, 2]) / 10
    widened = rs.two_sample_test(x, y, lambda a, b: float(a.mean() - b.mean()), alternative="less")
    assert widened.pvalue == pytest.approx(186 / 252)


@pytest.mark.parametrize("outlier", [10**4, 10**9, 10**13])
def test_welchs_f_looks_past_an_outlier(outlier):
    groups = [101, 98, 106], [2, -4, 9], [4, outlier]
    null = [welch_f(*each) for each in relabellings([*itertools.chain(*groups)], [3, 3, 2])]
    check(
        lambda **tail: rs.k_sample_test(*groups, statistic="welch", **tail), null, ["upper", "less"]
    )
