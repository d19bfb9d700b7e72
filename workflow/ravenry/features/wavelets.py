"""Maps to Daubechies wavelet coefficients and back."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pywt

# The only boundary rule under which the transform is orthogonal.
MODE = "periodization"


@dataclass(frozen=True)
class WaveletBasis:
    """An orthogonal wavelet transform of the maps inside `mask`, in any number of dimensions.

    Coefficients run from coarse to fine, and those whose wavelet misses the mask are dropped. The
    others hold the masked map whole, so inner products of maps and of coefficients are equal.
    """

    mask: np.ndarray
    wavelet: str = "db2"
    levels: int = 4

    @cached_property
    def _padded_shape(self) -> tuple[int, ...]:
        step = 2**self.levels
        return tuple(-(-length // step) * step for length in self.mask.shape)

    @cached_property
    def _detail_keys(self) -> list[str]:
        return ["".join(key) for key in product("ad", repeat=self.mask.ndim)][1:]

    @cached_property
    def _support(self) -> np.ndarray:
        """The indices of the coefficients that are kept: those whose wavelet touches the mask."""
        return np.flatnonzero(self._reach(self.mask) > 0)

    def _reach(self, image: np.ndarray) -> np.ndarray:
        """Each coefficient's sum of the image, weighted by the magnitudes of its filters."""
        magnitudes = [np.abs(taps) for taps in pywt.Wavelet(self.wavelet).filter_bank]
        return self._decompose(
            image.astype(np.float32), pywt.Wavelet("reach", filter_bank=magnitudes)
        )

    def positions(self) -> np.ndarray:
        """(dimensions, size): where in the mask each wavelet lies, in voxels."""
        weights, *sums = (
            self._reach(self.mask * along)[self._support]
            for along in (1, *np.indices(self.mask.shape))
        )
        return np.array(sums) / weights

    @property
    def size(self) -> int:
        """The number of coefficients of one map."""
        return len(self._support)

    def coarser_than(self, level: int) -> int:
        """How many leading coefficients hold the map at 2**level times its voxel size."""
        shrink = 2 ** (min(level, self.levels) * self.mask.ndim)
        return int(np.searchsorted(self._support, np.prod(self._padded_shape) // shrink))

    def forward(self, image: np.ndarray) -> np.ndarray:
        """(size,) float32 coefficients of an image with the mask's shape."""
        masked = np.where(self.mask, image, 0).astype(np.float32)
        return self._decompose(masked, self.wavelet)[self._support]

    def inverse(self, coefficients: np.ndarray) -> np.ndarray:
        """The image, zero outside the mask, of (size,) coefficients."""
        flat = np.zeros(np.prod(self._padded_shape), np.float32)
        flat[self._support] = coefficients
        shape = np.array(self._padded_shape) // 2**self.levels
        image = flat[: shape.prod()].reshape(shape)
        for _ in range(self.levels):
            details = flat[image.size : image.size * 2**image.ndim].reshape(-1, *image.shape)
            bands = dict(zip(self._detail_keys, details, strict=True))
            image = pywt.idwtn({"a" * image.ndim: image, **bands}, self.wavelet, MODE)
        return image[tuple(map(slice, self.mask.shape))] * self.mask

    def _decompose(self, image: np.ndarray, wavelet: str | pywt.Wavelet) -> np.ndarray:
        padding = [
            (0, full - own) for full, own in zip(self._padded_shape, image.shape, strict=True)
        ]
        image = np.pad(image, padding)
        details: list[np.ndarray] = []
        for _ in range(self.levels):
            bands = pywt.dwtn(image, wavelet, MODE)
            image = bands["a" * image.ndim]
            details = [bands[key].ravel() for key in self._detail_keys] + details
        return np.concatenate([image.ravel(), *details])
