"""Voxel-wise permutation tests with family-wise error control, by max-T and by TFCE.

Freedman and Lane's scheme, as in Winkler et al., "Permutation inference for the general linear
model" (2014). nilearn's `permuted_ols` holds all maps in memory, which large cohorts forbid.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ravenry.imaging.compiled import each, kernel
from ravenry.inference.design import Design, for_testing
from ravenry.inference.permutations import orders_to_test, p_values
from ravenry.inference.tfce import enhance, neighbours_of

STATISTICS_AT_ONCE = 2**26
VOXELS_AT_ONCE = 2048


@dataclass(frozen=True)
class MapTest:
    """One kind of map's values at its mask's voxels, and each permutation's largest.

    `statistic` is t, or the square root of F for more than two classes.
    """

    statistic: np.ndarray
    enhanced: np.ndarray
    null_statistic: np.ndarray
    null_enhanced: np.ndarray


def permute_maps(
    read: Callable[[slice], np.ndarray],
    mask: np.ndarray,
    design: Design,
    *,
    permutations: int = 1000,
    seed: int = 0,
) -> MapTest:
    """Test the target at each voxel. `read(voxels)` gives (people, those of the mask's voxels).

    The same seed gives the same permutations, so several maps can be corrected together.
    """
    design, neighbours = for_testing(design), neighbours_of(mask)
    voxels = len(neighbours)
    orders = orders_to_test(design.sites, permutations, seed)
    step = max(STATISTICS_AT_ONCE // max(voxels, 1), 1)
    maxima = []
    for start in range(0, len(orders), step):
        statistics = _statistics(read, voxels, design, orders[start : start + step])
        if start == 0:
            observed = statistics[0].copy()
        maxima += each(
            lambda row: (np.abs(row).max(initial=0), enhance(row, neighbours).max(initial=0)),
            statistics,
        )
        del statistics
    return MapTest(observed, enhance(observed, neighbours), *np.array(maxima)[1:].T)


def corrected(tests: list[MapTest]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each map's two-sided max-T and TFCE p-values, corrected over all voxels of all the maps."""
    statistic = np.max([test.null_statistic for test in tests], axis=0)
    enhanced = np.max([test.null_enhanced for test in tests], axis=0)
    return [
        (p_values(np.abs(test.statistic), statistic), p_values(test.enhanced, enhanced))
        for test in tests
    ]


def _statistics(
    read: Callable[[slice], np.ndarray], voxels: int, design: Design, orders: np.ndarray
) -> np.ndarray:
    """(orders, voxels). The design is reordered in place of the maps' residuals."""
    tested = design.contrast.shape[1]
    freedom = len(design) - design.nuisance.shape[1] - tested
    # Permutations within sites leave the sites' columns as they are, orthogonal to the residuals.
    moving = np.hstack([design.contrast, design.nuisance[:, len(np.unique(design.sites)) :]])
    columns = moving.T.astype(np.float32)[:, orders].reshape(-1, len(design))
    statistics = np.empty((len(orders), voxels), np.float32)

    def fill(start: int) -> None:
        part = slice(start, start + VOXELS_AT_ONCE)
        residuals = design.residuals(read(part))
        lengths = np.linalg.norm(residuals, axis=0)
        units = (residuals / np.where(lengths > 1e-6, lengths, np.inf)).astype(np.float32)
        shares = (columns @ units).reshape(moving.shape[1], len(orders), -1)
        _from_shares(shares, tested, freedom, statistics, start)

    each(fill, range(0, voxels, VOXELS_AT_ONCE))
    return statistics


@kernel
def _from_shares(
    shares: np.ndarray, tested: int, freedom: int, out: np.ndarray, start: int
) -> None:
    """From (columns, orders, voxels) projections of unit residuals, the tested columns first."""
    voxels, scale = shares.shape[2], np.float32(freedom / tested)
    explained = np.empty(voxels, np.float32)
    for order in range(shares.shape[1]):
        effect = out[order, start : start + voxels]
        explained[:] = 0
        for column in range(len(shares)):
            share = shares[column, order]
            for k in range(voxels):
                explained[k] += share[k] * share[k]
            if column == tested - 1:
                for k in range(voxels):
                    effect[k] = share[k] if tested == 1 else np.sqrt(explained[k])
        for k in range(voxels):
            effect[k] *= np.sqrt(scale / max(np.float32(1) - explained[k], np.float32(1e-6)))
