"""Results as text, HTML, data frames and plots."""

import dataclasses
import html
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from figures import barred, labelled, legend, rendered
from peers import peer

import reshuffle as rs
from reshuffle._display.digits import number
from reshuffle._results import About

RNG = np.random.default_rng(0)
X, Y = RNG.lognormal(size=(2, 30))
WIDE = RNG.normal(size=(30, 40)) + np.linspace(-1, 1, 40)
SERIES = np.convolve(RNG.normal(size=200), [1, 0.5], "valid")
GROUPS = ["old", "new"] * 15
AWKWARD = ["<b>x", "$a_$", "_c & d"]
FEW = {"n_resamples": 199, "rng": 7}


def folds(put):
    about = About(title="Cross-validation", label="accuracy")
    return rs.CrossValidationResult(put(0.75), put([0.5, 1.0, 0.75]), 7, "numpy", about)


KINDS = {
    "test": lambda put: rs.two_sample_test(put(X), put(Y), **FEW),
    "wide ranks": lambda put: rs.one_sample_test(put(WIDE), statistic="rank", **FEW),
    "adjusted": lambda put: rs.one_sample_test(put(WIDE), adjust="max-t", **FEW),
    "lags": lambda put: rs.autocorrelation_test(put(SERIES), lags=3, **FEW),
    "regression": lambda put: rs.regression_test(put(X), WIDE[:, :2], **FEW),
    "bootstrap": lambda put: rs.bootstrap(put(X), **FEW),
    "wide bootstrap": lambda put: rs.bootstrap((put(WIDE),), alternative="less", **FEW),
    "comparison": lambda put: rs.compare(put(X), groups=GROUPS, **FEW),
    "jackknife": lambda put: rs.jackknife(put(X)),
    "folds": folds,
}


@pytest.fixture
def pd():
    return peer("pandas")


def visible(result):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", result._repr_html_())).split())


@pytest.mark.parametrize("kind", KINDS)
def test_every_result_shows_itself_from_every_device(kind, place, plt, pd):
    result = KINDS[kind](place.put)
    assert repr(result).isascii()
    assert visible(result).split() == repr(result).split()
    assert result.backend in repr(result)
    assert isinstance(rendered(result), plt.Axes)
    expected = KINDS[kind](np.asarray).to_frame()
    pd.testing.assert_frame_equal(result.to_frame(), expected, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_results_stay_frozen_and_picklable(kind):
    result = KINDS[kind](np.asarray)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.estimate = 0


def test_an_exact_test_in_full():
    assert repr(rs.two_sample_test([4, 5, 6], [1, 2, 3], rng=7)) == (
        "Two-sample test: Welch's t\n"
        "  Estimate          3 (difference in means, x - y)\n"
        "  Statistic         3.674\n"
        "  p-value           0.1 (two-sided, exact)\n"
        "  Data              6 rows in groups of 3 and 3\n"
        "  Least possible p  0.1 (5% takes more observations)\n"
        "  Resamples         20 (every arrangement)\n"
        "  Backend           numpy"
    )


def test_a_result_shows_its_seed_only_if_something_was_drawn():
    x = np.random.default_rng(0).normal(size=(40, 2))
    counted = rs.one_sample_test(x[:, 0], statistic="rank", n_resamples=np.inf, rng=7)
    assert "Seed" not in visible(counted)
    assert "Seed 7" in visible(rs.one_sample_test(x[:, 0], rng=7))
    x[0, 0] = np.nan  # Enumerations of two sizes can't be joined, so max-t samples them.
    joined = rs.one_sample_test(x[:8], nan_policy="omit", adjust="max-t", rng=7)
    assert joined.exact
    assert "Seed 7" in visible(joined)


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (
            lambda: rs.two_sample_test(X + 50, Y, **FEW),
            "0.01 (two-sided) Monte Carlo 95% 0 to 0.03",
        ),
        (lambda: rs.two_sample_test(X, Y, "rank", **FEW), "Mann-Whitney U"),
        (lambda: rs.two_sample_test(X, Y, "rank", strata=(GROUPS, GROUPS)), "score statistic of"),
        (lambda: rs.k_sample_test(X, Y, **FEW), "Welch's F"),
        (lambda: rs.regression_test(X, WIDE[:, :2], statistic="t", **FEW), "Regression test: F"),
        (
            lambda: rs.bootstrap(X, confidence_level=0.999, **FEW),
            "99.9% expanded studentized interval",
        ),
        (lambda: rs.bootstrap(X, blocks="moving", block_length=3, **FEW), "moving, length 3"),
        (lambda: rs.compare(X, groups=GROUPS, **FEW), "(old minus new)"),
        (lambda: rs.compare((WIDE,), groups=GROUPS, relative=True, **FEW), "new, relative to new"),
        (lambda: rs.jackknife(X), "Bias 0 Data 30 rows Resamples 30"),
        (lambda: folds(np.asarray), "0.75 (mean of 3 folds) Scores 0.5, 1, 0.75 Seed 7"),
    ],
)
def test_the_summary_says_what_was_done(make, phrase):
    assert phrase in visible(make())


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.123456, np.nan, "0.1235"),
        (-0.0, np.nan, "0"),
        (1200.0, np.nan, "1,200"),
        (-1.23456e-200, 1e-201, "-1.235e-200"),
        (1.23456e200, np.nan, "1.235e+200"),
        (1.7e9 + 0.00208, 0.0003, "1,700,000,000.00208"),
        (1.7e9 + 0.25, 0, "1,700,000,000.25"),
        (2.5, 1e16, "2.5"),
        (2.5, np.inf, "2.5"),
        (-np.inf, 1, "-inf"),
        (np.nan, 1, "NaN"),
    ],
)
def test_numbers_keep_the_digits_that_matter(value, error, text):
    assert number(value, error) == text


def test_half_a_million_features_show_their_top_ten():
    size = 500_000
    statistic, p = np.arange(size) / size, np.full(size, 0.01)
    p[-1], p[3] = np.nan, 0.001
    result = dataclasses.replace(
        KINDS["test"](np.asarray), statistic=statistic, estimate=statistic, pvalue=p,
        pvalue_interval=rs.ConfidenceInterval(p, p),
    )  # fmt: skip
    *rows, note = repr(result).splitlines()[-11:]
    assert [int(row.split()[0]) for row in rows] == [3, *range(size - 2, size - 11, -1)]
    assert "Top 10 of 500,000 features" in note


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("call", [rs.one_sample_test, rs.bootstrap, rs.jackknife])
def test_names_show_as_typed(call, library, plt, pd):
    data = peer(library).DataFrame(dict(zip(AWKWARD, WIDE.T, strict=False)))
    result = call(data)
    assert "<b>" not in result._repr_html_()
    assert all(name in visible(result) and name in repr(result) for name in AWKWARD)
    assert list(result.to_frame().index) == AWKWARD
    assert [tick.get_text() for tick in rendered(result).get_yticklabels()] == AWKWARD


def test_a_lone_column_and_group_labels_show_as_typed(plt, pd):
    result = rs.compare(pd.DataFrame({"$a_$": X}), groups=["$b_$", "<i>"] * 15, **FEW)
    assert "<i> minus $b_$" in visible(result)
    ax = rendered(result)
    assert "$a_$" in ax.get_title()
    assert "<i> minus $b_$" in ax.get_xlabel()


def test_a_frame_has_a_row_for_each_lag_and_feature(pd):
    data = pd.DataFrame(WIDE[:, :3], columns=AWKWARD)
    result = rs.autocorrelation_test(data, lags=[1, 4], adjust="fdr", **FEW)
    frame = result.to_frame()
    assert frame.index.names == ["lag", "feature"]
    assert frame.loc[(4, "<b>x")].to_dict() == {
        "estimate": result.estimate[1, 0],
        "statistic": result.statistic[1, 0],
        "pvalue": result.pvalue[1, 0],
        "pvalue_low": result.pvalue_interval.low[1, 0],
        "pvalue_high": result.pvalue_interval.high[1, 0],
        "adjusted_pvalue": result.adjusted_pvalue[1, 0],
    }
    frame.iloc[:] = 9.0
    assert (result.pvalue <= 1).all()


def test_frames_of_other_shapes(pd):
    def extremes(x, axis):
        return np.stack([x.min(axis=axis), x.max(axis=axis)])

    data = pd.DataFrame(WIDE[:, :2], columns=["a", "b"])
    outputs = rs.jackknife(data, extremes).to_frame()
    assert outputs.index.names == ["output", "feature"]
    assert outputs.loc[(1, "a"), "estimate"] == data["a"].max()
    volume = rs.jackknife((WIDE.reshape(30, 5, 8),)).to_frame()
    assert volume.loc[(2, 3), "estimate"] == pytest.approx(WIDE[:, 19].mean())
    joint = rs.regression_test(data, np.c_[X, Y], **FEW)
    assert joint.to_frame().loc["a", "estimate_1"] == joint.estimate[1, 0]
    data.columns = pd.MultiIndex.from_tuples([("u", 1), ("u", 2)])
    assert rs.jackknife(data).to_frame().index.equals(data.columns)
    assert len(rs.autocorrelation_test(data, lags=2, **FEW).to_frame()) == 4
    assert rs.jackknife(X).to_frame().shape == (1, 3)


@pytest.mark.parametrize(
    ("keywords", "sides"),
    [
        ({}, 2),
        ({"two_sided": "absolute"}, 1),
        ({"alternative": "less"}, 1),
        ({"alternative": "greater"}, 1),
    ],
)
@pytest.mark.parametrize("statistic", ["mean", "rank"])
def test_a_discrete_nulls_shaded_spikes_add_up_to_p(statistic, keywords, sides, plt):
    result = rs.two_sample_test(
        [0.1, 0.2, 0.2, 0.3, 0.5], [0, 0.1, 0.1, 0.3], statistic, **keywords
    )
    _, ax = plt.subplots()
    assert result.plot(ax) is ax
    shaded = sum(top[1] for _, top in ax.collections[-1].get_segments())
    assert sides * shaded == pytest.approx(result.pvalue)
    assert labelled(ax, "Observed").get_xdata()[0] == result.statistic


def test_a_lattice_does_not_look_like_a_comb(plt):
    result = rs.one_sample_test(np.arange(1, 18), statistic="rank", n_resamples=np.inf)
    heights = result.plot().patches[0].get_data().values
    assert (np.diff(heights[: heights.argmax() + 1]) >= 0).all()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-200, 0), (1e200, 0), (1e-3, 1.7e9)])
def test_a_bootstrap_shades_its_interval_in_any_units(scale, offset, plt):
    result = rs.bootstrap(X * scale + offset, method="BCa", rng=1)
    ax = rendered(result)
    edges = labelled(ax, "95% BCa").get_data().edges
    assert (edges[0], edges[-1]) == result.confidence_interval
    assert np.ptp(ax.get_xlim()) < 2 * np.ptp(result.bootstrap_distribution)


def test_degenerate_distributions_plot(plt):
    assert "p = 1" in legend(rendered(rs.one_sample_test([0, 0, 0])))
    assert "0.1 to 0.1" in legend(rendered(rs.bootstrap([0.1] * 7, **FEW)))
    assert "Observed: inf" in legend(rendered(rs.two_sample_test([1, 1, 1], [0, 0, 0])))
    rendered(rs.autocorrelation_test(np.ones(20), lags=3, **FEW))
    result = rs.bootstrap(X, **FEW)
    for values, words in (
        ([1, 2, np.inf, np.nan, np.nan], "1 resample at inf, 2 resamples with NaN"),
        ([np.nan, -np.inf], "1 resample at -inf"),
        ([*np.linspace(0, 1, 500), 1e9], "1 resample far out"),
    ):
        odd = dataclasses.replace(result, bootstrap_distribution=np.array(values))
        assert words in legend(rendered(odd))


def test_constant_and_lost_features_show(plt):
    data = np.c_[X, np.ones(30), np.zeros(30), np.full(30, np.nan)]
    with pytest.warns(rs.ResamplingWarning):
        test = rs.one_sample_test(data, nan_policy="omit", **FEW)
    with pytest.warns(rs.ResamplingWarning):
        boot = rs.bootstrap((data,), nan_policy="omit", **FEW)
    assert "2 of 4\nNot drawn: 1 feature with NaN" in legend(rendered(test))
    assert "NaN to NaN" in repr(boot)
    rendered(boot)


@pytest.mark.parametrize(
    ("call", "data", "words"),
    [
        (rs.one_sample_test, X, "keep_distribution=True, rng=7"),
        (rs.bootstrap, X, "keep_distribution=True, rng=7"),
        (rs.one_sample_test, WIDE, "Bonferroni"),
        (lambda x, **k: rs.autocorrelation_test(x, 3, **k), SERIES, "normal approximation"),
    ],
)
def test_a_result_plots_without_its_distribution(call, data, words, plt):
    assert words in legend(rendered(call(data, keep_distribution=False, **FEW)))


@pytest.mark.parametrize("keywords", [{}, {"two_sided": "absolute"}, {"alternative": "less"}])
@pytest.mark.parametrize(("statistic", "rows"), [("t", 30), ("rank", 30), ("t", 7)])
def test_the_family_wise_threshold_agrees_with_max_t(statistic, rows, keywords, plt):
    keywords, data = keywords | FEW | {"statistic": statistic}, WIDE[:rows] + np.linspace(-2, 2, 40)
    adjusted = rs.one_sample_test(data, adjust="single-step", **keywords)
    expected = np.flatnonzero(adjusted.adjusted_pvalue <= 0.05)
    assert 0 < expected.size < 40
    for result, rule in ((adjusted, "Adjusted"), (rs.one_sample_test(data, **keywords), "Beyond")):
        assert barred(labelled(result.plot(), rule)) == expected.tolist()


def test_a_lag_is_outside_its_band_when_its_p_is_small(plt):
    result = rs.autocorrelation_test(SERIES, lags=30, **FEW)
    bars = zip(result.plot().patches, result.estimate, strict=True)
    outside = [not 0 <= rho - bar.get_y() <= bar.get_height() for bar, rho in bars]
    assert outside == (result.pvalue <= 0.05).tolist()
    assert outside[0]


def test_a_jackknife_shows_each_observations_influence(plt):
    pulls = rs.jackknife(X).plot().lines[-1].get_ydata()
    np.testing.assert_allclose(pulls, (X - X.mean()) / 29)


@pytest.mark.parametrize(
    ("method", "module", "package"),
    [("plot", "matplotlib.pyplot", "matplotlib"), ("to_frame", "pandas", "pandas")],
)
def test_a_missing_package_is_named(method, module, package, monkeypatch):
    result = rs.jackknife(X)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"`pip install {package}`"):
        getattr(result, method)()


def test_text_and_html_load_no_optional_package():
    code = (
        "import sys, reshuffle as rs; r = rs.jackknife([1, 2, 4]); repr(r), r._repr_html_();"
        "assert not {'matplotlib', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_result_says_what_it_ran_on():
    y, rows = np.random.default_rng(0).normal(size=(1200, 2)), np.arange(1200)
    y[:3, 1] = np.nan
    design = {"strata": rows // 400, "clusters": rows // 10, "nan_policy": "omit", **FEW}
    compared = rs.compare((y,), groups=rows // 10 % 4 == 1, **design)
    assert (
        "1,197 to 1,200 rows in groups of 300 and 897 to 900; strata: 3; clusters: 120"
        in visible(compared)
    )
    assert "Data 30 rows in groups of 10 and 20" in visible(
        rs.two_sample_test(y[:10, 0], y[10:30, 0])
    )
    assert "Data 1,200 rows" in visible(rs.jackknife(y[:, 0]))


def test_an_exact_test_says_when_five_percent_is_out_of_reach():
    x = np.random.default_rng(0).normal(3, size=(8, 10))
    assert "Least possible p 0.0625" in visible(rs.one_sample_test(x[:5, 0]))
    assert "Least possible" not in visible(rs.one_sample_test(x, adjust="max-t"))
    with pytest.warns(rs.ResamplingWarning, match="more observations, or adjust='max-t'"):
        assert rs.one_sample_test(x, adjust="holm").adjusted_pvalue.min() > 0.05


def test_a_limit_that_leaves_out_zero_says_so():
    x = np.r_[np.zeros(30), np.arange(1.0, 11)]
    result = rs.one_sample_test(x, statistic="rank", confidence_level=0.95, rng=1)
    assert result.confidence_interval.low > 0
    assert "just over 0 to" in str(result)
