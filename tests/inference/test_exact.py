import doctest
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from ravenry.inference import exact
from ravenry.inference.exact import bootstrap_test, permutation_test

KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "binary": lambda rng, n: rng.integers(0, 2, n) * 1.0,
    "decimals": lambda rng, n: 1000 + rng.integers(0, 8, n) / 10,
    "irrational ties": lambda rng, n: np.log(rng.choice([2, 3, 5, 7], n)),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "constant": lambda rng, n: np.full(n, 0.1),
}


def counted_upper_tail(x, y):
    """P(sum >= observed) and P(sum == observed) for integers, by counting in big integers."""
    lowest = min(min(x), min(y))
    bits = len(x) + len(y)
    # Row r is a polynomial packed into one integer: its coefficient s counts r-subsets of sum s.
    rows = [1] + [0] * len(x)
    for value in sorted([*x, *y]):
        for r in range(len(x), 0, -1):
            rows[r] += rows[r - 1] << bits * int(value - lowest)
    tail = rows[-1] >> bits * int(sum(x) - lowest * len(x))
    splits = math.comb(bits, len(x))
    return Fraction(tail % (2**bits - 1), splits), Fraction(tail % 2**bits, splits)


def test_the_documented_examples():
    assert doctest.testmod(exact) == (0, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_small_samples_match_every_split(kind):
    rng = np.random.default_rng(1)
    for _ in range(25):
        m, k = rng.integers(1, 8, 2)
        pool = KINDS[kind](rng, m + k)
        excess = np.array(
            [math.fsum([*group, *-pool[:m]]) for group in itertools.combinations(pool, m)]
        )
        greater, less = np.mean(excess > 1e-11), np.mean(excess < -1e-11)
        x, y = pool[:m], pool[m:]
        assert permutation_test(x, y, alternative="greater").pvalue == pytest.approx(1 - less)
        assert permutation_test(x, y, alternative="less").pvalue == pytest.approx(1 - greater)
        mid = permutation_test(x, y, alternative="greater", mid_p=True)
        assert mid.pvalue == pytest.approx((1 - less + greater) / 2)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_conventions_are_scipys(alternative):
    x, y = np.split(np.random.default_rng(2).exponential(size=13), [4])
    theirs = stats.permutation_test(
        (x, y), lambda a, b, axis: a.mean(axis) - b.mean(axis), alternative=alternative
    )
    ours = permutation_test(x, y, alternative=alternative)
    assert (ours.statistic, ours.pvalue) == pytest.approx((theirs.statistic, theirs.pvalue))


@pytest.mark.parametrize("shift", [0, 2, 6, 12, 20, 28])
@pytest.mark.parametrize(("m", "k"), [(60, 65), (12, 150)])
def test_integers_match_their_counts_far_into_the_tail(shift, m, k):
    rng = np.random.default_rng(shift)
    x, y = rng.integers(0, 30, m) + shift, rng.integers(0, 30, k)
    at_least, equal = map(float, counted_upper_tail(x.tolist(), y.tolist()))
    for scale in (1, 0.1, math.pi, 1e-200):
        found = permutation_test(x * scale, y * scale, alternative="greater")
        assert found.pvalue == pytest.approx(at_least, rel=1e-6, abs=0)
    mid = permutation_test(y, x, alternative="less", mid_p=True)
    assert mid.pvalue == pytest.approx(at_least - equal / 2, rel=1e-6, abs=0)


def test_binary_data_give_fishers_exact_test():
    for ones_x, ones_y, m, k in [(60, 50, 100, 103), (900, 600, 1500, 1400), (3, 0, 50, 900)]:
        x, y = np.arange(m) < ones_x, np.arange(k) < ones_y
        expected = stats.hypergeom.sf(ones_x - 1, m + k, ones_x + ones_y, m)
        found = permutation_test(x, y, alternative="greater").pvalue
        assert found == pytest.approx(expected, rel=1e-8, abs=0)


def test_separated_groups_give_one_split_in_all():
    x, y = np.split(np.sort(np.random.default_rng(3).normal(size=203)), [100])
    found = permutation_test(x, y, alternative="less").pvalue
    assert found == pytest.approx(1 / math.comb(203, 100), rel=1e-12, abs=0)


@pytest.mark.parametrize("shift", [0.0, 1.0])
def test_the_series_matches_enumeration_on_continuous_data(shift, monkeypatch):
    rng = np.random.default_rng(4)
    x, y = rng.normal(shift, size=17), rng.normal(size=19)
    counted = permutation_test(x, y)
    monkeypatch.setattr("ravenry.inference.exact_permutation._COUNTABLE_LOG", 0)
    summed = permutation_test(x, y)
    assert counted.method == "enumeration" != summed.method
    assert summed.pvalue == pytest.approx(counted.pvalue, rel=1e-4)


@pytest.mark.parametrize("size", [1e5, 1e9, 1e15])
def test_outliers_leave_the_other_values_their_say(size):
    rng = np.random.default_rng(5)
    x, y = rng.integers(0, 12, 40) + 1, rng.integers(0, 12, 45)
    # An outlier of 600 already outweighs all other values, so any larger one gives the same p.
    for in_x, in_y in [([1], []), ([], [1]), ([1], [1]), ([1, -1], [1, -1])]:
        small = [*x.tolist(), *(600 * s for s in in_x)], [*y.tolist(), *(600 * s for s in in_y)]
        large = [*x, *(size * s for s in in_x)], [*y, *(size * s for s in in_y)]
        found = permutation_test(*large, alternative="greater").pvalue
        assert found == pytest.approx(float(counted_upper_tail(*small)[0]), rel=1e-6)


def test_one_imputed_value_among_integers():
    rng = np.random.default_rng(6)
    x, y = rng.integers(0, 25, 50) + 3, rng.integers(0, 25, 50)
    # Only the integers on either side of the odd value matter, so a half stands in for it.
    expected = float(counted_upper_tail([*(2 * x).tolist(), 25], (2 * y).tolist())[0])
    found = permutation_test([*x, 4 * math.pi], y, alternative="greater")
    assert found.pvalue == pytest.approx(expected, rel=1e-4)


def test_single_precision_decimals_keep_their_ties():
    x, y = [0.1, 0.2, 0.7], [0.3, 0.0, 0.4]
    assert permutation_test(np.float32(x), np.float32(y)).pvalue == permutation_test(x, y).pvalue


@pytest.mark.parametrize("kind", KINDS)
def test_small_bootstraps_match_every_draw(kind):
    rng = np.random.default_rng(7)
    for m, k in [(1, 1), (2, 3), (3, 3), (4, 2), (1, 4)]:
        pool = KINDS[kind](rng, m + k)
        draws = pool[np.indices([m + k] * (m + k)).reshape(m + k, -1)]
        excess = draws[:m].mean(0) - draws[m:].mean(0) - (pool[:m].mean() - pool[m:].mean())
        greater, less = np.mean(excess > 1e-11), np.mean(excess < -1e-11)
        x, y = pool[:m], pool[m:]
        assert bootstrap_test(x, y, alternative="greater").pvalue == pytest.approx(1 - less)
        assert bootstrap_test(x, y, alternative="less").pvalue == pytest.approx(1 - greater)


def convolved_upper_tail(x, y):
    pool = np.concatenate([x, y])
    one = np.bincount(pool) / pool.size
    first, second = (np.polynomial.polynomial.polypow(one, g.size, 200) for g in (x, y))
    statistic = np.subtract.outer(np.arange(first.size) * y.size, np.arange(second.size) * x.size)
    return np.outer(first, second)[statistic >= x.sum() * y.size - y.sum() * x.size].sum()


@pytest.mark.parametrize(("m", "k"), [(50, 50), (100, 103), (9, 80)])
@pytest.mark.parametrize(("levels", "shift"), [(2, 0), (1, 1), (8, 1), (8, 7)])
def test_bootstraps_of_integers_match_convolution(m, k, levels, shift):
    rng = np.random.default_rng(8)
    x, y = rng.integers(0, levels, m) + shift, rng.integers(0, levels, k)
    found = bootstrap_test(x / 10, y / 10, alternative="greater").pvalue
    assert found == pytest.approx(convolved_upper_tail(x, y), rel=1e-6, abs=0)


@pytest.mark.parametrize("outliers", [[], [50.0], [1e4], [1e9], [1e9, -3e7]])
def test_bootstraps_of_continuous_data_match_sampling(outliers):
    rng = np.random.default_rng(9)
    x, y = np.append(rng.normal(0.4, size=15 - len(outliers)), outliers), rng.normal(size=15)
    draws = rng.choice(np.concatenate([x, y]), (30, 200_000))
    sampled = np.mean(draws[:15].mean(0) - draws[15:].mean(0) >= x.mean() - y.mean())
    assert bootstrap_test(x, y, alternative="greater").pvalue == pytest.approx(sampled, abs=0.004)


@pytest.mark.parametrize("test", [permutation_test, bootstrap_test])
def test_p_values_are_uniform_under_the_null(test):
    rng = np.random.default_rng(10)
    found = [test(*np.split(rng.lognormal(size=90), [35])).pvalue for _ in range(300)]
    assert stats.kstest(found, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        ([], {}, "not empty"),
        ([[1, 2]], {}, "one-dimensional"),
        ([1, np.nan], {}, "missing"),
        (np.ma.masked_equal([1, 2], 2), {}, "masked"),
        ([1], {"alternative": "larger"}, "'larger'"),
        (np.zeros(100_000), {}, "at most 100,000"),
    ],
)
def test_bad_input_names_its_cause(x, options, cause):
    with pytest.raises(ValueError, match=cause):
        permutation_test(x, [1, 2], **options)
