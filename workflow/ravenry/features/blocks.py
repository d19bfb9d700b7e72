"""The compiled loops over a block of features, (scans, features), while it is in the cache.

They share a file because numba's cache notices edits only to a kernel's own file. Arrays are
made outside the loops, since each numpy call inside one adds about a second to a first run.
"""

import math

import numpy as np

from ravenry.imaging.compiled import loop

ROWS_AT_ONCE = 4  # sums over scans take four rows a step, which spares loads and stores
BLOCK_WIDTH = 384
RUN = 32  # features that are held against the bar together; a list has room for one run too many
MIN_SPREAD = 1e-3  # a coefficient of tissue density that varies less than this is constant
ETA = 3.0
ZERO, ONE = np.float32(0), np.float32(1)


@loop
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


@loop(forceinline=True)
def _product(weights: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    """out = weights @ block, which is too thin for BLAS."""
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


@loop
def remove_confounds(
    block: np.ndarray,
    regressors: np.ndarray,
    solver: np.ndarray,
    sites: np.ndarray,
    train: np.ndarray,
    priors: np.ndarray,
    effects: np.ndarray,
    gains: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fit `effects` and the sites' `gains` on the training rows, and adjust all rows into `out`.

    The arguments are those of `confounds.Confounds`.
    """
    width = block.shape[1]
    _product(solver, block, effects)
    pooled = gains[len(priors)]
    for site in range(len(gains)):
        for k in range(width):
            gains[site, k] = 0
    training = ZERO
    for i in range(len(regressors)):
        source, row = block[i], out[i]
        weight, effect = regressors[i, 0], effects[0]
        for k in range(width):
            row[k] = source[k] - weight * effect[k]
        for column in range(1, len(solver)):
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


@loop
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


@loop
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


@loop
def _sum_cells(
    block: np.ndarray, quads: np.ndarray, y: np.ndarray, regression: bool, sums: np.ndarray
) -> None:
    """`sums` is (folds + 1, 4, width): each fold's sums, then the total's.

    The four are Σx and Σx² of each class, or Σx, Σx² and Σxy. A row of `quads` names four scans
    of one fold and class, then that fold and class.
    """
    width, total = block.shape[1], len(sums) - 1
    for fold in range(len(sums)):
        for moment in range(4):
            for k in range(width):
                sums[fold, moment, k] = 0
    for quad in quads:
        if quad[4] < 0:
            break
        a, b, c, d = block[quad[0]], block[quad[1]], block[quad[2]], block[quad[3]]
        plain, squares = sums[quad[4], 2 * quad[5]], sums[quad[4], 2 * quad[5] + 1]
        for k in range(width):
            plain[k] += a[k] + b[k] + c[k] + d[k]
            squares[k] += a[k] * a[k] + b[k] * b[k] + c[k] * c[k] + d[k] * d[k]
        if regression:
            ya, yb, yc, yd, products = (
                y[quad[0]],
                y[quad[1]],
                y[quad[2]],
                y[quad[3]],
                sums[quad[4], 2],
            )
            for k in range(width):
                products[k] += ya * a[k] + yb * b[k] + yc * c[k] + yd * d[k]
    for fold in range(total):
        for moment in range(4):
            whole, part = sums[total, moment], sums[fold, moment]
            for k in range(width):
                whole[k] += part[k]


@loop
def _merits(
    sums: np.ndarray, fold: int, sizes: np.ndarray, regression: bool, merit: np.ndarray
) -> None:
    """1/Q over all folds but `fold`; the index of the total leaves none out."""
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
    block: np.ndarray, quads: np.ndarray, y: np.ndarray, sizes: np.ndarray, regression: bool
) -> np.ndarray:
    """1/Q of each column of a block whose scans are all in one fold."""
    sums = np.empty((2, 4, block.shape[1]), np.float32)
    merit = np.empty(block.shape[1], np.float32)
    _sum_cells(block, quads, y, regression, sums)
    _merits(sums, 1, sizes, regression, merit)
    return merit


@loop
def _drop_worse_half(values: np.ndarray, features: np.ndarray, state: np.ndarray) -> None:
    """Raise the bar until a full list keeps just over half of its entries, in their order."""
    wanted = (len(values) - RUN) // 2
    values = values[: int(state[0])]
    low, high = state[1], ZERO
    for k in range(len(values)):
        high = max(high, values[k])
    for _ in range(40):
        bar, above = (low + high) / np.float32(2), np.int32(0)
        for k in range(len(values)):
            above += np.int32(values[k] > bar)
        if above < wanted:
            high = bar
            continue
        low = bar
        if above <= wanted + wanted // 8:
            break
    better = 0
    for k in range(len(values)):
        better += values[k] > high
    # Where the bar cannot part equal values, the earliest of them stay.
    room, kept = wanted + wanted // 8 - better, 0
    for k in range(len(values)):
        value = values[k]
        between = (value > low) & (value <= high)
        values[kept], features[kept] = value, features[k]
        kept += (value > high) | (between & (room > 0))
        room -= between
    state[0], state[1] = kept, low


@loop
def _keep_best(
    merit: np.ndarray, first: int, values: np.ndarray, features: np.ndarray, state: np.ndarray
) -> None:
    """Append the features above the bar. `state` holds the list's length and the bar."""
    length, bar = int(state[0]), state[1]
    for start in range(0, len(merit), RUN):
        some, above = merit[start : start + RUN], np.int32(0)
        if len(some) == RUN:
            for k in range(RUN):
                above |= np.int32(some[k] > bar)
            if not above:
                continue
        # Each is written and only the good ones stay, since no branch on them can be foreseen.
        end = np.uint64(length)
        for k in range(len(some)):
            values[end], features[end] = some[k], first + start + k
            end += np.uint64(some[k] > bar)
        length = int(np.int64(end))
        if length >= len(values) - RUN:
            state[0] = length
            _drop_worse_half(values, features, state)
            length, bar = int(state[0]), state[1]
    state[0] = length


def _rows(*shape: int) -> np.ndarray:
    """Rows of zeros that start at cache lines; numpy's own would split every other vector."""
    size = math.prod(shape) * BLOCK_WIDTH
    spare = np.zeros(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(*shape, BLOCK_WIDTH)


def screen(
    by_feature: np.ndarray,
    first: int,
    cells: tuple,
    regression: bool,
    confounds: tuple | None,
    best: tuple,
) -> None:
    """Rank (features, scans) for many training sets; see `ranking.best_features`."""
    scans, sets = by_feature.shape[1], best[0].shape[1]

    # The extra row of zeros fills up the last four scans of a cell.
    block = adjusted = _rows(scans + 1)
    if confounds:
        _, solver, _, _, priors = confounds
        confounds = (*confounds, _rows(solver.shape[1]), _rows(priors.shape[1] + 1))
        adjusted = _rows(scans + 1)
    work = np.arange(BLOCK_WIDTH), block, adjusted, _rows(sets, 4), _rows()
    _screen(by_feature, first, cells, regression, confounds, best, work)


@loop
def _screen(
    by_feature: np.ndarray,
    first: int,
    cells: tuple,
    regression: bool,
    confounds: tuple | None,
    best: tuple,
    work: tuple,
) -> None:
    quads, y, sizes = cells
    values, features, states = best
    columns, block, adjusted, sums, merit = work
    for start in range(0, len(by_feature), BLOCK_WIDTH):
        width = min(BLOCK_WIDTH, len(by_feature) - start)
        gather(by_feature[start:], columns[:width], block)
        used = merit[:width]
        for t in range(len(quads)):
            if confounds is not None:
                regressors, solver, sites, train, priors, effects, gains = confounds
                remove_confounds(
                    block, regressors[t], solver[t], sites[t], train[t], priors[t],
                    effects, gains, adjusted,
                )  # fmt: skip
            _sum_cells(adjusted, quads[t], y[t], regression, sums)
            for fold in range(len(sums)):
                if sizes[t, fold, 0] > 0:
                    _merits(sums, fold, sizes[t, fold], regression, used)
                    _keep_best(
                        used, first + start, values[t, fold], features[t, fold], states[t, fold]
                    )
