"""The permutation distribution of one group's sum, which ranks splits as the statistic does."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from ravenry.imaging.compiled import jit
from ravenry.inference.exact_enumeration import count_subsets
from ravenry.inference.exact_series import (
    FIRST_TERMS,
    ROUNDING,
    Tails,
    Tilted,
    bernstein_radius,
    characteristic,
    lattice_step,
    outlier,
    series_tails,
)

_COUNTABLE_LOG = 29.0  # a tail with fewer than exp(this) subsets is counted exactly
# Counts of more items than this can overflow a float.
_COUNTABLE_ITEMS = 1000
_OUTLIER_RATIO = 300.0
_MAX_BRANCHES = 32
_MAX_TERMS = 1 << 18
_MAX_OPERATIONS = 5e9


@dataclass(frozen=True)
class _Subsets:
    """The sums of all subsets of `size` of the descending `values`, against the observed sum.

    `observed` has that sum's terms and not their total, so that an outlier cancels without
    rounding. `slack` is the rounding error of terms that will not cancel. Conditioning on an
    outlier splits this into cases: a case may split into `branches` more, and gets a share of the
    time in proportion.
    """

    values: np.ndarray
    size: int
    observed: np.ndarray
    slack: float = 0.0
    branches: int = _MAX_BRANCHES

    @cached_property
    def budget(self) -> float:
        """The greatest sum less the observed one."""
        return math.fsum(np.concatenate([self.values[: self.size], -self.observed]).tolist())

    @cached_property
    def tolerance(self) -> float:
        return ROUNDING * float(np.abs(self.values).sum()) + self.slack

    @cached_property
    def undecided(self) -> bool:
        """Whether subsets can fall on either side of the observed sum."""
        span = (self.values[: self.size] - self.values[self.values.size - self.size :]).sum()
        margin = self.tolerance + ROUNDING * span
        return bool(span > 0 and -margin <= self.budget <= span + margin)


def permutation_tails(x: np.ndarray, y: np.ndarray) -> Tails:
    return _tails(_Subsets(np.sort(np.concatenate([x, y]))[::-1], x.size, x))


def _tails(subsets: _Subsets) -> Tails:
    values, size = subsets.values, subsets.size
    if not subsets.undecided:
        return Tails.certain(subsets.budget, subsets.tolerance)
    # The tail beyond the mean is the one that can be tiny; the other is what it leaves.
    if subsets.budget > (values[:size] - values.mean()).sum():
        mirror = replace(subsets, values=-values[::-1], observed=-subsets.observed)
        return _upper_tails(mirror).mirrored()
    return _upper_tails(subsets)


def _upper_tails(subsets: _Subsets) -> Tails:
    """By counting, by conditioning on an outlier or by the series, whichever applies first."""
    values, size, budget = subsets.values, subsets.size, subsets.budget
    if budget < -subsets.tolerance:
        return Tails(1.0, 0.0, 0.0)
    always = values[:size] - values[size] > budget + subsets.tolerance
    never = values[size - 1] - values[size:] > budget + subsets.tolerance
    if always.any() or never.any():
        return _without_forced(subsets, int(always.sum()), int(never.sum()))

    step = lattice_step(values)
    unit = step or float(values.std())
    centred = (values - values[size - 1]) / unit
    shortfall = budget / unit
    if step:
        centred, shortfall = np.rint(centred), math.floor((budget + subsets.tolerance) / step)
    tilted, log_count = _tilt(centred, size, shortfall, lattice=bool(step))
    if log_count < _COUNTABLE_LOG or (not step and _few_patterns(values)):
        counts = count_subsets(values, size, budget, subsets.tolerance)
        if counts:
            splits = math.comb(values.size, size)
            return Tails.from_upper(round(counts[0]) / splits, round(counts[1]) / splits)
    extreme = outlier(values, _OUTLIER_RATIO)
    if extreme is not None and (tails := _given_outlier(subsets, extreme)):
        return tails
    first, last = tilted.term_counts
    last = max(last * subsets.branches // _MAX_BRANCHES, 2 * first)
    tails = series_tails(replace(tilted, term_counts=(first, last)))
    return tails.untied() if step and budget - shortfall * step > subsets.tolerance else tails


def _without_forced(subsets: _Subsets, always: int, never: int) -> Tails:
    """Set aside the values that every subset in the upper tail takes, and those that none does."""
    values = subsets.values
    free = replace(
        subsets,
        values=values[always : values.size - never],
        size=subsets.size - always,
        observed=np.concatenate([subsets.observed, -values[:always]]),
    )
    share = math.comb(free.values.size, free.size) / math.comb(values.size, subsets.size)
    tails = _tails(free)
    return Tails.from_upper(share * tails.equal, share * tails.greater, tails.method)


def _given_outlier(subsets: _Subsets, extreme: float) -> Tails | None:
    """Split by how many copies of an outlier are taken, if that leaves few enough open cases."""
    rest, size = subsets.values[subsets.values != extreme], subsets.size
    copies = subsets.values.size - rest.size
    if copies > _COUNTABLE_ITEMS:
        return None
    seen = np.count_nonzero(subsets.observed == extreme)
    splits = math.comb(subsets.values.size, size)
    parts = []
    for taken in range(max(0, size - rest.size), min(copies, size) + 1):
        given = _Subsets(
            rest,
            size - taken,
            np.concatenate([subsets.observed, np.full(taken, -extreme)]),
            subsets.slack + ROUNDING * abs(extreme * (taken - seen)),
        )
        share = math.comb(copies, taken) * math.comb(rest.size, size - taken) / splits
        parts.append((share, given))
    branches = subsets.branches // max(sum(given.undecided for _, given in parts), 1)
    if not branches:
        return None
    return Tails.mixture((share, _tails(replace(g, branches=branches))) for share, g in parts)


def _few_patterns(values: np.ndarray) -> bool:
    """Whether values repeat so much that the distinct subsets are few enough to count."""
    copies = np.unique(values, return_counts=True)[1]
    return values.size <= _COUNTABLE_ITEMS and np.log1p(copies).sum() < _COUNTABLE_LOG - 3


def _tilt(values: np.ndarray, size: int, shortfall: float, lattice: bool) -> tuple[Tilted, float]:
    """The tilted sum, and the log of Chernoff's bound on the number of subsets in the tail.

    Each value is taken independently, and only choices of `size` values are counted.
    """
    observed = values[:size].sum() - shortfall
    chance, theta, log_count = _saddle_point(values, size, observed)
    variance = chance * (1 - chance)
    offsets = values - variance @ values / variance.sum()
    radius = bernstein_radius(variance @ offsets**2, np.abs(offsets).max()) + abs(
        chance @ values - observed
    )
    expected = np.cumsum(chance)
    band = bernstein_radius(variance.sum(), 1.0)
    fewest = np.maximum(
        expected - band, np.maximum(np.arange(1, values.size + 1) - values.size + size, 0)
    )
    most = np.minimum(expected + band, np.minimum(np.arange(1, values.size + 1), size))
    limits = fewest.astype(np.int64), most.astype(np.int64)

    def terms(frequencies: np.ndarray) -> np.ndarray:
        sums = _subset_spectrum(values, chance, *limits, frequencies)
        return sums * np.exp(-1j * frequencies * observed)

    def spectrum(omega: float, count: int) -> np.ndarray:
        psi = np.zeros(count, np.complex128)
        done = 0
        while done < min(count, FIRST_TERMS):
            batch = np.arange(done, min(max(done * 5 // 4, 40), count))
            psi[batch] = terms(omega * batch)
            done = batch[-1] + 1
            if np.abs(psi[done * 7 // 8 : done]).max() < 1e-12 * psi[0].real:
                break
        # Later terms are large only where the values' phases line up again, which is cheap to see.
        aligned = np.abs(characteristic(omega * values, variance, count)[done:])
        revived = done + np.flatnonzero(aligned > max(0.4 * variance.sum(), variance.sum() - 30))
        psi[revived] = terms(omega * revived)
        return psi

    affordable = int(_MAX_OPERATIONS / (most - fewest + 1).sum())
    n = values.size
    log_splits = math.lgamma(n + 1) - math.lgamma(size + 1) - math.lgamma(n - size + 1)
    tilted = Tilted(
        theta,
        log_count - log_splits,
        below=min(radius, observed - values[-size:].sum()),
        above=min(radius, shortfall),
        lattice=lattice,
        spectrum=spectrum,
        term_counts=(FIRST_TERMS, min(affordable, _MAX_TERMS)),
    )
    return tilted, log_count


def _saddle_point(values: np.ndarray, size: int, total: float) -> tuple[np.ndarray, float, float]:
    """Chances expit(a + θ·value) that take `size` values summing to `total`, on average."""
    scale = values.std()
    design = np.stack([np.ones(values.size), values / scale])
    goal = np.array([size, total / scale])

    def log_bound(point: np.ndarray) -> float:
        return float(np.logaddexp(0, point @ design).sum() - point @ goal)

    point = np.array([math.log(size / (values.size - size)), 0.0])
    bound = log_bound(point)
    for _ in range(100):
        chance = expit(point @ design)
        gradient = design @ chance - goal
        hessian = (design * (chance * (1 - chance))) @ design.T
        move = np.linalg.solve(hessian + 1e-14 * np.diag(hessian.diagonal()), gradient)
        if gradient @ move < 1e-4:
            break
        while (lower := log_bound(point - move)) > bound:
            move /= 2
        point, bound = point - move, lower
    return expit(point @ design), float(point[1] / scale), bound


@jit
def _subset_spectrum(
    values: np.ndarray,
    chance: np.ndarray,
    fewest: np.ndarray,
    most: np.ndarray,
    frequencies: np.ndarray,
) -> np.ndarray:
    """Gill's recursion: the mean of exp(iu·sum), over choices of most[-1] values, for each u.

    After value i, only fewest[i] to most[i] can have been taken. Each step is a weighted mean,
    so nothing overflows.
    """
    spectrum = np.empty(frequencies.size, np.complex128)
    # Slot r + 1 is for r taken; slot 0 stays zero.
    partial = np.empty(most[-1] + 2, np.complex128)
    for k in range(frequencies.size):
        for r in range(partial.size):
            partial[r] = 0
        partial[1] = 1
        for i in range(values.size):
            phase = frequencies[k] * values[i]
            take = complex(chance[i] * math.cos(phase), chance[i] * math.sin(phase))
            skip = 1 - chance[i]
            fewer = partial[fewest[i]]
            partial[fewest[i]] = 0
            for r in range(np.uint64(fewest[i] + 1), np.uint64(most[i] + 2)):
                same = partial[r]
                partial[r] = complex(skip * same.real, skip * same.imag) + take * fewer
                fewer = same
        spectrum[k] = partial[-1]
    return spectrum
