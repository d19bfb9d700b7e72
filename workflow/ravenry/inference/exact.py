"""Exact two-sample permutation and bootstrap tests of a difference in means.

Both cover every resample without listing them, by the Fourier series of Gill, "Efficient
calculation of p-values in linear-statistic permutation significance tests" (2007).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ravenry.inference.exact_bootstrap import bootstrap_tails
from ravenry.inference.exact_permutation import permutation_tails
from ravenry.inference.exact_series import Tails

__all__ = ["ExactTestResult", "bootstrap_test", "permutation_test"]

type Alternative = Literal["two-sided", "less", "greater"]
MAX_OBSERVATIONS = 100_000


@dataclass(frozen=True)
class ExactTestResult:
    """`statistic` is mean(x) - mean(y). `method` says how `pvalue` was found.

    "enumeration" counted the resamples, and "series" summed the Fourier series until it
    converged. With "smoothed" it had not, and resamples too close to the observed one for the
    series to tell apart were counted as ties.
    """

    statistic: float
    pvalue: float
    method: str


def permutation_test(
    x: ArrayLike, y: ArrayLike, *, alternative: Alternative = "two-sided", mid_p: bool = False
) -> ExactTestResult:
    """Fisher's permutation test, over all ways to split the pooled values into the two groups.

    Parameters
    ----------
    x, y : array_like, shapes (m,) and (k,)
        Finite observations.
    alternative : {"two-sided", "less", "greater"}
        "greater" asks whether the mean of `x` is the greater, and gives P(t* >= t). As in
        `scipy.stats.permutation_test`, "two-sided" doubles the smaller one-sided p-value.
    mid_p : bool
        Count resamples that tie with the observed statistic as a half, as Gill does.

    Returns
    -------
    ExactTestResult
        `statistic` is mean(x) - mean(y), in the units of the observations.

    Examples
    --------
    >>> permutation_test([4, 5, 6], [1, 2, 3], alternative="greater").pvalue
    0.05
    """
    return _test(permutation_tails, x, y, alternative, mid_p)


def bootstrap_test(
    x: ArrayLike, y: ArrayLike, *, alternative: Alternative = "two-sided", mid_p: bool = False
) -> ExactTestResult:
    """The bootstrap test, over all ways to draw both groups from the pool with replacement.

    Parameters
    ----------
    x, y : array_like, shapes (m,) and (k,)
        Finite observations.
    alternative : {"two-sided", "less", "greater"}
        As in `permutation_test`.
    mid_p : bool
        Count resamples that tie with the observed statistic as a half.

    Returns
    -------
    ExactTestResult
        `statistic` is mean(x) - mean(y), in the units of the observations.

    Examples
    --------
    >>> bootstrap_test([1], [0], alternative="greater").pvalue
    0.25
    """
    return _test(bootstrap_tails, x, y, alternative, mid_p)


def _test(
    find_tails: Callable[[np.ndarray, np.ndarray], Tails],
    x: ArrayLike,
    y: ArrayLike,
    alternative: str,
    mid_p: bool,
) -> ExactTestResult:
    if alternative not in ("two-sided", "less", "greater"):
        raise ValueError(
            f"alternative must be 'two-sided', 'less' or 'greater', not {alternative!r}"
        )
    first, second = _sample(x, "x"), _sample(y, "y")
    if first.size + second.size > MAX_OBSERVATIONS:
        raise ValueError(f"an exact test takes at most {MAX_OBSERVATIONS:,} observations")
    # A power of two rescales without rounding, so that no square overflows in any unit.
    _, exponent = math.frexp(max(np.abs(first).max(), np.abs(second).max()))
    tails = find_tails(np.ldexp(first, -exponent), np.ldexp(second, -exponent))
    ties = tails.equal / 2 if mid_p else tails.equal
    less, greater = tails.less + ties, tails.greater + ties
    pvalue = {"less": less, "greater": greater, "two-sided": 2 * min(less, greater)}[alternative]
    statistic = float(first.mean() - second.mean())
    return ExactTestResult(statistic, float(min(max(pvalue, 0.0), 1.0)), tails.method)


def _sample(values: ArrayLike, name: str) -> np.ndarray:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values: leave them out first")
    array = np.asarray(values)
    if array.dtype in (np.float16, np.float32):
        # Widening a float32 directly would keep its rounding error. By way of its decimal text,
        # 0.1 + 0.2 still ties with 0.3.
        array = array.astype(str)
    array = array.astype(np.float64)
    if array.ndim != 1 or array.size == 0:
        raise ValueError(
            f"{name} must be one-dimensional and not empty, not of shape {array.shape}"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has missing or infinite values")
    return array
