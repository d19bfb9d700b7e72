import numpy as np
import pytest
from scipy.spatial.transform import Rotation


@pytest.fixture(scope="session")
def bean():
    """Draws a bent, tapered solid about 30 mm long, which no rotation or mirror maps to itself.

    Returns the mask and its affine. `bulge` raises a patch on its top, around (0, 0, 4), in mm.
    """

    def draw(seed=None, *, spacing=1.5, bulge=0.0, turn=None, scale=1.0):
        size = int(48 / spacing)
        affine = np.diag([spacing, spacing, spacing, 1.0])
        affine[:3, 3] = -spacing * size / 2
        points = np.indices((size,) * 3).reshape(3, -1).T * spacing + affine[:3, 3]
        if seed is not None:
            points += np.random.default_rng(seed).uniform(-0.5, 0.5, 3) * spacing
        x, y, z = (turn or Rotation.identity()).apply(points / scale).T
        own = np.ones(5) if seed is None else np.random.default_rng(seed).normal(1, 0.04, 5)
        z = z - bulge * np.exp(-(x**2 + y**2) / 32) * (z > 0)
        x, z = x - own[0] * y**2 / 45, z - own[1] * np.minimum(y, 0) ** 2 / 40
        width = 1 + y.clip(-20, 20) / 45
        radii = own[2:] * (7, 16, 4)
        inside = (x / radii[0] / width) ** 2 + (y / radii[1]) ** 2 + (z / radii[2] / width) ** 2
        return (inside < 1).reshape((size,) * 3), affine

    return draw
