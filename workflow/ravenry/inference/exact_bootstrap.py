"""The distribution of a difference in means when both groups are drawn with replacement."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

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

_COUNTABLE_SUMS = 100_000
_OUTLIER_RATIO = 1e4
_MAX_BRANCHES = 128
_MAX_OUTLIER_COPIES = 30
_MAX_OUTLIER_DRAWS = 100
_NEGLIGIBLE_SHARE = 1e-14
_MAX_TERMS = 1 << 20
_LATTICE_OPERATIONS = 3e7
_MAX_OPERATIONS = 1e9


@dataclass(frozen=True)
class _Draws:
    """The distribution of the statistic, to be compared with its `observed` value.

    Group g draws `counts[g]` times from `values`, which are distinct and ascending and occur
    `copies` times in the pool. The statistic is the sum of each group's draws times `weights[g]`.
    The weights are integers of opposite signs, so values on a lattice (multiples of one step) give
    a statistic on a lattice.

    Conditioning on an outlier splits this into cases. A case may split into `branches` more, and
    gets the share `effort` of the time allowed. `slack` is the rounding error that the splits have
    added.
    """

    values: np.ndarray
    copies: np.ndarray
    counts: tuple[int, int]
    weights: tuple[int, int]
    observed: float
    branches: int = _MAX_BRANCHES
    effort: float = 1.0
    slack: float = 0.0

    @cached_property
    def scales(self) -> np.ndarray:
        return np.multiply(self.counts, self.weights)

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest possible statistic."""
        ends = np.outer(self.scales, self.values[[0, -1]])
        return float(ends.min(1).sum()), float(ends.max(1).sum())

    @cached_property
    def tolerance(self) -> float:
        return ROUNDING * np.abs(self.scales).sum() * np.abs(self.values).max() + self.slack

    @cached_property
    def undecided(self) -> bool:
        """Whether draws can fall on either side of the observed statistic."""
        least, most = self.extent
        return most > least and least - self.tolerance <= self.observed <= most + self.tolerance


def bootstrap_tails(x: np.ndarray, y: np.ndarray) -> Tails:
    common = math.gcd(x.size, y.size)
    weights = y.size // common, -x.size // common
    observed = weights[0] * math.fsum(x.tolist()) + weights[1] * math.fsum(y.tolist())
    values, copies = np.unique(np.concatenate([x, y]), return_counts=True)
    return _tails(_Draws(values, copies, (x.size, y.size), weights, observed))


def _tails(draws: _Draws) -> Tails:
    """Work on the tail that lies beyond the mean, since only that one can be tiny."""
    observed = draws.observed
    if not draws.undecided:
        return Tails.certain(draws.extent[1] - observed, draws.tolerance)
    if observed < draws.scales.sum() * np.average(draws.values, weights=draws.copies):
        opposite = -draws.weights[0], -draws.weights[1]
        return _upper_tails(replace(draws, weights=opposite, observed=-observed)).mirrored()
    return _upper_tails(draws)


def _upper_tails(draws: _Draws) -> Tails:
    """By conditioning on an outlier, by counting or by the series, whichever applies first."""
    values, count = draws.values, max(draws.counts)
    extreme = outlier(values, _OUTLIER_RATIO)
    rare = draws.copies[values == extreme].sum() <= _MAX_OUTLIER_COPIES
    if extreme is not None and rare and (tails := _given_outlier(draws, extreme)):
        return tails
    if count < 40 and math.comb(values.size + count - 1, count) <= _COUNTABLE_SUMS:
        return _enumerated(draws)

    step = lattice_step(values)
    unit = step or float(values.std())
    middle = values[values.size // 2]
    centred = (values - middle) / unit
    exact = observed = (draws.observed - middle * draws.scales.sum()) / unit
    if step:
        centred, observed = np.rint(centred), math.ceil(exact - draws.tolerance / step)
    tails = series_tails(_tilt(replace(draws, values=centred, observed=observed), bool(step)))
    return tails.untied() if step and observed - exact > draws.tolerance / step else tails


def _given_outlier(draws: _Draws, extreme: float) -> Tails | None:
    """Split by how often each group draws an outlier, if that leaves few enough open cases."""
    from scipy.stats import binom

    ordinary = draws.values != extreme
    chance = draws.copies[~ordinary].sum() / draws.copies.sum()
    times = np.arange(_MAX_OUTLIER_DRAWS)
    shares = np.outer(*(binom.pmf(times, count, chance) for count in draws.counts))
    parts = []
    for first, second in np.argwhere(shares > _NEGLIGIBLE_SHARE).tolist():
        drawn = extreme * (first * draws.weights[0] + second * draws.weights[1])
        given = _Draws(
            draws.values[ordinary],
            draws.copies[ordinary],
            (draws.counts[0] - first, draws.counts[1] - second),
            draws.weights,
            draws.observed - drawn,
            slack=draws.slack + ROUNDING * abs(drawn),
        )
        parts.append((shares[first, second], given))
    open_shares = [share for share, given in parts if given.undecided]
    # Each split costs time, even one that leaves a single case open.
    branches = draws.branches // max(len(open_shares), 4)
    if not branches:
        return None
    effort = draws.effort / (sum(open_shares) or 1)
    return Tails.mixture(
        (share, _tails(replace(given, branches=branches, effort=effort * share)))
        for share, given in parts
    )


def _enumerated(draws: _Draws) -> Tails:
    (first, first_share), (second, second_share) = (
        _sums(weight * draws.values, draws.copies, count, draws.tolerance / 64)
        for weight, count in zip(draws.weights, draws.counts, strict=True)
    )
    from_here = np.append(np.cumsum(second_share[::-1])[::-1], 0.0)
    needed = draws.observed - first
    over = from_here[np.searchsorted(second, needed + draws.tolerance, "right")]
    at_least = from_here[np.searchsorted(second, needed - draws.tolerance, "left")]
    return Tails.from_upper(first_share @ (at_least - over), first_share @ over)


def _sums(
    values: np.ndarray, copies: np.ndarray, count: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct sums of `count` draws, ascending, and their probabilities."""
    sums, shares = np.zeros(1), np.ones(1)
    for _ in range(count):
        longer = np.add.outer(values, sums).ravel()
        order = np.argsort(longer, kind="stable")
        starts = np.flatnonzero(np.diff(longer[order], prepend=-np.inf) > tolerance)
        shares = np.add.reduceat(np.outer(copies / copies.sum(), shares).ravel()[order], starts)
        sums = longer[order[starts]]
    return sums, shares


def _tilt(draws: _Draws, lattice: bool) -> Tilted:
    """Reweight the draws so that the observed statistic is their mean; see `exact_series`.

    Each group draws a value with a chance that grows as exp(θ·weight·value), and θ is found by
    Newton's method.
    """
    steps = np.outer(draws.weights, draws.values)
    counts, log_prior = np.array(draws.counts), np.log(draws.copies / draws.copies.sum())

    def log_bound(theta: float) -> float:
        exponents = log_prior + theta * steps
        return float(counts @ np.logaddexp.reduce(exponents, axis=1) - theta * draws.observed)

    theta, bound = 0.0, 0.0
    for attempt in range(101):
        chance = softmax(log_prior + theta * steps, axis=1)
        means = (chance * steps).sum(1)
        offsets = steps - means[:, None]
        miss, variance = counts @ means - draws.observed, counts @ (chance * offsets**2).sum(1)
        if miss**2 <= 1e-4 * variance or attempt == 100:
            break
        move = miss / variance
        while (lower := log_bound(theta - move)) > bound + 1e-9:
            move /= 2
        theta, bound = theta - move, lower

    def spectrum(omega: float, count: int) -> np.ndarray:
        first, second = (characteristic(omega * steps[g], chance[g], count) for g in (0, 1))
        log_size = counts @ np.log(np.abs([first, second]) + 1e-300)
        k = np.flatnonzero(log_size > -40)
        angle = counts @ np.angle([first[k], second[k]]) - omega * k * draws.observed
        psi = np.zeros(count, np.complex128)
        psi[k] = np.exp(log_size[k] + 1j * angle)
        return psi

    radius = bernstein_radius(variance, np.abs(offsets).max()) + abs(miss)
    least, most = draws.extent
    # On a lattice, unequal groups have large terms far beyond the first ones.
    first_try = max(_LATTICE_OPERATIONS / steps.size, FIRST_TERMS) if lattice else FIRST_TERMS
    last_try = max(draws.effort * min(_MAX_OPERATIONS / steps.size, _MAX_TERMS), 2 * FIRST_TERMS)
    return Tilted(
        theta,
        bound,
        below=min(radius, draws.observed - least),
        above=min(radius, most - draws.observed),
        lattice=lattice,
        spectrum=spectrum,
        term_counts=(int(min(first_try, _MAX_TERMS)), int(last_try)),
    )
