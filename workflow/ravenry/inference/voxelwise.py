"""Voxel-wise permutation tests with family-wise error control, by max-T and by TFCE.

Freedman and Lane's scheme, as in Winkler et al., "Permutation inference for the general linear
model" (2014). nilearn's `permuted_ols` holds all maps in memory, which large cohorts forbid.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ravenry.imaging.compiled import jit, parallel_map
from ravenry.inference.design import Design, for_testing
from ravenry.inference.permutations import p_values, permutation_orders
from ravenry.inference.tfce import enhance, neighbours_of

__all__ = ["MapTest", "corrected", "permute_maps"]

STATISTICS_AT_ONCE = 2**26
VOXELS_AT_ONCE = 2048


@dataclass(frozen=True)
class MapTest:
    """The test of one kind of map, before its p-values are taken.

    Attributes
    ----------
    statistic : (voxels,) array
        t at each voxel of the mask, or the square root of F for more than two classes.
    enhanced : (voxels,) array
        Its threshold-free cluster enhancement (TFCE).
    null_statistic, null_enhanced : (permutations,) arrays
        The largest magnitude of each in every permutation.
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
    """Test the target at each voxel, adjusted for the design's covariates and sites.

    Parameters
    ----------
    read : callable
        Given a slice of the mask's voxels, in the order of `map[mask]`, it returns their values as
        a (people, voxels) array. So the maps need not fit in memory.
    mask : (x, y, z) boolean array
    design : Design
        With one row a person.
    permutations : int
    seed : int
        The same seed gives the same permutations, so several maps can be corrected together.

    Returns
    -------
    MapTest
        Pass it to `corrected` for p-values.
    """
    design, neighbours = for_testing(design), neighbours_of(mask)
    voxels = len(neighbours)
    orders = permutation_orders(design.sites, permutations, seed)
    step = max(STATISTICS_AT_ONCE // max(voxels, 1), 1)
    maxima = []
    for start in range(0, len(orders), step):
        statistics = _statistics(read, voxels, design, orders[start : start + step])
        if start == 0:
            observed = statistics[0].copy()
        maxima += parallel_map(
            lambda row: (np.abs(row).max(initial=0), enhance(row, neighbours).max(initial=0)),
            statistics,
        )
        del statistics
    return MapTest(observed, enhance(observed, neighbours), *np.array(maxima)[1:].T)


def corrected(tests: list[MapTest]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Two-sided family-wise p-values, corrected over all voxels of all the maps.

    Parameters
    ----------
    tests : list of MapTest
        From `permute_maps`, with the same design, permutations and seed.

    Returns
    -------
    list of ((voxels,) array, (voxels,) array)
        Each map's p-values by max-T and by TFCE.
    """
    statistic = np.max([test.null_statistic for test in tests], axis=0)
    enhanced = np.max([test.null_enhanced for test in tests], axis=0)
    return [
        (p_values(np.abs(test.statistic), statistic), p_values(test.enhanced, enhanced))
        for test in tests
    ]


def _statistics(
    read: Callable[[slice], np.ndarray], voxels: int, design: Design, orders: np.ndarray
) -> np.ndarray:
    """(orders, voxels) statistics, for each order of the people.

    It permutes the design's rows, which is equivalent to permuting the maps' residuals and far
    cheaper.
    """
    tested = design.contrast.shape[1]
    residual_df = len(design) - design.nuisance.shape[1] - tested
    # Permutations within sites leave the sites' columns as they are, orthogonal to the residuals.
    permuted = np.hstack([design.contrast, design.nuisance[:, len(np.unique(design.sites)) :]])
    columns = permuted.T.astype(np.float32)[:, orders].reshape(-1, len(design))
    statistics = np.empty((len(orders), voxels), np.float32)

    def fill(start: int) -> None:
        part = slice(start, start + VOXELS_AT_ONCE)
        residuals = design.residuals(read(part))
        lengths = np.linalg.norm(residuals, axis=0)
        units = (residuals / np.where(lengths > 1e-6, lengths, np.inf)).astype(np.float32)
        projections = (columns @ units).reshape(permuted.shape[1], len(orders), -1)
        _fill_statistics(projections, tested, residual_df, statistics, start)

    parallel_map(fill, range(0, voxels, VOXELS_AT_ONCE))
    return statistics


@jit
def _fill_statistics(
    projections: np.ndarray, tested: int, residual_df: int, out: np.ndarray, start: int
) -> None:
    """Write t, or the square root of F, into the columns of `out` from `start` on.

    `projections` is (columns, orders, voxels): the maps' residuals, scaled to length 1, on the
    design's orthonormal columns. The first `tested` of those are the target's.
    """
    voxels, scale = projections.shape[2], np.float32(residual_df / tested)
    explained = np.empty(voxels, np.float32)
    for order in range(projections.shape[1]):
        effect = out[order, start : start + voxels]
        explained[:] = 0
        for column in range(len(projections)):
            projection = projections[column, order]
            for k in range(voxels):
                explained[k] += projection[k] * projection[k]
            if column == tested - 1:
                for k in range(voxels):
                    effect[k] = projection[k] if tested == 1 else np.sqrt(explained[k])
        for k in range(voxels):
            effect[k] *= np.sqrt(scale / max(np.float32(1) - explained[k], np.float32(1e-6)))
