"""A graded figure for head motion, from the image alone."""

import numpy as np

from ravenry.anatomy.inspection import SPACING_MM, Inspection, percentile
from ravenry.imaging.filters import MAD_TO_SD, convolve, erode, gaussian_taps

SMOOTHING_MM = 1.0
# Motion shows most near the surface, and lesions, which also roughen white matter, lie deeper.
DEPTH_MM = (5.0, 20.0)
USUAL_BRAIN_MM3 = 1.22e6
THIN_MM = 2.5  # along longer voxel edges than this, a still scan is blurred too
# Along all three axes, this filter leaves noise as it is and removes almost all anatomy.
NOISE_FILTER = np.array([1, -2, 1]) / np.sqrt(6)


def motion(seen: Inspection) -> float:
    """The slope of the flattest white matter under the cortex, in % of that of the cortex's edges.

    Motion takes contrast from the edges and spreads it as ripples over what should be flat. It
    does so along the phase-encoding axis, so the figure also rises as one axis loses its edges.
    """
    data, spacing = seen.image.data, seen.spacing
    zone = (seen.depth > DEPTH_MM[0]) & (seen.depth < DEPTH_MM[1]) & erode(data > 0, 2.0, spacing)
    white = seen.wm[zone] > 0.75
    if not white.any():
        return 0.0
    taps = [gaussian_taps(SMOOTHING_MM / edge) for edge in spacing]
    slopes = np.array([along[zone] for along in np.gradient(convolve(data, taps), *spacing)])
    steepness = np.linalg.norm(slopes, axis=0)
    flat, steep = percentile(steepness[white], 5), percentile(steepness, 90)

    noise = MAD_TO_SD * np.median(np.abs(convolve(data, [NOISE_FILTER] * 3)[zone][white]))
    # What noise alone would give: its slope along one axis, at the same percentile of χ(3).
    smoothed = noise * np.prod([np.linalg.norm(each) for each in taps])
    by_noise = 0.6 * smoothed / (np.sqrt(2) * spacing.mean())
    ripple = np.sqrt(max(flat**2 - by_noise**2, flat**2 / 4))

    edges = np.abs(slopes[spacing < max(THIN_MM, 1.01 * spacing.min())]).mean(axis=1)
    lopsided = edges.mean() / max(edges.min(), 1e-6)
    # Larger voxels and smaller brains leave less white matter flat, in about this proportion.
    voxel = max(seen.image.grid.voxel_volume / SPACING_MM**3, 1)
    coarseness = (voxel * USUAL_BRAIN_MM3 / seen.brain_mm3) ** (1 / 3)
    return float(100 * ripple / max(steep, 1e-6) * lopsided / coarseness)
