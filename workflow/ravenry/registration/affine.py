"""Affine alignment of a head or a brain to the template, from any position.

Both images are reduced to their local contrast, which ignores the bias field and intensity scale,
and compared only inside the template's brain, which ignores the rest of the head.
"""

from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter

import numpy as np
from scipy import fft

from ravenry.imaging.filters import coarsen, dilate, smooth, smooth_voxels
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import centres, interleave, resample, sample
from ravenry.imaging.template import Template
from ravenry.imaging.volume import Grid, Volume, apply_affine, bounding_grid

SEARCH_MM = 8.0
# Sizes of the brain that the search starts from. The stock template is larger than most people.
SCALES = (0.79, 0.87, 0.96)
# Tilts in degrees about x, y and z: the usual ones, and those to try when they find nothing.
USUAL_TILTS = ((-20, 0, 0), (0, 0, 0), (20, 0, 0))
TILTS = tuple(product((-48, -32, -16, 0, 16, 32, 48), (-32, -16, 0, 16, 32), (-32, -16, 0, 16, 32)))
# Orientations that only a wrong header gives. With a symmetric template they stand for mirrored
# ones too.
WRONG_ORIENTATIONS = ((180, 0, 0), (0, 180, 0), (0, 0, 180), (90, 0, 0), (-90, 0, 0))
SAMPLES = 2000  # a brain of n times this many voxels is compared at √n times this many
CONTRAST_MM = 8.0
CONTRAST_FLOOR = 0.03  # of the bright tissue's intensity
# Wrong alignments reach about 0.3, and right ones 0.4 to 0.7.
CERTAIN_FIT = 0.5


@dataclass(frozen=True, eq=False)
class Alignment:
    """`affine` takes template points to scan points; `fit` is a correlation.

    `inner_fit` leaves out the brain's outline, which a scan of any contrast has.
    """

    affine: np.ndarray
    fit: float
    inner_fit: float = 0.0
    wrongly_oriented: bool = False


def rotation(degrees: tuple[float, ...]) -> np.ndarray:
    """The (4, 4) rotation about x, then y, then z.

    scipy has this too, but importing it would slow the start of every job.
    """
    matrix = np.eye(4)
    for axis, angle in enumerate(np.radians(degrees)):
        turn, plane = np.eye(4), [(axis + 1) % 3, (axis + 2) % 3]
        turn[np.ix_(plane, plane)] = [
            [np.cos(angle), -np.sin(angle)],
            [np.sin(angle), np.cos(angle)],
        ]
        matrix = turn @ matrix
    return matrix


def align(scan: Volume, template: Template) -> Alignment:
    """Find the template's brain in a scan whose bright tissue is about 1."""
    rough, close = _Matcher(scan, template, SEARCH_MM), _Matcher(scan, template, 4.0)

    def best_of(turns: list[np.ndarray], candidates: int) -> Alignment:
        poses = [turn @ np.diag([scale] * 3 + [1.0]) for turn in turns for scale in SCALES]
        placed = close.search(poses)[:candidates]
        # Coarse images converge from further away, but blur the skull into the scalp. So try each
        # pose both with and without a coarse refinement.
        starts = placed + [rough.refine(pose, iterations=10).affine for pose in placed]
        tried = [close.refine(pose, iterations=8) for pose in starts]
        return close.refine(max(tried, key=attrgetter("fit")).affine, iterations=30)

    usual = [rotation(tilt) for tilt in USUAL_TILTS]
    best = best_of(usual, 3)
    if best.fit < CERTAIN_FIT:
        best = max(best, best_of([rotation(tilt) for tilt in TILTS], 12), key=attrgetter("fit"))
    if best.fit < CERTAIN_FIT:
        turned = best_of(
            [tilt @ rotation(turn) for turn in WRONG_ORIENTATIONS for tilt in usual], 8
        )
        if turned.fit > best.fit + 0.1:
            return replace(best, wrongly_oriented=True)
    return replace(best, affine=_Matcher(scan, template, 2.0).refine(best.affine, 15).affine)


def _local_contrast(image: Volume) -> Volume:
    """The image less its local mean, over its local standard deviation."""
    sharp = smooth_voxels(image.data, 0.5)
    detail = sharp - smooth(image, CONTRAST_MM).data
    spread = np.sqrt(smooth(image.with_data(detail**2), CONTRAST_MM).data + CONTRAST_FLOOR**2)
    return image.with_data(detail / spread)


class _Matcher:
    """Fits an affine between the local contrast of a scan and the template, at one voxel size."""

    def __init__(self, scan: Volume, template: Template, spacing: float) -> None:
        blurred = coarsen(scan, spacing)
        grid = bounding_grid(scan.grid.corners(), spacing)
        self.scan = _local_contrast(resample(blurred, grid, extend=True))
        self.seen = resample(blurred.with_data(np.ones_like(blurred.data)), grid)
        self.scan.data[...] *= self.seen.data
        small = template.grid.at(spacing)
        small = small.window(tuple(slice(-2, size + 2) for size in small.shape))
        self.template = _local_contrast(rebin(template.t1, small))
        self.brain = dilate(rebin(template.mask, small).data > 0.5, 2.0, small.spacing)
        # A regular subset of the voxels is plenty for twelve parameters.
        stride = int(np.sqrt(self.brain.sum() / SAMPLES)) | 1
        chosen = self.brain & (np.indices(small.shape).sum(axis=0) % stride == 0)
        self.points = centres(small, chosen)
        self.inner = sample(template.depth, self.points) > CONTRAST_MM
        self.values = self.template.data[chosen]
        slopes = np.stack([slope[chosen] for slope in np.gradient(self.template.data, spacing)])
        self.homogeneous = np.vstack([self.points, np.ones_like(self.values)])
        self.descent = (slopes[:, None] * self.homogeneous).reshape(12, -1).astype(float)
        self.both = self.scan.with_data(interleave([self.scan.data, self.seen.data]))

    def search(self, poses: list[np.ndarray]) -> list[np.ndarray]:
        """Each pose at its best shift, found by Fourier transform; the best poses first."""
        scan = coarsen(self.scan, SEARCH_MM)
        pattern = coarsen(self.template.with_data(self.template.data * self.brain), SEARCH_MM)
        reach = round(110 / SEARCH_MM)
        around = Grid((2 * reach,) * 3, np.diag([SEARCH_MM] * 3 + [1.0]))
        around = around.window((slice(-reach, reach),) * 3)
        size = [fft.next_fast_len(max(n + reach, 2 * reach), real=True) for n in scan.data.shape]
        spectrum = fft.rfftn(scan.data, size)
        found = []
        for pose in map(np.copy, poses):
            pose[:3, 3] = -pose[:3, :3] @ self.points.mean(axis=1)
            turned = resample(pattern, around, np.linalg.inv(pose)).data
            scores = fft.irfftn(spectrum * fft.rfftn(turned, size).conj(), size)
            centre = (np.array(np.unravel_index(scores.argmax(), size)) + reach) % size
            pose[:3, 3] += apply_affine(scan.affine, centre[:, None].astype(float))[:, 0]
            found.append((scores.max() / np.linalg.norm(turned), pose))
        found.sort(key=lambda candidate: -candidate[0])
        return [pose for _, pose in found]

    def refine(self, affine: np.ndarray, iterations: int) -> Alignment:
        """Inverse-compositional Gauss-Newton steps, over the points that the scan shows."""
        fit = inner_fit = 0.0
        for _ in range(iterations):
            values, seen = sample(self.both, apply_affine(affine, self.points))[:2]
            shown = seen > 0.9
            if shown.mean() < 0.3 or values[shown & self.inner].std() < 1e-3:
                return Alignment(affine, 0.0)
            descent = self.descent if shown.all() else self.descent[:, shown]
            wanted, values = self.values[shown], values[shown]
            fit = float(np.corrcoef(wanted, values)[0, 1])
            inner = self.inner[shown]
            inner_fit = float(np.corrcoef(wanted[inner], values[inner])[0, 1])
            # Scaling the scan by the inverse of the fit gives the step that most raises the fit.
            gain = wanted.std() / values.std() / max(fit, 0.3)
            error = gain * (values - values.mean()) - (wanted - wanted.mean())
            change = np.linalg.solve(descent @ descent.T, descent @ error).reshape(3, 4)
            better = affine @ np.linalg.inv(np.eye(4) + np.vstack([change, np.zeros(4)]))
            scales = np.linalg.svd(better[:3, :3], compute_uv=False)
            if scales[0] > 1.35 or scales[2] < 0.6:
                break
            affine = better
            if np.abs(change @ self.homogeneous).max() < 0.02:
                break
        return Alignment(affine, fit, inner_fit)
