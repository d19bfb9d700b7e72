"""Bringing any scan to one axis order and intensity scale, without interpolation."""

import numpy as np

from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.rebin import rebin
from ravenry.imaging.volume import Volume

FINEST_MM3 = 0.2  # smaller voxels are averaged: they cost memory and add nothing at 1 mm
THICKEST_MM = 8.0
NARROWEST_MM = 60.0
# Values below this share of the brightest tissue count as 0. A file of scaled integers can turn a
# true 0 into almost as much.
ROUNDING = 1e-4
SAMPLED_VOXELS = 500_000
BACKGROUND_SHARE = 0.1  # at least this much of any image is background


def conform(scan: Volume) -> Volume:
    """The scan in RAS order, with no negative or extreme voxel, and bright tissue at about 1."""
    spacing = scan.grid.spacing
    if spacing.max() > THICKEST_MM:
        raise UnusableScan(f"its voxels are {spacing.max():.3g} mm long, over {THICKEST_MM:g} mm")
    extent = (spacing * scan.data.shape).min()
    if extent < NARROWEST_MM:
        raise UnusableScan(f"the image is only {extent:.3g} mm across, too little for a brain")
    scan = scan.reoriented()
    stride = max(round((scan.data.size / SAMPLED_VOXELS) ** (1 / 3)), 1)
    values = scan.data[::stride, ::stride, ::stride]
    if offset := _background_offset(values):
        scan, values = scan.with_data(scan.data - offset), values - offset
    values = values[values > 0]
    if values.size < 1000 or values.min() == values.max():
        raise UnusableScan("the image is empty, or has only one value")
    zero = ROUNDING * np.percentile(values, 99.9)
    values = values[values > zero]
    top = np.percentile(values, 99)
    bright = np.percentile(values[values > 0.2 * top], 75)
    data = np.clip(scan.data, 0, 1.5 * top, out=np.empty(scan.data.shape, np.float32))
    data *= data > zero
    data /= bright
    scan = scan.with_data(data)
    if scan.grid.voxel_volume < FINEST_MM3:
        spacing = scan.grid.spacing
        scan = rebin(scan, scan.grid.at(spacing * np.ceil(0.59 / spacing)))
    return scan


def _background_offset(values: np.ndarray) -> float:
    """The background's level where a rescaling, as to z-scores, has moved it off 0; else 0."""
    if values.min() < 0 and (rest := values[values > values.min()]).size:
        lowest, low, top = np.quantile(rest, [0.01, 0.25, 0.999])
        # If the other voxels have a dark background too, the lowest value is only padding.
        if low - lowest < (top - low) / 20:
            values = rest
    given = values[values != 0]
    if 0 < given.size < (1 - BACKGROUND_SHARE) * values.size:
        dark, bright = np.quantile(given, [0.05, 0.99])
        if dark < -bright / 5:
            raise UnusableScan(
                "much of it is darker than its background of 0, as after z-scoring within a mask, "
                "so its true zero is lost. Give the image from before that step"
            )
    lowest, low, top = np.quantile(values, [0.01, BACKGROUND_SHARE, 0.999])
    # Ordinary background noise has a spread similar to its level, and with many coils the level is
    # a little higher. So only a level that is far from 0, and far beyond its spread, is an offset.
    least = (top - low) * (0.01 if low < 0 else 0.2)
    return float(lowest) if abs(low) > max(4 * (low - lowest), least) else 0.0
