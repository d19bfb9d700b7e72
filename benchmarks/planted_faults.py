"""Faults of any strength, planted in a sound scan whose segmentation says where its brain is."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from ravenry.anatomy.segment import Segmentation
from ravenry.imaging.rebin import rebin
from ravenry.imaging.sampling import centres, resample
from ravenry.imaging.volume import Volume, apply_affine
from ravenry.registration.affine import rotation

# The head is still while the centre of k-space is filled, and has a new pose between each two of
# these spatial frequencies, in cycles a millimetre.
BANDS = ((-1, -0.1), (-0.1, -0.035), (0.025, 0.08), (0.08, 1))


@dataclass(frozen=True)
class SoundScan:
    """A conformed scan. Each method returns it with one fault. Places are in the stock template."""

    scan: Volume
    found: Segmentation

    def on_scan(self, volume: Volume) -> np.ndarray:
        return volume.pasted_into(self.scan.grid).data

    def white(self, percentile: float = 50) -> float:
        return float(np.percentile(self.scan.data[self.on_scan(self.found.wm) > 0.9], percentile))

    def ball(self, place: tuple[float, ...], ml: float) -> np.ndarray:
        centre = apply_affine(self.found.affine, np.array(place, np.float32)[:, None])
        distances = np.linalg.norm(centres(self.scan.grid) - centre, axis=0)
        return (distances < (750 * ml / np.pi) ** (1 / 3)).reshape(self.scan.data.shape)

    def capped(self, percentile: float) -> Volume:
        """Capped at this percentile of white matter."""
        return self.scan.with_data(np.minimum(self.scan.data, self.white(percentile)))

    def wrapped(self, percentile: float, bits: int = 16) -> Volume:
        """White matter above this percentile, and all that is brighter, overflows the sign bit."""
        half = 2 ** (bits - 1)
        stored = np.minimum(np.rint(self.scan.data * half / self.white(percentile)), 2 * half - 1)
        return self.scan.with_data((stored + half) % (2 * half) - half)

    def without_slices(self, mm: float, axis: int, place: tuple[float, ...]) -> Volume:
        first = int(np.linalg.solve(self.scan.affine, self.found.affine @ [*place, 1])[axis])
        count = round(mm / self.scan.grid.spacing[axis])
        return self.scan.with_data(np.delete(self.scan.data, np.s_[first : first + count], axis))

    def moved(self, degrees: float, axis: int = 1, seed: int = 0) -> Volume:
        """Turned by this angle about a random axis in each band along the phase-encoding axis."""
        rng, grid = np.random.default_rng(seed), self.scan.grid
        spectrum = fft.fftn(self.scan.data)
        frequencies = fft.fftfreq(grid.shape[axis], grid.spacing[axis])
        centre = grid.corners().mean(axis=1)
        for low, high in BANDS:
            direction = rng.normal(size=3)
            pose = rotation(tuple(degrees * direction / np.linalg.norm(direction)))
            pose[:3, 3] = centre - pose[:3, :3] @ centre
            band = (slice(None),) * axis + ((frequencies > low) & (frequencies <= high),)
            spectrum[band] = fft.fftn(resample(self.scan, grid, pose).data)[band]
        return self.scan.with_data(np.abs(fft.ifftn(spectrum)))

    def as_mp2rage(self, darkest: float, offset: float = 0.0) -> Volume:
        """Bounded intensities, with noise of their whole range where the scan is this dark."""
        top = 1.1 * self.white(99)
        noise = np.random.default_rng(0).random(self.scan.data.shape, np.float32)
        signal = np.minimum(self.scan.data / top, 1)
        data = np.where(self.scan.data < darkest * self.white(), noise, signal)
        return self.scan.with_data(data + np.float32(offset))

    def with_infarct(self, ml: float, place: tuple[float, ...]) -> Volume:
        """A ball of this size, as far as it lies in the brain, is as dark as CSF."""
        mask = self.on_scan(self.found.mask)
        tissue = self.on_scan(self.found.gm) + self.on_scan(self.found.wm)
        hole = self.ball(place, ml) & mask
        fluid = np.percentile(self.scan.data[mask & (tissue < 0.05)], 50)
        return self.scan.with_data(
            np.where(hole, np.minimum(self.scan.data, fluid), self.scan.data)
        )

    def cut(self, mm: float, tilt: float = 0.0) -> Volume:
        """Zeros from this far below the top of the brain, along a plane tilted by these degrees."""
        up = self.scan.grid.axes @ rotation((tilt, 0, 0))[:3, 2]
        heights = (up @ centres(self.scan.grid)).reshape(self.scan.data.shape)
        top = np.percentile(heights[self.on_scan(self.found.gm) > 0.5], 99.99)
        return self.scan.with_data(self.scan.data * (heights < top - mm))

    def as_flair(self, grey: float) -> Volume:
        """Grey matter this many times as bright as white, with bright lesions and 3 mm slices."""
        gm, wm, mask = map(self.on_scan, (self.found.gm, self.found.wm, self.found.mask))
        lesions = sum(self.ball((x, y, 28), 3) for x in (-26, 26) for y in (-45, 10))
        brain = grey * gm + (1 + 0.7 * lesions) * wm + 0.15 * (1 - gm - wm)
        brain += np.random.default_rng(0).normal(0, 0.04, brain.shape)
        image = self.scan.with_data(np.where(mask, np.abs(brain), self.scan.data / self.white()))
        return rebin(image, image.grid.at(np.array([*image.grid.spacing[:2], 3.0])))
