"""`rs.rows` and labelled outputs, against plain callables and brute force."""

import itertools
from concurrent.futures import Executor, Future

import cloudpickle
import numpy as np
import pytest
from peers import peer

import reshuffle as rs

N = 36
X, NOISE = np.random.default_rng(5).normal(size=(2, N))
COLUMNS = {"x": X, "y": 2 * X + NOISE, "town": ["Ayr", "Ely", "Rye"] * 12}
Y, ARM = COLUMNS["y"], np.arange(N) % 2
USER = np.repeat(np.arange(12), [2, 4, 3] * 4)
DESIGNS = {"plain": {}, "strata": {"strata": np.arange(N) // 18}, "clusters": {"clusters": USER}}
BLOCKS = {"blocks": {"blocks": "circular", "block_length": 4}}
FEW = {"n_resamples": 49, "rng": 3}


@pytest.fixture(params=["pandas", "polars"])
def frame(request):
    return peer(request.param).DataFrame(COLUMNS)


@pytest.fixture
def pd():
    return peer("pandas")


def slope(x, y):
    return np.polyfit(x, y, 1)[0]


@rs.rows
def of_frame(table):
    assert set(table["town"]) <= {"Ayr", "Ely", "Rye"}
    return slope(table["x"].to_numpy(), table["y"].to_numpy())


def same(a, b, *fields):
    for field in fields:
        np.testing.assert_allclose(getattr(a, field), getattr(b, field), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("design", [*DESIGNS, *BLOCKS])
def test_estimates_of_a_frame_are_those_of_its_columns(frame, design):
    own = (DESIGNS | BLOCKS)[design]
    ours = rs.bootstrap(frame, of_frame, method="BCa", **own, **FEW)
    plain = rs.bootstrap((X, Y), slope, paired=True, method="BCa", **own, **FEW)
    same(ours, plain, "bootstrap_distribution", "confidence_interval")
    ours, plain = (
        rs.jackknife(frame, of_frame, **own),
        rs.jackknife((X, Y), slope, paired=True, **own),
    )
    same(ours, plain, "jackknife_distribution", "standard_error")


@pytest.mark.parametrize("design", DESIGNS)
def test_compare_gives_each_group_its_rows(frame, design):
    own = {"groups": ARM, "method": "percentile", **DESIGNS[design], **FEW}
    ours, plain = rs.compare(frame, of_frame, **own), rs.compare((X, Y), slope, **own)
    same(ours, plain, "estimate", "confidence_interval", "pvalue")


def test_a_matrix_stays_where_it_is(place):
    matrix, xp = place.put(np.c_[X, Y]), place.backend.xp
    product = rs.rows(lambda t: {"xy": xp.mean(t[:, 0] * t[:, 1]), "x": xp.mean(t[:, 0])})
    result = rs.bootstrap(matrix, product, method="percentile", **FEW)
    rows = place.get(place.put(rs.bootstrap_indices(N, 49, rng=3)))
    expected = [(X * Y)[rows].mean(1), X[rows].mean(1)]
    np.testing.assert_allclose(place.get(result.bootstrap_distribution), expected)
    total = rs.rows(lambda t: xp.sum(t))
    flipped = rs.one_sample_test(matrix, 0.5, statistic=total, **FEW)
    plain = rs.one_sample_test(X + Y - 1, statistic=lambda v: v.sum(), **FEW)
    np.testing.assert_allclose(place.get(flipped.null_distribution), plain.null_distribution)
    gap = rs.rows(lambda a, b: xp.sum(a) - xp.sum(b))
    moved = rs.two_sample_test(matrix[:9, :], matrix[9:, :], gap, **FEW)
    plain = rs.two_sample_test((X + Y)[:9], (X + Y)[9:], lambda a, b: a.sum() - b.sum(), **FEW)
    np.testing.assert_allclose(place.get(moved.null_distribution), plain.null_distribution)


def test_dtypes_and_a_named_index_are_kept(pd):
    table = pd.DataFrame(COLUMNS).astype({"town": "category", "x": "float32"})
    table = table.assign(day=pd.date_range("2020", periods=N), k=pd.array(ARM, "Int8"))
    table.index = pd.Index(USER, name="user")
    before = table.copy()

    def check(t):
        assert t.dtypes.equals(before.dtypes)
        assert t.index.name == "user"
        t.iloc[0, 1] = 0.0
        return t.y.mean()

    rs.bootstrap(table, rs.rows(check), method="percentile", **FEW)
    rs.two_sample_test(table[:9], table[9:], rs.rows(lambda a, b: check(a) - check(b)), **FEW)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("design", DESIGNS)
def test_rows_move_between_groups(frame, design):
    own = {name: (x[:9], x[9:]) for name, x in DESIGNS[design].items()} | FEW
    ours = rs.two_sample_test(
        frame[:9], frame[9:], rs.rows(lambda a, b: of_frame(a) - of_frame(b)), **own
    )
    at = np.arange(N)
    plain = rs.two_sample_test(
        at[:9], at[9:], lambda a, b: slope(X[a], Y[a]) - slope(X[b], Y[b]), **own
    )
    same(ours, plain, "null_distribution", "pvalue")


def test_an_exact_test_of_text_is_brute_force(frame):
    words = frame["town"]
    count = rs.rows(lambda a, b: (a == "Ayr").sum())
    result = rs.two_sample_test(
        words[[0, 3, 1]] if hasattr(words, "alias") else words.iloc[[0, 3, 1]],
        words[4:9],
        count,
        alternative="greater",
    )
    flags = [1, 1, 0, 0, 0, 1, 0, 0]
    assert result.pvalue == np.mean([sum(x) >= 2 for x in itertools.combinations(flags, 3)])


def test_every_other_test_takes_rows(frame):
    a, b, c = frame[:12], frame[12:24], frame[24:]
    x, y, z = X[:12], X[12:24], X[24:]

    def spread(*samples):
        return np.ptp([v.max() for v in samples]) + samples[0][0] * samples[-1][1]

    of_rows = rs.rows(lambda *tables: spread(*(t["x"].to_numpy() for t in tables)))
    pairs = [
        (
            rs.k_sample_test(a, b, c, statistic=of_rows, **FEW),
            rs.k_sample_test(x, y, z, statistic=spread, **FEW),
        )
    ]
    # Of pandas frames, these would no longer pair up if their labels moved with them.
    a, b, c = (t.reset_index(drop=True) if hasattr(t, "index") else t for t in (a, b, c))
    dot, plain = rs.rows(lambda s, t: (s["x"] ** 3 * t["x"]).sum()), lambda u, v: u**3 @ v
    pairs.append((rs.paired_test(a, b, dot, **FEW), rs.paired_test(x, y, plain, **FEW)))
    for null in ("shuffle", "shift"):
        pairs.append(
            tuple(
                rs.correlation_test(*own, null=null, **FEW) for own in ((a, b, dot), (x, y, plain))
            )
        )
    for kind in ("independent", "samples", "pairings"):
        pairs.append(
            tuple(
                rs.permutation_test(*own, permutation_type=kind, **FEW)
                for own in (((a, b, c), of_rows), ((x, y, z), spread))
            )
        )
    for ours, theirs in pairs:
        same(ours, theirs, "null_distribution", "pvalue")


def test_signs_of_whole_rows_flip(frame):
    numbers = frame[["x", "y"]]
    total = rs.rows(lambda t: t["x"].sum() + t["y"].sum())
    ours = rs.one_sample_test(numbers, [1, 2], statistic=total, clusters=USER, **FEW)
    plain = rs.one_sample_test(X + Y - 3, statistic=lambda v: v.sum(), clusters=USER, **FEW)
    same(ours, plain, "null_distribution", "pvalue")
    ours = rs.paired_test(numbers, numbers * 3, total, **FEW)
    same(ours, rs.paired_test(X + Y, 3 * (X + Y), lambda v: v.sum(), **FEW), "null_distribution")
    ours = rs.paired_test(frame["x"], frame["y"], rs.rows(lambda d: d.sum()), **FEW)
    same(ours, rs.paired_test(X, Y, lambda v: v.sum(), **FEW), "null_distribution")
    with pytest.raises(TypeError, match=r"town.*text"):
        rs.one_sample_test(frame, statistic=total)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_missing_values(library):
    table = peer(library).DataFrame(COLUMNS | {"town": [*COLUMNS["town"][:-1], None]})
    with pytest.raises(ValueError, match=r"row 35 of column 'town'.*nan_policy"):
        rs.jackknife(table, of_frame)
    ours = rs.jackknife(table, of_frame, nan_policy="omit", clusters=USER)
    plain = rs.jackknife((X[:-1], Y[:-1]), slope, paired=True, clusters=USER[:-1])
    same(ours, plain, "jackknife_distribution")
    assert rs.jackknife(table, rs.rows(len), nan_policy="propagate").estimate == N


def test_the_block_length_comes_from_the_values():
    series = np.convolve(np.random.default_rng(1).normal(size=205), np.ones(6), "valid")
    table = np.c_[np.arange(200), series]
    ours = rs.jackknife(table, rs.rows(lambda t: t[:, 1].mean()), blocks="circular")
    plain = rs.jackknife(series, lambda v: v.mean(), blocks="circular")
    assert ours.block_length == plain.block_length > 1


def test_ties_follow_the_columns_that_are_read(pd):
    tenths = np.array([1, 2, 3, 4, 5, 3, 6, 7, 2, 9])
    gap = rs.rows(lambda a, b: a.v.mean() - b.v.mean())
    table = pd.DataFrame({"v": 1e6 + tenths / 10})
    sums = np.array([sum(x) for x in itertools.combinations(tenths, 5)])
    for alternative, hits in (("less", sums <= 15), ("greater", sums >= 15)):
        result = rs.two_sample_test(table[:5], table[5:], gap, alternative=alternative)
        assert result.pvalue == pytest.approx(hits.mean())
    dated = pd.DataFrame({"v": X, "date": np.float32(20240100 + 4 * (np.arange(N) % 7))})
    own = {"n_resamples": 499, "rng": 1}
    ours = rs.two_sample_test(dated[:18], dated[18:], gap, **own)
    assert ours.pvalue == rs.two_sample_test(X[:18], X[18:], "mean", **own).pvalue


class Pickling(Executor):
    """Runs each task on a copy, as another process would."""

    def submit(self, function, /, *arguments):
        function, arguments = cloudpickle.loads(cloudpickle.dumps((function, arguments)))
        future = Future()
        future.set_result(function(*arguments))
        return future


def test_workers_get_the_table(frame):
    with Pickling() as pool:
        shared = rs.bootstrap(frame, of_frame, method="percentile", executor=pool, **FEW)
    same(
        shared, rs.bootstrap(frame, of_frame, method="percentile", **FEW), "bootstrap_distribution"
    )


def test_misuse_of_rows_is_refused(frame):
    for keywords in ({"axis": 1}, {"vectorized": True}):
        with pytest.raises(ValueError, match=r"rs\.rows"):
            rs.bootstrap(frame, of_frame, **keywords)
    with pytest.raises(ValueError, match="same columns"):
        rs.two_sample_test(frame, frame[["y", "x", "town"]], of_frame)
    with pytest.raises(TypeError, match="takes a function"):
        rs.rows("mean")


@pytest.mark.parametrize("container", ["dict", "Series"])
def test_outputs_are_matched_by_label(pd, container):
    def in_order(v):
        return np.array([v.mean(), np.median(v), v[0]])

    def by_size(v):
        items = sorted(
            zip(("mean", "median", "first"), in_order(v), strict=True), key=lambda x: x[1]
        )
        return dict(items) if container == "dict" else pd.Series(dict(items))

    calls = [
        (lambda f: rs.bootstrap(X, f, method="BCa", **FEW), "standard_error"),
        (lambda f: rs.jackknife(X, f), "standard_error"),
        (lambda f: rs.compare(X, f, groups=ARM, method="percentile", **FEW), "standard_error"),
        (lambda f: rs.one_sample_test(X, statistic=f, **FEW), "pvalue"),
    ]
    for call, field in calls:
        ours, plain = call(by_size), call(in_order)
        np.testing.assert_allclose(
            ours.to_frame()[field][["mean", "median", "first"]], getattr(plain, field)
        )
        assert "median" in str(ours)


def test_a_vectorised_dict(place):
    xp = place.backend.xp
    result = rs.bootstrap(
        place.put(X),
        lambda v, axis: {"low": xp.min(v, axis=axis), "high": xp.max(v, axis=axis)},
        method="percentile",
        **FEW,
    )
    assert place.get(result.estimate).tolist() == [X.min(), X.max()]
    assert result.about.features == ("low", "high")


def test_a_table_of_outputs_keeps_its_shape(pd):
    def means(t):
        return t.groupby("town", sort=False)[["x", "y"]].mean()

    ours = rs.jackknife(pd.DataFrame(COLUMNS), rs.rows(means))
    plain = rs.jackknife(pd.DataFrame(COLUMNS), rs.rows(lambda t: means(t).sort_index().to_numpy()))
    same(ours, plain, "jackknife_distribution")


def test_labels_that_come_and_go(pd):
    pets = pd.Series(["cat"] * 20 + ["dog"] * 19 + ["eel"])
    counts = rs.rows(lambda v: v.value_counts())
    with pytest.warns(rs.ResamplingWarning, match="NaN"):
        result = rs.bootstrap(pets, counts, method="percentile", **FEW)
    eels = (rs.bootstrap_indices(40, 49, rng=3) == 39).sum(1)
    np.testing.assert_array_equal(result.bootstrap_distribution[2], np.where(eels, eels, np.nan))
    for groups in (np.arange(40) % 2, 1 - np.arange(40) % 2):
        with pytest.raises(ValueError, match="'eel' for one group"):
            rs.compare(pets, counts, groups=groups, method="percentile", **FEW)
