"""The pull on each node of a warp from the mismatch of two attribute images.

Intensity is matched by local normalised cross-correlation, with its exact gradient. Every other
attribute is matched by its squared difference, along the mean of both images' gradients, which
reaches further than either. Each row along z is visited only in its span, the part near the brain.
"""

from functools import partial
from operator import call

import numpy as np

from ravenry.imaging.compiled import jit_no_alloc, parallel_for, parallel_map
from ravenry.imaging.filters import convolve, dilate
from ravenry.imaging.sampling import as_float32, interleave
from ravenry.imaging.trilinear import LANES, trilinear

RADIUS = 2  # of the correlation's box, in voxels; the loops are unrolled for this value
BOX = np.float32(1 / (2 * RADIUS + 1) ** 3)  # each voxel's weight in the mean of a box
VARIANCE_FLOOR = np.float32(1e-3)  # weaker local contrast, with white matter at 1, counts as noise
HALF = np.float32(0.5)
HIDING = 4  # a voxel is hidden altogether once one part in this many is lesion
BORDER = 2 * RADIUS  # voxels at the grid's edges that only serve as neighbours


def _box_moments(image: np.ndarray) -> np.ndarray:
    """Each box's mean, and the inverse of its variance: (2, x, y, z)."""
    box = [np.full(2 * RADIUS + 1, 1 / (2 * RADIUS + 1))] * 3
    mean, spread = moments = np.empty((2, *image.shape), np.float32)
    convolve(image, box, out=mean)
    convolve(image**2, box, out=spread)
    spread -= mean**2
    np.reciprocal(np.maximum(spread, 0, out=spread) + VARIANCE_FLOOR, out=spread)
    return moments


def _spans_near(brain: np.ndarray, factor: int) -> np.ndarray:
    """Each row's first index near the brain and one past its last, (x, y, 2); 0 in empty rows."""
    mask = np.zeros_like(brain)
    inside = (slice(BORDER - 1, 1 - BORDER),) * 3
    mask[inside] = dilate(brain, RADIUS + factor - 1, np.ones(3))[inside]
    first, last = mask.argmax(axis=2), mask.shape[2] - mask[:, :, ::-1].argmax(axis=2)
    return np.stack([first, last], axis=-1) * mask.any(axis=2, keepdims=True)


def _widened(spans: np.ndarray, reach: int) -> np.ndarray:
    """The spans that hold a box of this radius around every voxel of the given ones."""
    empty = spans[..., 1] == 0
    first, last = np.where(empty, 1 << 30, spans[..., 0] - reach), spans[..., 1] + reach * ~empty
    shifts = range(-reach, reach + 1)
    for axis in (0, 1):
        first = np.min([np.roll(first, shift, axis) for shift in shifts], axis=0)
        last = np.max([np.roll(last, shift, axis) for shift in shifts], axis=0)
    return np.stack([first * (last > 0), last], axis=-1)


@jit_no_alloc
def _warp(
    start: int,
    stop: int,
    moving: np.ndarray,
    field: np.ndarray,
    factor: int,
    spans: np.ndarray,
    warped: np.ndarray,
) -> None:
    """Sample the four channels of `moving` through the displacements, into `warped`."""
    scale, shrink = np.float32(factor), np.float32(1 / factor)
    offset = (shrink - np.float32(1)) / np.float32(2)
    for i in range(start, stop):
        for j in range(spans.shape[1]):
            x, y = np.float32(i), np.float32(j)
            for k in range(np.uint32(spans[i, j, 0]), np.uint32(spans[i, j, 1])):
                z = np.float32(k)
                if factor == 1:
                    u, v, w = field[i, j, k, 0], field[i, j, k, 1], field[i, j, k, 2]
                else:
                    u, v, w, _ = trilinear(
                        field, x * shrink + offset, y * shrink + offset, z * shrink + offset
                    )
                value = trilinear(moving, x + scale * u, y + scale * v, z + scale * w)
                for lane in range(LANES):
                    warped[lane, i, j, k] = value[lane]


@jit_no_alloc(forceinline=True)
def _sum_of_five(stack: np.ndarray, middle: int, first: int, out: np.ndarray) -> None:
    """Add up rows `middle` - 2 to `middle` + 2 of a 2-D array, from column `first` on."""
    a, b, c = stack[middle - 2, first:], stack[middle - 1, first:], stack[middle, first:]
    d, e = stack[middle + 1, first:], stack[middle + 2, first:]
    for k in range(len(out)):
        out[k] = a[k] + b[k] + c[k] + d[k] + e[k]


@jit_no_alloc(forceinline=True)
def _finish_boxes(planes: np.ndarray, j: int, first: int, last: int, rows: np.ndarray) -> None:
    """From three planes of sums along x to box means along one row, in `rows[:3]`."""
    line = rows[3, : last - first + 2 * RADIUS]
    for term in range(3):
        _sum_of_five(planes[term], j, first - RADIUS, line)
        out = rows[term, : last - first]
        for k in range(len(out)):
            out[k] = BOX * (line[k] + line[k + 1] + line[k + 2] + line[k + 3] + line[k + 4])


@jit_no_alloc
def _correlate(
    start: int,
    stop: int,
    fixed: np.ndarray,
    moments: np.ndarray,
    warped: np.ndarray,
    inner: np.ndarray,
    outer: np.ndarray,
    terms: np.ndarray,
    planes: np.ndarray,
    rows: np.ndarray,
) -> None:
    """For each box, the derivative of its correlation with respect to one of its warped voxels.

    With m that voxel's value and f the fixed image's there, the derivative is `terms[0]` f -
    `terms[1]` m + `terms[2]`. `inner` has the spans of the boxes' centres, and `outer` those of all
    their voxels. `planes` and `rows` are scratch space.
    """
    for i in range(max(start, RADIUS), min(stop, len(fixed) - RADIUS)):
        for j in range(outer.shape[1]):
            first, last = outer[i, j]
            total, squares = planes[0, j, first:last], planes[1, j, first:last]
            products = planes[2, j, first:last]
            for k in range(len(total)):
                total[k] = squares[k] = products[k] = 0
            for near in range(i - RADIUS, i + RADIUS + 1):
                m, f = warped[near, j, first:last], fixed[near, j, first:last]
                for k in range(len(total)):
                    total[k] += m[k]
                    squares[k] += m[k] * m[k]
                    products[k] += m[k] * f[k]
        for j in range(inner.shape[1]):
            first, last = inner[i, j]
            if first == last:
                continue
            _finish_boxes(planes, j, first, last, rows)
            mean, square, product = rows[0], rows[1], rows[2]
            fixed_mean, precision = moments[0, i, j, first:last], moments[1, i, j, first:last]
            a, b = terms[0, i, j, first:last], terms[1, i, j, first:last]
            c = terms[2, i, j, first:last]
            for k in range(len(a)):
                # With the floor on the covariance too, equal images feel no force.
                product[k] += VARIANCE_FLOOR - mean[k] * fixed_mean[k]
                square[k] = product[k] / (max(square[k] - mean[k] * mean[k], 0) + VARIANCE_FLOOR)
            for k in range(len(a)):
                a[k] = abs(square[k]) * precision[k]
                b[k] = a[k] * square[k]
            for k in range(len(a)):
                c[k] = b[k] * mean[k] - a[k] * fixed_mean[k]


@jit_no_alloc(forceinline=True)
def _pull_along_gradient(
    image: np.ndarray, i: int, j: int, first: int, residual: np.ndarray, pull: np.ndarray
) -> None:
    for axis in range(3):
        p, q, r = int(axis == 0), int(axis == 1), int(axis == 2)
        ahead, behind = image[i + p, j + q, first + r :], image[i - p, j - q, first - r :]
        total = pull[axis]
        for k in range(len(residual)):
            total[k] += residual[k] * (ahead[k] - behind[k])


@jit_no_alloc
def _add_forces(
    start: int,
    stop: int,
    fixed: np.ndarray,
    warped: np.ndarray,
    seen: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    confidence: np.ndarray,
    windowed: bool,
    factor: int,
    inner: np.ndarray,
    outer: np.ndarray,
    force: np.ndarray,
    planes: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Add each voxel's pull to its node, for the nodes' planes from `start` to `stop`."""
    pull = rows[4:]
    for i in range(max(start * factor, RADIUS), min(stop * factor, len(inner) - RADIUS)):
        for j in range(outer.shape[1]):
            first, last = outer[i, j]
            for term in range(3):
                out = planes[term, j, first:last]
                a, b = terms[term, i - 2, j, first:], terms[term, i - 1, j, first:]
                c, d = terms[term, i, j, first:], terms[term, i + 1, j, first:]
                e = terms[term, i + 2, j, first:]
                for k in range(len(out)):
                    out[k] = a[k] + b[k] + c[k] + d[k] + e[k]
        for j in range(inner.shape[1]):
            first, last = inner[i, j]
            if first == last:
                continue
            _finish_boxes(planes, j, first, last, rows)
            residual, row_confidence = rows[3, : last - first], confidence[i, j, first:]
            for axis in range(3):
                for k in range(len(residual)):
                    pull[axis, k] = 0
            for channel in range(len(weights)):
                weight = weights[channel]
                if weight == 0:
                    continue
                f, m = fixed[channel, i, j, first:], warped[channel, i, j, first:]
                if channel == 0:
                    m = seen[i, j, first:]
                    for k in range(len(residual)):
                        residual[k] = weight * (rows[0, k] * f[k] - rows[1, k] * m[k] + rows[2, k])
                else:
                    for k in range(len(residual)):
                        residual[k] = weight * HALF * (f[k] - m[k])
                if channel > 0 or windowed:
                    for k in range(len(residual)):
                        residual[k] *= row_confidence[k]
                _pull_along_gradient(warped[channel], i, j, first, residual, pull)
                if channel > 0:
                    _pull_along_gradient(fixed[channel], i, j, first, residual, pull)
            nodes, shift = force[i // factor, j // factor], factor // 2
            for k in range(len(residual)):
                node = np.uint32((first + k) >> shift)
                for axis in range(3):
                    nodes[node, axis] += pull[axis, k]


class Forces:
    """The forces at one level, with everything about the template worked out once.

    `fixed` is (channels, x, y, z), intensity first, and `weights` has one a channel. `moving` holds
    the same channels in interleaved groups of four. `confidence` (x, y, z), from 0 to 1, scales the
    weights of all but intensity. A node stands for `factor`³ voxels, 1 or 8.

    With `windowed`, the warped intensity is multiplied by `confidence` before it is compared. That
    hides the head around a brain without giving the scan an edge that could pull.

    `ignored` (x, y, z) is each moving voxel's share in a lesion. There the scan is taken to match
    the template wherever it goes, so that only the tissue around a lesion moves it.
    """

    def __init__(
        self,
        fixed: np.ndarray,
        moving: list[np.ndarray],
        weights: np.ndarray,
        confidence: np.ndarray,
        brain: np.ndarray,
        factor: int,
        windowed: bool = False,
        ignored: np.ndarray | None = None,
    ) -> None:
        self.ignored = None if ignored is None else interleave([ignored])
        self.fixed, self.moving, self.confidence = as_float32(fixed), moving, as_float32(confidence)
        self.weights, self.factor, self.windowed = as_float32(weights), factor, windowed
        self.inner, self.moments = parallel_map(
            call, (partial(_spans_near, brain, factor), partial(_box_moments, fixed[0]))
        )
        self.outer = _widened(self.inner, RADIUS)
        self.warped = np.zeros((LANES * len(moving), *brain.shape), np.float32)
        self.terms = np.zeros((3, *brain.shape), np.float32)

    def __call__(self, field: np.ndarray, force: np.ndarray) -> None:
        """Fill `force` for the displacements `field`; both are (x, y, z, 4), in units of nodes."""
        planes, spans = len(self.inner), (self.inner, self.outer)
        for group, moving in enumerate(self.moving):
            warped = self.warped[group * LANES : (group + 1) * LANES]
            parallel_for(_warp, planes, moving, field, self.factor, self.outer, warped)
        hidden = None if self.ignored is None else self._hide_lesions(self.ignored, field)
        seen = self.warped[0] * self.confidence if self.windowed else self.warped[0]

        def correlate(start: int, stop: int) -> None:
            images = (self.fixed[0], self.moments, seen)
            _correlate(start, stop, *images, *spans, self.terms, *self._scratch())

        def gather(start: int, stop: int) -> None:
            force[start:stop] = 0
            images = (
                self.fixed,
                self.warped,
                seen,
                self.terms,
                self.weights,
                self.confidence,
                self.windowed,
            )
            _add_forces(start, stop, *images, self.factor, *spans, force, *self._scratch())

        parallel_for(correlate, planes)
        parallel_for(gather, len(force))
        if hidden is not None:
            # What hides a lesion does not move with the warp, so a pull on it would never end.
            force[tuple(hidden // self.factor)] = 0

    def _hide_lesions(self, ignored: np.ndarray, field: np.ndarray) -> np.ndarray:
        """Put the template in their place, and return the indices (3, n) of their voxels."""
        shares = np.zeros((LANES, *self.confidence.shape), np.float32)
        parallel_for(_warp, len(self.inner), ignored, field, self.factor, self.outer, shares)
        voxels = np.flatnonzero(shares[0])
        hidden = np.minimum(HIDING * shares[0].take(voxels), 1)
        for warped, fixed in zip(self.warped, self.fixed, strict=False):
            warped.reshape(-1)[voxels] += hidden * (fixed.take(voxels) - warped.take(voxels))
        return np.array(np.unravel_index(voxels[hidden == 1], shares[0].shape))

    def _scratch(self) -> tuple[np.ndarray, np.ndarray]:
        _, rows, length = self.confidence.shape
        return np.empty((3, rows, length), np.float32), np.empty((7, length), np.float32)
