"""Tissue fractions from intensity and the template's priors.

A voxel is pure CSF, GM or WM, a deep nucleus, or a mixture of two tissues in any proportion. Its
fractions are their expected values given its intensity, so partial volumes count in part.
"""

from dataclasses import dataclass

import numpy as np

from ravenry.anatomy.bias import BiasModel, bias_at
from ravenry.cohort.errors import UnusableScan
from ravenry.imaging.compiled import jit_no_alloc, parallel_for
from ravenry.imaging.filters import MAD_TO_SD
from ravenry.imaging.sampling import as_float32
from ravenry.imaging.volume import Volume

CSF, GM, WM, NUCLEUS, CSF_GM, GM_WM, CSF_WM = range(7)
BINS, BRIGHTEST = 1024, 1.6  # of the look-up tables by intensity, where white matter is 1
ROUNDS = 8
# Inside the brain any tissue may lie anywhere, so that the scan decides and not the template.
PRIOR_FLOOR = 0.03
VENTRICLE_DEPTH_MM = 12.0
# Most voxels of a narrow ventricle hold some of its wall, so only the darkest are pure CSF.
PURE_CSF_PERCENTILE = 5
# Deep in the white matter, a grey voxel is far more often a lesion than cortex.
LESION_ODDS = 2.0
BRIGHTEST_GREY = 0.6  # the caudate is at most this far from cortex towards white matter
OUTLIER_DENSITY = 1e-4  # the density of intensities that no class explains


@dataclass(frozen=True)
class Intensities:
    """The pure tissues in a scan whose white matter is 1, and their standard deviation."""

    csf: float
    gm: float
    spread: float

    def tables(self) -> np.ndarray:
        """(BINS, classes, 2): look-up tables by intensity.

        The first has each class's probability density, and the second the expected share of the
        brighter of the class's two tissues.
        """
        levels = np.linspace(0, BRIGHTEST, BINS)
        # Nothing is too dark for CSF or too bright for white matter.
        clipped = np.clip(levels, self.csf, 1)[:, None]
        share = (np.arange(32) + 0.5) / 32
        ends = {
            CSF: (self.csf, self.csf),
            GM: (self.gm, self.gm),
            WM: (1, 1),
            NUCLEUS: (self.gm, 1),
            CSF_GM: (self.csf, self.gm),
            GM_WM: (self.gm, 1),
            CSF_WM: (self.csf, 1),
        }
        tables = np.empty((BINS, len(ends), 2), np.float32)
        for kind, (dark, bright) in ends.items():
            miss = (clipped - dark - share * (bright - dark)) / self.spread
            density = np.exp(-0.5 * miss**2) / (self.spread * np.sqrt(2 * np.pi)) + 1e-30
            tables[:, kind, 0] = density.mean(axis=1) + OUTLIER_DENSITY
            tables[:, kind, 1] = density @ share / density.sum(axis=1)
        return tables


@jit_no_alloc
def _classify(
    start: int,
    stop: int,
    values: np.ndarray,
    priors: np.ndarray,
    interior: np.ndarray,
    tables: np.ndarray,
    out: np.ndarray,
) -> None:
    for n in range(np.uint64(start), np.uint64(stop)):
        table = tables[np.uint32(min(values[n] / BRIGHTEST, 1) * (BINS - 1) + 0.5)]
        nuclei, depth = priors[n, 2], priors[n, 3]
        deep = min(max(depth / VENTRICLE_DEPTH_MM - 0.5, 0), 1)
        deep = max(deep, interior[n])
        gm = np.sqrt(max(priors[n, 0] - nuclei, 0) + PRIOR_FLOOR) * (1 - interior[n])
        wm = np.sqrt(priors[n, 1] + PRIOR_FLOOR * min(max(depth / 4, 0.01), 1))
        csf = np.sqrt(max(1 - priors[n, 0] - priors[n, 1], 0) + PRIOR_FLOOR)
        pure_csf = csf * csf * table[CSF, 0]
        pure_gm = gm * gm * table[GM, 0]
        pure_wm = wm * wm * table[WM, 0]
        nucleus = 3 * nuclei * table[NUCLEUS, 0]
        outer = 2 * csf * (gm + nuclei) * table[CSF_GM, 0]
        inner = 2 * gm * wm * table[GM_WM, 0]
        wall = 2 * csf * wm * deep * table[CSF_WM, 0]
        white = max(10 * priors[n, 1] - 9, interior[n] * priors[n, 1])
        lesion = LESION_ODDS * deep * white * table[NUCLEUS, 0]
        scale = 1 / (pure_csf + pure_gm + pure_wm + nucleus + lesion + outer + inner + wall)
        grey = pure_gm + nucleus + outer * table[CSF_GM, 1] + inner * (1 - table[GM_WM, 1])
        out[0, n] = scale * grey
        out[1, n] = scale * (pure_wm + lesion + inner * table[GM_WM, 1] + wall * table[CSF_WM, 1])
        out[2, n] = scale * pure_gm
        out[3, n] = scale * pure_wm


def classify(
    values: np.ndarray,
    priors: np.ndarray,
    intensities: Intensities,
    interior: np.ndarray | None = None,
) -> np.ndarray:
    """For corrected values (n,): the GM and WM fractions, and the chances of pure GM and WM.

    `priors` (n, 4) holds the template's GM, WM, nuclei and depth at those voxels. Where `interior`
    (n,) is 1, a grey voxel is a lesion or a ventricle's wall, and never grey matter.
    """
    out = np.empty((4, len(values)), np.float32)
    arrays = (values, priors, np.zeros(len(values)) if interior is None else interior)
    parallel_for(_classify, len(values), *map(as_float32, arrays), intensities.tables(), out)
    return out


def as_dark_as_cortex(
    values: np.ndarray, share: np.ndarray, intensities: Intensities
) -> np.ndarray:
    """Corrected values (n,) as they would be if a grey structure were as dark as the cortex.

    The caudate and hippocampus are brighter, by an amount that changes with age, so they would
    count as part white matter. `share` (n,) is the template's share of the structure at each voxel.
    """
    csf, gm = intensities.csf, intensities.gm
    near = np.flatnonzero(share > 0)
    own = np.clip(values[near], csf, 1)
    core = own[(share[near] > 0.9) & (own > (csf + gm) / 2)]
    if len(core) < 10:
        return values
    level = np.clip(np.median(core), gm, gm + BRIGHTEST_GREY * (1 - gm))
    change = np.interp(own, (csf, level, 1), (csf, gm, 1)) - own
    values = values.copy()
    values[near] += np.minimum(share[near] / 0.1, 1) * change
    return values


def estimate(
    values: np.ndarray, priors: np.ndarray, model: BiasModel
) -> tuple[Volume, Intensities]:
    """The log bias field, whose removal takes white matter to 1, and the tissues' intensities.

    `values` (n,) are positive intensities at the model's points, and `priors` as in `classify`.
    """
    gm, wm, nuclei, depth = priors.T
    logs = np.log(values)
    white, grey = wm > 0.9, (gm - nuclei > 0.7) & (depth > 2)
    ventricles = (gm + wm < 0.3) & (depth > VENTRICLE_DEPTH_MM)
    if min(white.sum(), grey.sum(), ventricles.sum()) < 10:
        raise UnusableScan("too little of the brain is in the image or its mask")

    # Intensities cannot be trusted under a strong bias, so the first fits go by the priors alone.
    expected = np.where(white, 0, np.median(logs[grey]) - np.median(logs[white]))
    weights = white + 0.3 * grey
    for _ in range(3):
        log_bias = model.fit(logs - expected, weights)
        corrected = values / bias_at(log_bias, model.points)
        expected = np.log(np.where(white, np.median(corrected[white]), np.median(corrected[grey])))
        weights = (white + 0.3 * grey) / (1 + ((np.log(corrected) - expected) / 0.1) ** 2)
        expected -= np.log(np.median(corrected[white]))

    level = float(np.median(corrected[grey]))
    for _ in range(ROUNDS):
        csf = float(np.percentile(corrected[ventricles], PURE_CSF_PERCENTILE))
        if not csf + 0.03 < level < 0.97:
            raise UnusableScan(
                "its contrast is not that of a T1 scan: grey matter is not between CSF and "
                "white matter. It may be a FLAIR, or its intensities may be capped (clipped)"
            )
        # Lesions and partial volumes widen only the dark side of white matter's peak.
        bright = corrected[white & (corrected >= np.percentile(corrected[white], 50))]
        spread = max(MAD_TO_SD * float(np.median(np.abs(bright - 1))), 0.01)
        intensities = Intensities(csf, level, spread)
        _, _, pure_gm, pure_wm = classify(corrected, priors, intensities)
        pure_gm *= gm * (depth > 2)
        pure_wm *= wm * (corrected < 1 + 3 * spread)
        level = float(
            np.average(corrected, weights=pure_gm) / np.average(corrected, weights=pure_wm)
        )
        weights = pure_wm + 0.3 * pure_gm
        log_ratios = logs - np.log(level) * 0.3 * pure_gm / np.maximum(weights, 1e-9)
        log_bias = model.fit(log_ratios, weights)
        corrected = values / bias_at(log_bias, model.points)
    return log_bias, intensities
