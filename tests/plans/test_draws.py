"""The kernels' draws: uniform, distinct where promised, and the same on every device."""

import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest
from drawing import Draws, drawn
from numpy.testing import assert_array_equal
from scipy import stats

import reshuffle as rs
from reshuffle._arrays import bounds_of
from reshuffle._backends import cpu
from reshuffle._backends.cpu import CPU
from reshuffle._engine.loop import Batch
from reshuffle._plans.blocks import Blocks
from reshuffle._plans.flips import SignFlips
from reshuffle._plans.relabelling import Relabelling
from reshuffle._plans.replacement import MOST_CACHED_ROWS, Replacement
from reshuffle._plans.resampler import key_of
from reshuffle._plans.shuffles import Shuffles

MASK = 2**64 - 1
RARE = 1e-5


def groups(*sizes):
    return Relabelling.of(np.array(sizes if np.ndim(sizes[0]) else [sizes]))


def independent(plan, rows, seed=1):
    return drawn(Draws(plan, seed), rows)


def assert_uniform(outcomes, cells):
    outcomes = np.asarray(outcomes)
    counts = np.unique(outcomes, axis=0 if outcomes.ndim > 1 else None, return_counts=True)[1]
    assert len(counts) == cells
    assert RARE < stats.chisquare(counts).pvalue < 1 - RARE


def splitmix(state, counter):
    z = (state + (counter + 1) * 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ z >> 27) * 0x94D049BB133111EB) & MASK
    return z ^ z >> 31


@pytest.mark.parametrize(("n", "per_word"), [(7, 4), (30_001, 4), (40_001, 2)])
def test_draws_are_lemires_on_splitmix64(n, per_word):
    assert splitmix(0, 0) == 0xE220A8397B1DCDAF  # The generator's published first output.
    stream, span = splitmix(splitmix(key_of(5), 2), 0), n**per_word
    expected, rejections = [], 0
    for counter in range(math.ceil(n / per_word)):
        while (splitmix(stream, counter) * span) & MASK < 2**64 % span:
            counter, rejections = counter + 2**40, rejections + 1
        value = splitmix(stream, counter) * span >> 64
        expected += [value // n**digit % n for digit in reversed(range(per_word))]
    assert rs.bootstrap_indices(n, 3, rng=5)[2].tolist() == expected[:n]
    assert (rejections > 0) == (n == 30_001)


SMALL = {
    "signs": (SignFlips(7), 128),
    "orders": (Shuffles(bounds_of([5])), 120),
    "orders in strata": (Shuffles(bounds_of([3, 1, 4])), 144),
    "two groups": (groups(3, 6), 84),
    "large first group": (groups(8, 2), 45),
    "one of many": (groups(1, 130), 131),
    "all but one of many": (groups(130, 1), 131),
    "two words of draws": (groups(3, 8), 165),
    "three groups": (groups(2, 3, 2), 210),
    "groups in strata": (groups([2, 2], [0, 62], [1, 3], [2, 1], [2, 0]), 72),
}


@pytest.mark.parametrize(("plan", "count"), SMALL.values(), ids=SMALL)
class TestSmallDesigns:
    def test_every_arrangement_is_equally_likely(self, plan, count):
        assert_uniform(independent(plan, 100 * count), count)

    def test_enumeration_starts_from_the_data_and_misses_nothing(self, plan, count):
        rows = drawn(Draws(plan, 0, count), count)
        assert plan.count == count == len(np.unique(rows, axis=0))
        assert plan.log10_count() == pytest.approx(math.log10(count))
        observed = 1 if isinstance(plan, SignFlips) else plan.observed
        assert_array_equal(rows[0], observed)
        assert_array_equal(
            np.unique(rows, axis=0), np.unique(independent(plan, 30 * count), axis=0)
        )

    def test_sampling_repeats_nothing_and_leaves_out_the_data(self, plan, count):
        sampled = drawn(Draws(plan, 3, count - 1), count - 1)
        others = drawn(Draws(plan, 3, count), count)[1:]
        assert_array_equal(np.unique(sampled, axis=0), np.unique(others, axis=0))


@pytest.mark.parametrize("n", [3, 4, 11, 40, 62])
def test_sampled_ranks_are_uniform_over_seeds(n):
    pairs = np.array([drawn(Draws(SignFlips(n), seed, 2), 2) for seed in range(6000)])
    if n <= 4:
        assert_uniform(pairs.reshape(6000, -1), (2**n - 1) * (2**n - 2))
    else:
        assert_uniform(pairs[:, :, [0, n // 2, -1]].reshape(6000, -1), 64)


@pytest.mark.parametrize("plan", [groups(33, 33), groups(3, 3000), Shuffles(bounds_of([20]))])
def test_ranks_near_63_bits_are_distinct_and_fair(plan):
    rows = drawn(Draws(plan, 1, 4000), 4000)
    assert plan.count > 2**32
    assert len({row.tobytes() for row in rows}) == 4000
    assert_array_equal(np.sort(rows, axis=1), np.broadcast_to(range(plan.n), rows.shape))
    chosen = rows[:, : plan.sizes[0, 0]] if isinstance(plan, Relabelling) else rows[:, :1]
    assert (
        stats.chisquare(
            np.bincount(chosen.ravel() * 3 // plan.n),
            np.bincount(np.arange(plan.n) * 3 // plan.n) * chosen.size / plan.n,
        ).pvalue
        > RARE
    )


@pytest.mark.parametrize("n", [23, 1000, 2**14, 2**14 + 1, 50_000])
class TestLongShuffles:
    @pytest.fixture
    def orders(self, n):
        return rs.permutation_indices(n, 1200, rng=n).astype(np.int64)

    def test_rows_are_permutations(self, n, orders):
        assert_array_equal(np.sort(orders[:50], axis=1), np.broadcast_to(range(n), (50, n)))

    def test_positions_and_pairs(self, n, orders):
        for at in (0, 1, n // 2, n - 1):
            assert (
                stats.kstest((orders[:, at] + np.linspace(0, 1, 1200)) / n, "uniform").pvalue > RARE
            )
        # Neighbours in the Feistel network's grid are 1 and a line's width apart.
        for gap in {1, 2, 64 % n, 192 % n, 256 % n}:
            width = min(n // 2 // gap * gap, 3000 // gap * gap) or 1
            first = orders[:, :width].reshape(1200, -1, min(gap, width))[:, ::2].reshape(1200, -1)
            second = orders[:, gap : gap + width].reshape(1200, -1, min(gap, width))[:, ::2]
            steps = (second.reshape(1200, -1) - first) % n
            assert_uniform(steps.ravel(), n - 1)

    def test_whole_orders(self, n, orders):
        patterns = np.argsort(orders[:, : min(n // 4, 200) * 4].reshape(-1, 4), axis=1)
        assert_uniform(patterns @ [1, 4, 16, 64], 24)
        fixed_points = (orders == np.arange(n)).sum(axis=1)
        assert abs(fixed_points.mean() - 1) < 0.13
        assert abs(fixed_points.var() - 1) < 0.25
        rho = np.corrcoef(np.arange(n), orders[:600])[0, 1:] * math.sqrt(n - 1)
        assert stats.kstest(rho, "norm").pvalue > RARE


@pytest.mark.parametrize(
    "sizes", [(500, 500), (25, 16, 23), (7, 993), (930, 70), (100, 300, 77), (9,) * 12]
)
def test_large_relabellings_treat_rows_and_pairs_alike(sizes):
    plan, rows = groups(*sizes), 20_000
    labels = np.empty((rows, plan.n), np.int8)
    np.put_along_axis(labels, independent(plan, rows), plan.labels[None], axis=1)
    for group in (0, len(sizes) - 2):
        member, share = labels == group, sizes[group] / plan.n
        assert_array_equal(member.sum(axis=1), sizes[group])
        z = (member.mean(axis=0) - share) / math.sqrt(share * (1 - share) / rows)
        assert RARE < stats.chi2.sf((z**2).sum() * (1 - 1 / plan.n), plan.n - 1) < 1 - RARE
        for part in (member[:, :60], member[:, ::2]):
            expected = stats.hypergeom(plan.n, sizes[group], part.shape[1]).var()
            assert part.sum(axis=1).var() == pytest.approx(expected, rel=0.06)


def test_draws_with_replacement_are_uniform():
    assert_uniform(rs.bootstrap_indices(3, 5000, rng=1), 27)
    assert_uniform(rs.bootstrap_indices(5, 150_000, rng=1) @ 5 ** np.arange(5), 5**5)
    for n in (1000, 2**15, 40_000):
        rows = rs.bootstrap_indices(n, 2_000_000 // n, rng=2)
        assert_uniform(rows.ravel(), n)
        assert_uniform((rows[:, 0::2] % 8 * 8 + rows[:, 1::2] * 8 // n).ravel(), 64)


def test_neighbouring_seeds_and_rows_are_unrelated():
    rows = np.array([rs.permutation_indices(3, 2, rng=seed) for seed in range(4000)])
    assert_uniform(np.hstack([rows[:, 0], rows[:, 1]]), 36)
    assert_uniform(np.hstack([rows[0::2, 0], rows[1::2, 0]]), 36)
    assert_uniform(np.hstack([rows[0::2, 1], rows[1::2, 0]]), 36)


@pytest.mark.parametrize("make", [rs.permutation_indices, rs.bootstrap_indices])
def test_row_b_depends_on_nothing_else(make):
    whole = make(300, 2000, rng=9)
    assert_array_equal(make(300, 11, rng=9), whole[:11])
    for options in ({"batch": 7}, {"workers": 1}, {"workers": 5, "batch": 100}):
        assert_array_equal(make(300, 2000, rng=9, **options), whole)


LARGE = [
    SignFlips(1000),
    groups(500, 500),
    groups(5, 700),
    groups(990, 9),
    groups(40, 90, 200),
    groups(20_000, 13_001),
    groups([30, 41], [70, 3], [1, 1]),
    groups(*[[3, 0, 2], [20, 21, 23], [1, 1, 1]] * 9),
    groups([0, 0], [60, 68], [0, 0]),
    groups(*[9] * 12),
    groups([4] * 9, [5] * 9),
    Shuffles(bounds_of([1001])),
    Shuffles(bounds_of([2**14 + 1])),
    Shuffles(bounds_of([30, 70_001, 5])),
    Shuffles(bounds_of([2**14])),
    Shuffles(bounds_of([9000, 1, 9000, 2, 3, 2**14, 2**14 + 1, 700])),
    Shuffles(bounds_of([1, 2, 3, 5, 0, 6] * 1100)),
    groups(*[[3, 2], [70, 59], [1, 0]] * 20),
    groups(600, 0, 3),
    Blocks(20_000, "stationary", 7.5),
    Blocks(17_000, "moving", 9000),
    Blocks(3000, "circular", 3),
    Replacement(bounds_of([3] * 300 + [17_001, 2]), omit_one=True),
    Blocks(700, "stationary", 12.5),
    Blocks(90, "stationary", 2),
    Blocks(90, "stationary", 1),
    Blocks(700, "circular", 40),
    Blocks(100, "moving", 8),
    Replacement(bounds_of([1])),
    Replacement(bounds_of([30_001])),
    Replacement(bounds_of([40_003])),
    Replacement(bounds_of([2, 2**15 + 1, 7]), omit_one=True),
    Replacement(bounds_of([3] * 50), omit_one=True),
    Replacement(bounds_of([2, 32, 33, 5, 31]), omit_one=True),
    Replacement(bounds_of([32, 1, 20])),
    # AVX-512 makes 32 draws at a time, from 256 rows.
    Replacement(bounds_of([255, 256, 257, 287, 290])),
    Replacement(bounds_of([255, 256, 319, 2**15 + 2]), omit_one=True),
]
EVERY_KIND = [Draws(plan, 4) for plan in LARGE] + [
    Draws(plan, 4, count - shortfall)
    for (plan, count), shortfall in itertools.product(SMALL.values(), (0, 1))
]


@pytest.mark.parametrize("draws", EVERY_KIND)
def test_every_backend_draws_the_same_bits_and_adds_them_up(draws, place):
    plan, start = draws.plan, 3 if draws.resamples else 2**33
    rows = drawn(draws, 21, start=start)
    assert_array_equal(drawn(draws, 21, place.backend, start), rows)
    for features in (1, 3, 6, 9):
        terms = np.random.default_rng(0).normal(size=(3, features, plan.n))
        source, batch = draws.on(place.backend), Batch(range(start, start + 21))
        on_device = [place.put(term) for term in terms]
        if isinstance(plan, Shuffles):
            for moving in (terms, terms[:, :1]):
                sums = source.products(
                    [(a, [place.put(b)]) for a, b in zip(on_device, moving, strict=True)]
                )
                expected = (terms[:, :, None] * moving[:, :, rows]).sum(axis=-1)
                np.testing.assert_allclose(
                    place.get(tuple(sums.read(batch)))[:, :, 0], expected, atol=1e-9
                )
            continue
        if isinstance(plan, SignFlips):
            expected = (terms @ (2 * rows - 1).T)[:, :, None]
        else:
            cuts = plan.cuts[:-1] if isinstance(plan, Relabelling) else [0, plan.n]
            expected = np.stack(
                [terms[:, :, rows[:, a:b]].sum(axis=-1) for a, b in itertools.pairwise(cuts)],
                axis=2,
            )
        sums = source.sums(on_device).read(batch)
        np.testing.assert_allclose(place.get(tuple(sums)), expected, atol=1e-9)


@pytest.mark.parametrize("plan", [SignFlips(64), SignFlips(65), groups(300, 401, 402)])
@pytest.mark.parametrize("may_use_avx_512", [True, False])
def test_masks_add_up_a_few_terms_on_any_processor(plan, may_use_avx_512, monkeypatch):
    if not may_use_avx_512:
        monkeypatch.setattr("reshuffle._backends.cpu.masks.HAS_AVX_512", False)
    source, batch = Draws(plan, 4).on(CPU), Batch(range(70))
    weights = source.weights(batch, source.groups(every_group=False))
    for features in (1, 2, 4, 5):
        term = np.random.default_rng(0).normal(size=(features, plan.n))
        found = source.sums([term]).read(batch)[0].reshape(features, -1)
        np.testing.assert_allclose(found, term @ weights.T, atol=1e-11)


@pytest.mark.parametrize("rows", [1, 8, 300])
def test_many_resamples_are_dealt_as_each_is_alone(rows):
    draws = Draws(groups([4, 4, 1], [100, 90, 30], [20, 21, 23]), 4)
    alone = [drawn(draws, 1, start=at)[0] for at in range(rows)]
    assert_array_equal(drawn(draws, rows), alone)


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("sizes", [[255], [256], [300, 1, 42], [2**14], [2**14 + 1]])
def test_a_shuffle_multiplies_the_rows_that_it_lists(sizes, columns, place):
    draws = Draws(Shuffles(bounds_of(sizes)), 4)
    fixed, moving = np.random.default_rng(0).normal(size=(2, columns, sum(sizes)))
    sums = draws.on(place.backend).products([(place.put(fixed), [place.put(moving)])])
    expected = (fixed[:, None] * moving[:, drawn(draws, 5)]).sum(axis=-1)
    np.testing.assert_allclose(place.get(sums.read(Batch(range(5)))[0])[:, 0], expected, atol=1e-9)


@pytest.mark.parametrize("features", [1, 2, 11])
@pytest.mark.parametrize(
    "plan",
    [
        groups([30, 41], [70, 3], [1, 1]),
        groups([30, 41, 7], [0, 70, 58], [1, 1, 0], [20, 20, 150]),
        groups(*[[1, 2, 1, 1]] * 30),
        groups(*[[4, 0, 3], [1, 5, 2]] * 20),
        groups([30, 41, 50], [70, 70, 58]),
        groups([4] * 9, [0, *[15] * 8], [9, *[0] * 7, 2]),
    ],
)
def test_products_with_relabelled_partners(plan, features, place):
    rng, draws = np.random.default_rng(0), Draws(plan, 1)
    terms = rng.normal(size=(2, features, plan.n))
    strata = np.repeat(range(len(plan.sizes)), plan.sizes.sum(axis=1))
    by_cell = rng.normal(size=(2, 5, 1, *plan.sizes.shape))
    labels = np.empty((21, plan.n), int)
    np.put_along_axis(labels, drawn(draws, 21), np.sort(plan.labels)[None], axis=1)
    products = [
        (place.put(term), [place.put(x[:, strata, plan.labels]) for x in own])
        for term, own in zip(terms, by_cell, strict=True)
    ]
    sums = draws.on(place.backend).products(products).read(Batch(range(21)))
    expected = np.einsum("tfn,tpbn->tfpb", terms, by_cell[:, :, 0, strata, labels])
    np.testing.assert_allclose(place.get(tuple(sums)), expected, atol=1e-9)


@pytest.mark.parametrize(("sizes", "count"), [((2, 63), 2080), ((1, 1, 63), 4160)])
def test_the_shortest_corrected_masks_are_uniform(sizes, count):
    assert_uniform(independent(groups(*sizes), 30 * count)[:, :2] @ [1, 65], count)


def test_a_long_relabelling_treats_rows_alike():
    plan = groups(11_000, 22_001)
    members = Draws(plan, 1).on(CPU).counts(Batch(range(400)))
    assert_array_equal(members.sum(axis=1), 11_000)
    for part in np.array_split(members, 7, axis=1):
        law = stats.hypergeom(plan.n, 11_000, part.shape[1])
        assert stats.kstest(part.sum(axis=1), stats.norm(law.mean(), law.std()).cdf).pvalue > RARE


def test_a_bootstrap_too_long_for_the_cache_adds_the_rows_that_it_lists():
    x = np.random.default_rng(0).normal(size=MOST_CACHED_ROWS + 3)
    named, listed = (
        rs.bootstrap(x, statistic, method="percentile", n_resamples=5, rng=1)
        for statistic in ("mean", lambda x: x.mean())
    )
    np.testing.assert_allclose(named.bootstrap_distribution, listed.bootstrap_distribution, 1e-9)


def test_no_two_kernels_share_a_name():
    """The backend runs them by name, so the later would take the other's calls."""
    source = "".join(x.read_text("utf-8") for x in Path(cpu.__file__).parent.glob("*.py"))
    names = re.findall(r"^@(?:launched|\w*kernel)\ndef (\w+)", source, re.MULTILINE)
    assert len(names) == len(set(names)) > 0
