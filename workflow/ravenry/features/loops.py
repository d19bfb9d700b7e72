"""The compiled loops that remove confounds from features, standardise them and rank them.

They work on a block, a (scans, features) array. Ranking uses blocks narrow enough to stay in the
CPU's cache while every training set is dealt with. A feature's merit is 1/Q; see
`learning.ranking`.

The loops share a file because they call each other, and numba's cache notices edits only to a
function's own file. Arrays are made outside them, since each numpy call inside one adds about a
second of compiling.
"""

import math

import numpy as np

from ravenry.imaging.compiled import jit_no_alloc

ROWS_AT_ONCE = 4  # sums over scans take four rows a step, which spares loads and stores
BLOCK_WIDTH = 384
BATCH = 32  # features that are compared with a shortlist's threshold at once
MIN_SPREAD = 1e-3  # a coefficient of tissue density that varies less than this is constant
ETA = 3.0  # the paper's η in Q
ZERO, ONE = np.float32(0), np.float32(1)


@jit_no_alloc
def gather(by_feature: np.ndarray, features: np.ndarray, block: np.ndarray) -> None:
    """Fill the leading rows and columns of `block` with by_feature[features].T."""
    whole = len(features) // 8 * 8
    for k in range(0, whole, 8):
        # Eight features side by side, so that their cache misses overlap.
        a, b = by_feature[features[k]], by_feature[features[k + 1]]
        c, d = by_feature[features[k + 2]], by_feature[features[k + 3]]
        e, f = by_feature[features[k + 4]], by_feature[features[k + 5]]
        g, h = by_feature[features[k + 6]], by_feature[features[k + 7]]
        for scan in range(len(a)):
            row = block[scan, k:]
            row[0], row[1], row[2], row[3] = a[scan], b[scan], c[scan], d[scan]
            row[4], row[5], row[6], row[7] = e[scan], f[scan], g[scan], h[scan]
    for k in range(whole, len(features)):
        for scan in range(by_feature.shape[1]):
            block[scan, k] = by_feature[features[k], scan]


@jit_no_alloc(forceinline=True)
def _matmul(weights: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    """out = weights @ block. With so few rows of weights, this is faster than BLAS."""
    for total in out:
        for k in range(len(total)):
            total[k] = 0
    last = weights.shape[1] - 1
    for i in range(0, last + 1, ROWS_AT_ONCE):
        a, b, c = block[i], block[min(i + 1, last)], block[min(i + 2, last)]
        d = block[min(i + 3, last)]
        for column in range(len(out)):
            own, total = weights[column], out[column]
            wa, wb = own[i], own[i + 1] if i + 1 <= last else ZERO
            wc, wd = own[i + 2] if i + 2 <= last else ZERO, own[i + 3] if i + 3 <= last else ZERO
            for k in range(len(total)):
                total[k] += wa * a[k] + wb * b[k] + wc * c[k] + wd * d[k]


@jit_no_alloc
def remove_confounds(
    block: np.ndarray,
    regressors: np.ndarray,
    pseudoinverse: np.ndarray,
    sites: np.ndarray,
    train: np.ndarray,
    priors: np.ndarray,
    effects: np.ndarray,
    gains: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fit `effects` and the sites' `gains` on the training rows, and adjust all rows into `out`.

    `learning.confounds.Confounds` explains the arguments and the formula.
    """
    width = block.shape[1]
    _matmul(pseudoinverse, block, effects)
    # Until the gains are known, their rows hold each site's sum of squares, and the last the total.
    pooled = gains[len(priors)]
    for site in range(len(gains)):
        for k in range(width):
            gains[site, k] = 0
    training = ZERO  # counts the training scans
    for i in range(len(regressors)):
        source, row = block[i], out[i]
        weight, effect = regressors[i, 0], effects[0]
        for k in range(width):
            row[k] = source[k] - weight * effect[k]
        for column in range(1, len(pseudoinverse)):
            weight, effect = regressors[i, column], effects[column]
            if weight != 0:
                for k in range(width):
                    row[k] -= weight * effect[k]
        if train[i] and len(priors):
            training += ONE
            squares = gains[sites[i]]
            for k in range(width):
                squares[k] += row[k] * row[k]
    for site in range(len(priors)):
        for k in range(width):
            pooled[k] += gains[site, k]
    for site in range(len(priors)):
        prior, share, gain = priors[site, 0], priors[site, 1] * training, gains[site]
        for k in range(width):
            gain[k] = ONE / np.sqrt(prior + share * gain[k] / (pooled[k] + np.float32(1e-30)))
    for k in range(width):
        pooled[k] = 1
    for i in range(len(regressors)):
        if sites[i] < len(priors):
            row, gain = out[i], gains[sites[i]]
            for k in range(width):
                row[k] *= gain[k]


@jit_no_alloc
def _add_moments(
    block: np.ndarray, rows: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> None:
    share = np.float32(1 / len(rows))
    for i in rows:
        for k in range(len(mean)):
            mean[k] += share * block[i, k]
    for i in rows:
        for k in range(len(mean)):
            variance[k] += share * (block[i, k] - mean[k]) ** 2


@jit_no_alloc
def _rescale(block: np.ndarray, mean: np.ndarray, gain: np.ndarray) -> None:
    for i in range(len(block)):
        for k in range(len(mean)):
            block[i, k] = (block[i, k] - mean[k]) * gain[k]


def standardise(block: np.ndarray, rows: np.ndarray, floor: float) -> tuple[np.ndarray, ...]:
    """Centre each column and divide it by its SD over `rows`, plus `floor` times the mean SD.

    Works in place, and returns each column's mean, gain and new variance.
    """
    mean, variance = np.zeros((2, block.shape[1]), np.float32)
    _add_moments(block, rows, mean, variance)
    spread = np.sqrt(variance)
    spread += np.float32(floor) * spread.mean()
    gain = ONE / np.where(variance > MIN_SPREAD**2, spread, np.inf)
    _rescale(block, mean, gain)
    return mean, gain, variance * gain * gain


@jit_no_alloc
def _sum_by_fold(
    block: np.ndarray, quartets: np.ndarray, y: np.ndarray, regression: bool, sums: np.ndarray
) -> None:
    """Fill `sums`, (folds + 1, 4, features), with each inner fold's sums and then their total.

    The four sums are Σx and Σx² of each class or, in a regression, Σx, Σx², Σxy and an unused one.
    A row of `quartets` has four scans of one fold and class, and then that fold and class. Unused
    rows are -1.
    """
    width, total = block.shape[1], len(sums) - 1
    for fold in range(len(sums)):
        for moment in range(4):
            for k in range(width):
                sums[fold, moment, k] = 0
    for quartet in quartets:
        if quartet[4] < 0:
            break
        a, b, c, d = block[quartet[0]], block[quartet[1]], block[quartet[2]], block[quartet[3]]
        plain, squares = sums[quartet[4], 2 * quartet[5]], sums[quartet[4], 2 * quartet[5] + 1]
        for k in range(width):
            plain[k] += a[k] + b[k] + c[k] + d[k]
            squares[k] += a[k] * a[k] + b[k] * b[k] + c[k] * c[k] + d[k] * d[k]
        if regression:
            ya, yb, yc, yd, products = (
                y[quartet[0]],
                y[quartet[1]],
                y[quartet[2]],
                y[quartet[3]],
                sums[quartet[4], 2],
            )
            for k in range(width):
                products[k] += ya * a[k] + yb * b[k] + yc * c[k] + yd * d[k]
    for fold in range(total):
        for moment in range(4):
            whole, part = sums[total, moment], sums[fold, moment]
            for k in range(width):
                whole[k] += part[k]


@jit_no_alloc
def _merits(
    sums: np.ndarray, fold: int, sizes: np.ndarray, regression: bool, merit: np.ndarray
) -> None:
    """Fill `merit` with 1/Q over all folds but `fold`. The index of the total leaves none out.

    `sizes` has the two classes' sizes or, in a regression, the number of scans and the target's
    mean and SD.
    """
    whole, part = sums[len(sums) - 1], sums[fold]
    less = ONE if fold < len(sums) - 1 else ZERO
    floor, eta = np.float32(MIN_SPREAD), np.float32(ETA)
    if regression:
        share, y_mean, y_gain = ONE / sizes[0], sizes[1], ONE / sizes[2]
        for k in range(len(merit)):
            mean = (whole[0, k] - less * part[0, k]) * share
            variance = (whole[1, k] - less * part[1, k]) * share - mean * mean
            slope = ((whole[2, k] - less * part[2, k]) * share - mean * y_mean) * y_gain
            spread = np.sqrt(max(variance - slope * slope, floor * floor))
            merit[k] = abs(slope) / (eta * spread)
        return
    share_a, share_b = ONE / sizes[0], ONE / sizes[1]
    for k in range(len(merit)):
        a = (whole[0, k] - less * part[0, k]) * share_a
        b = (whole[2, k] - less * part[2, k]) * share_b
        variance_a = max((whole[1, k] - less * part[1, k]) * share_a - a * a, floor * floor)
        variance_b = max((whole[3, k] - less * part[3, k]) * share_b - b * b, floor * floor)
        merit[k] = abs(a - b) / (eta * (np.sqrt(variance_a) + np.sqrt(variance_b)))


def merits(
    block: np.ndarray, quartets: np.ndarray, y: np.ndarray, sizes: np.ndarray, regression: bool
) -> np.ndarray:
    """1/Q of each column of a block whose scans are all in one fold."""
    sums = np.empty((2, 4, block.shape[1]), np.float32)
    merit = np.empty(block.shape[1], np.float32)
    _sum_by_fold(block, quartets, y, regression, sums)
    _merits(sums, 1, sizes, regression, merit)
    return merit


@jit_no_alloc
def _drop_worse_half(values: np.ndarray, features: np.ndarray, state: np.ndarray) -> None:
    """Cut a full shortlist to just over half, in its order, and raise its threshold to match.

    The threshold is found by bisection. The arguments are those of `_keep_best`.
    """
    wanted = (len(values) - BATCH) // 2
    values = values[: int(state[0])]
    low, high = state[1], ZERO
    for k in range(len(values)):
        high = max(high, values[k])
    for _ in range(40):
        threshold, above = (low + high) / np.float32(2), np.int32(0)
        for k in range(len(values)):
            above += np.int32(values[k] > threshold)
        if above < wanted:
            high = threshold
            continue
        low = threshold
        if above <= wanted + wanted // 8:
            break
    better = 0
    for k in range(len(values)):
        better += values[k] > high
    # Of the values that no threshold separates, the earliest stay.
    room, kept = wanted + wanted // 8 - better, 0
    for k in range(len(values)):
        value = values[k]
        between = (value > low) & (value <= high)
        values[kept], features[kept] = value, features[k]
        kept += (value > high) | (between & (room > 0))
        room -= between
    state[0], state[1] = kept, low


@jit_no_alloc
def _keep_best(
    merit: np.ndarray, first: int, values: np.ndarray, features: np.ndarray, state: np.ndarray
) -> None:
    """Add the features whose merit is above the threshold to a shortlist of the best.

    `first` is the index of the first feature in `merit`. The shortlist is its merits (`values`),
    their `features`, and a `state` of its length and threshold.
    """
    length, threshold = int(state[0]), state[1]
    for start in range(0, len(merit), BATCH):
        some, above = merit[start : start + BATCH], np.int32(0)
        if len(some) == BATCH:
            for k in range(BATCH):
                above |= np.int32(some[k] > threshold)
            if not above:
                continue
        # Write every feature, and advance only past the good ones. An `if` would be slower, because
        # the CPU cannot predict it.
        end = np.uint64(length)
        for k in range(len(some)):
            values[end], features[end] = some[k], first + start + k
            end += np.uint64(some[k] > threshold)
        length = int(np.int64(end))
        if length >= len(values) - BATCH:
            state[0] = length
            _drop_worse_half(values, features, state)
            length, threshold = int(state[0]), state[1]
    state[0] = length


def _aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros, (*shape, BLOCK_WIDTH), in rows that start at cache lines, for fast vector loads."""
    size = math.prod(shape) * BLOCK_WIDTH
    spare = np.zeros(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(*shape, BLOCK_WIDTH)


def screen(
    by_feature: np.ndarray,
    first: int,
    layouts: tuple,
    regression: bool,
    confounds: tuple | None,
    best: tuple,
) -> None:
    """Update the shortlists of many training sets with (features, scans) values.

    `first` is the index of the first of these features. Each tuple has arrays with a row for each
    problem: `layouts` from `ranking._fold_layout`, `confounds` from `Confounds.arrays`, and `best`,
    the shortlists of `_keep_best`, with one for each inner fold and one for the whole training set.
    """
    scans, sets = by_feature.shape[1], best[0].shape[1]

    # The extra row of zeros stands in for the missing scans of an incomplete quartet.
    block = adjusted = _aligned_zeros(scans + 1)
    if confounds:
        _, pseudoinverse, _, _, priors = confounds
        confounds = (
            *confounds,
            _aligned_zeros(pseudoinverse.shape[1]),
            _aligned_zeros(priors.shape[1] + 1),
        )
        adjusted = _aligned_zeros(scans + 1)
    work = np.arange(BLOCK_WIDTH), block, adjusted, _aligned_zeros(sets, 4), _aligned_zeros()
    _screen(by_feature, first, layouts, regression, confounds, best, work)


@jit_no_alloc
def _screen(
    by_feature: np.ndarray,
    first: int,
    layouts: tuple,
    regression: bool,
    confounds: tuple | None,
    best: tuple,
    work: tuple,
) -> None:
    quartets, y, sizes = layouts
    values, features, states = best
    columns, block, adjusted, sums, merit = work
    for start in range(0, len(by_feature), BLOCK_WIDTH):
        width = min(BLOCK_WIDTH, len(by_feature) - start)
        gather(by_feature[start:], columns[:width], block)
        used = merit[:width]
        for problem in range(len(quartets)):
            if confounds is not None:
                regressors, pseudoinverse, sites, train, priors, effects, gains = confounds
                remove_confounds(
                    block, regressors[problem], pseudoinverse[problem], sites[problem],
                    train[problem], priors[problem], effects, gains, adjusted,
                )  # fmt: skip
            _sum_by_fold(adjusted, quartets[problem], y[problem], regression, sums)
            for fold in range(len(sums)):
                if sizes[problem, fold, 0] > 0:
                    _merits(sums, fold, sizes[problem, fold], regression, used)
                    _keep_best(
                        used,
                        first + start,
                        values[problem, fold],
                        features[problem, fold],
                        states[problem, fold],
                    )
