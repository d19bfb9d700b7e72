"""Gill's Fourier series for a tail probability, tilted so that tiny tails keep their digits.

U is a resample's statistic less the observed one. Reweighting resamples by exp(θU) centres U on
zero. The tail is then a known factor times the reweighted mean of exp(-θU)·1[U > 0], a function
that takes the place of Gill's step. With θ = 0 and equal ranges the series is his.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ravenry.imaging.compiled import jit

ROUNDING = 4 * float(np.finfo(np.float64).eps)
FIRST_TERMS = 4096
_METHODS = ("enumeration", "series", "smoothed")
_FINEST_LATTICE = 1_000_000
_NEGLIGIBLE_LOG = 37.0  # a probability of exp(-37) is lost in the rounding of a float
# The series has converged when its last terms are below this share of its first. A tie that holds
# a larger share of the resamples would keep them above it.
_SETTLED = 5e-5


@dataclass(frozen=True)
class Tails:
    """The shares of resamples whose statistic is below, at and above the observed one."""

    less: float
    equal: float
    greater: float
    method: str = "enumeration"

    @classmethod
    def from_upper(cls, equal: float, greater: float, method: str = "enumeration") -> Tails:
        return cls(1 - equal - greater, equal, greater, method)

    @classmethod
    def certain(cls, excess: float, tolerance: float) -> Tails:
        """Every resample exceeds the observed statistic by `excess`."""
        less, greater = float(excess < -tolerance), float(excess > tolerance)
        return cls(less, 1 - less - greater, greater)

    @classmethod
    def mixture(cls, parts: Iterable[tuple[float, Tails]]) -> Tails:
        """The tails over several cases, from each one's (probability, tails)."""
        weights, tails = zip(*parts, strict=True)
        less, equal, greater = np.dot(weights, [(t.less, t.equal, t.greater) for t in tails])
        return cls(less, equal, greater, max((t.method for t in tails), key=_METHODS.index))

    def mirrored(self) -> Tails:
        return Tails(self.greater, self.equal, self.less, self.method)

    def untied(self) -> Tails:
        """The tails for a threshold just below this one."""
        return Tails(self.less, 0.0, self.greater + self.equal, self.method)


@dataclass(frozen=True)
class Tilted:
    """The distribution of U after reweighting by exp(θU).

    The true tail is exp(`log_factor`) times the reweighted one. U lies between -`below` and
    `above`, and is an integer if `lattice`. `spectrum(ω, count)` is the mean of exp(ikωU) for k
    from 0 to count - 1, and `term_counts` are the counts to try.
    """

    theta: float
    log_factor: float
    below: float
    above: float
    lattice: bool
    spectrum: Callable[[float, int], np.ndarray]
    term_counts: tuple[int, int]


def series_tails(tilted: Tilted) -> Tails:
    """Sum the series, with more terms if the first try does not settle."""
    if tilted.lattice:
        above = float(math.ceil(tilted.above))
        period = above + math.ceil(tilted.below) + 1
        period += 1 - period % 2
    else:
        margin = 0.05 * (tilted.above + tilted.below)
        above, period = tilted.above + margin, tilted.above + tilted.below + 2 * margin
    omega = 2 * math.pi / period
    all_terms = int(period + 1) // 2 if tilted.lattice else math.inf
    for count in tilted.term_counts:
        psi = tilted.spectrum(omega, int(min(count, all_terms)))
        remainder = np.linalg.norm(psi[psi.size // 2 :]) / math.sqrt(psi.size / 2)
        if settled := psi.size == all_terms or remainder < _SETTLED * psi[0].real:
            break
    k = np.flatnonzero(psi)
    terms = np.where(k == 0, 1, 2) * psi[k]
    rate = max(tilted.theta, 1e-12 * omega) + 1j * omega * k
    step = -np.expm1(-rate * above) / period
    step *= np.exp(-rate) / -np.expm1(-rate) if tilted.lattice else 1 / rate
    equal = terms.real.sum() / period if tilted.lattice else 0.0
    greater = (terms * step).real.sum()
    if not settled:
        equal, greater = _smoothed(terms, step, k / psi.size, psi.size, period, tilted.lattice)
    factor = math.exp(tilted.log_factor)
    method = "series" if settled else "smoothed"
    return Tails.from_upper(factor * max(equal, 0.0), factor * max(greater, 0.0), method)


def _smoothed(
    terms: np.ndarray,
    step: np.ndarray,
    frequency: np.ndarray,
    count: int,
    period: float,
    lattice: bool,
) -> tuple[float, float]:
    """P(U = 0) and P(U > 0) from a series that has not converged, under a Gaussian window.

    Ties are estimated from how much the density at 0 falls when the window is halved.
    """
    widths = 5.0
    window = np.exp(-0.5 * (widths * frequency) ** 2)
    window_sum = math.sqrt(2 * math.pi) * count / widths
    peak = max((terms.real * (window - window**4)).sum() / (window_sum / 2), 0.0)
    at_zero = (terms.real * window).sum() / period if lattice else 0.0
    return at_zero + peak, (terms * step * window).real.sum() - peak / 2


def bernstein_radius(variance: float, largest_step: float) -> float:
    """How far a sum of independent terms can stray from its mean, by Bernstein's inequality."""
    linear = _NEGLIGIBLE_LOG * largest_step / 3
    return linear + math.sqrt(linear**2 + 2 * _NEGLIGIBLE_LOG * variance)


def lattice_step(values: np.ndarray) -> float | None:
    """The step of which all differences are multiples, as with counts or rounded measurements."""
    span = float(np.ptp(values))
    position = (values - values.min()) / span
    tolerance = ROUNDING * float(np.abs(values).max()) / span
    steps = 1
    while steps <= _FINEST_LATTICE:
        miss = np.abs(position - np.rint(position * steps) / steps)
        if miss.max() <= tolerance:
            return span / steps
        nearest = Fraction(position[miss.argmax()]).limit_denominator(_FINEST_LATTICE)
        if steps % nearest.denominator == 0:
            break
        steps = math.lcm(steps, nearest.denominator)
    return None


def outlier(values: np.ndarray, ratio: float) -> float | None:
    """The value farthest from the median, if it is `ratio` times as far as ordinary ones."""
    distance = np.abs(values - np.sort(values)[values.size // 2])
    distinct = np.unique(distance)
    ordinary = distinct[distinct.size // 2]
    return float(values[distance.argmax()]) if distinct[-1] > ratio * ordinary else None


@jit
def characteristic(phases: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The sum of weights·exp(ik·phases), for k from 0 to count - 1."""
    cosine, sine = np.empty(phases.size), np.empty(phases.size)
    real, imaginary = np.empty(phases.size), np.empty(phases.size)
    for i in range(phases.size):
        cosine[i], sine[i] = math.cos(phases[i]), math.sin(phases[i])
        real[i], imaginary[i] = weights[i], 0.0
    sums = np.empty(count, np.complex128)
    for k in range(count):
        real_sum = imaginary_sum = 0.0
        for i in range(phases.size):
            a, b = real[i], imaginary[i]
            real_sum += a
            imaginary_sum += b
            real[i] = a * cosine[i] - b * sine[i]
            imaginary[i] = a * sine[i] + b * cosine[i]
        sums[k] = complex(real_sum, imaginary_sum)
    return sums
