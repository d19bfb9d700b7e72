"""The exact permutation test: its error against counts of every split, and its speed.

python -m benchmarks.exact_tests
"""

import time
from collections.abc import Iterator

import numpy as np
from benchmarks.cohorts import print_table
from scipy import stats

from ravenry.inference.exact import bootstrap_test, permutation_test

SIZES = (100, 103)
RESAMPLES = 50_000


def upper_tails(pool: np.ndarray, size: int) -> np.ndarray:
    """P(sum >= s) for every s, over all subsets of `size` non-negative integers."""
    counts = np.zeros((size + 1, np.sort(pool)[-size:].sum() + 1))
    counts[0, 0] = 1
    reach = 1
    for value in np.sort(pool):
        width = min(reach, counts.shape[1] - value)
        counts[1:, value : value + width] += counts[:-1, :width].copy()
        reach += value
    tails = np.cumsum(counts[size, ::-1])[::-1]
    return tails / tails[0]


def accuracy(rng: np.random.Generator) -> Iterator[tuple]:
    n, size = sum(SIZES), SIZES[0]
    pools = {
        "0 or 1": rng.integers(0, 2, n),
        "0 to 20": rng.integers(0, 21, n),
        "normal, SD 100, rounded": np.rint(rng.normal(0, 100, n)).astype(int),
        "log-normal, rounded": np.rint(30 * rng.lognormal(0, 1.2, n)).astype(int),
        "0 to 20, and 3 outliers of 3,000 to 9,000": np.append(
            rng.integers(0, 21, n - 3), [3000, 5001, 9000]
        ),
    }
    for name, pool in pools.items():
        pool -= pool.min()
        tails, errors, smallest = upper_tails(pool, size), [], 1.0
        for strength in np.linspace(0, 1, 30, endpoint=False):
            noise = rng.normal(size=n) * (1 - strength)
            x, y = np.split(
                pool[np.argsort(noise - strength * stats.zscore(stats.rankdata(pool)))], [size]
            )
            found = permutation_test(x, y, alternative="greater").pvalue
            errors.append(abs(found / tails[x.sum()] - 1))
            smallest = min(smallest, tails[x.sum()])
        yield name, len(errors), f"{smallest:.0e}", f"{max(errors):.0e}"


def seconds(test, *samples) -> float:
    """Mean CPU time, over as many calls as fill a fifth of a second."""
    test(*samples)
    start, calls = time.process_time(), 0
    while (spent := time.process_time() - start) < 0.2:
        test(*samples)
        calls += 1
    return spent / calls


def sampled(x: np.ndarray, y: np.ndarray) -> None:
    stats.permutation_test(
        (x, y), lambda a, b, axis: a.mean(axis) - b.mean(axis), n_resamples=RESAMPLES, batch=5000
    )


def speed(rng: np.random.Generator) -> Iterator[tuple]:
    cases = [
        ("normal", 203, 0.4, 16),
        ("normal, p near 1e-30", 203, 2.0, 16),
        ("one decimal", 203, 0.4, 1),
    ]
    cases += [("normal", n, 0.1, 16) for n in (20, 40, 60, 2000, 20_000)]
    for name, n, shift, decimals in cases:
        x, y = (
            rng.normal(mean, size=n // 2 + odd).round(decimals)
            for mean, odd in [(shift, 0), (0, n % 2)]
        )
        ours = [seconds(test, x, y) for test in (permutation_test, bootstrap_test)]
        theirs = seconds(sampled, x, y) if n <= 203 else None
        peer = (f"{1e3 * theirs:.0f}", f"{theirs / ours[0]:.0f}×") if theirs else ("", "")
        yield name, f"{n:,}", *(f"{1e3 * own:.1f}" for own in ours), *peer


if __name__ == "__main__":
    print_table(
        ["Values, n = 203", "Cases", "Smallest p", "Largest relative error"],
        accuracy(np.random.default_rng(0)),
    )
    print_table(
        ["Values", "n", "Permutation, ms", "Bootstrap, ms", "scipy, ms", "Ratio"],
        speed(np.random.default_rng(1)),
    )
