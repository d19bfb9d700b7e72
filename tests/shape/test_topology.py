import numpy as np
import pytest
from scipy import ndimage

from ravenry.cohort.errors import UnusableScan
from ravenry.shape import topology
from ravenry.shape.mesh import half_edges
from ravenry.shape.surface import boundary

SPACING = np.ones(3)


def block():
    mask = np.zeros((30, 30, 30), bool)
    mask[5:15, 5:15, 5:15] = True
    return mask


def surface_euler_number(solid):
    """V - E + F of the surface, after checking that it is closed and has one side."""
    vertices, faces = boundary(solid, np.eye(4))
    sides = set(zip(*half_edges(faces), strict=True))
    assert len(sides) == faces.size
    assert sides == {(end, start) for start, end in sides}
    return len(vertices) - len(sides) // 2 + len(faces)


def assert_ball(solid):
    assert ndimage.label(solid)[1] == 1
    assert ndimage.label(~solid, ndimage.generate_binary_structure(3, 2))[1] == 1
    assert surface_euler_number(solid) == 2


def test_voxels_and_surface_agree_on_topology():
    rng = np.random.default_rng(0)
    cubes = [np.unpackbits(np.uint8([code])).reshape(2, 2, 2) > 0 for code in range(1, 256)]
    for mask in cubes + [rng.random((5, 5, 5)) < 0.6 for _ in range(40)]:
        mask = np.pad(mask, 1)
        assert surface_euler_number(mask) == 2 * topology.euler_number(mask)


ARCH = [np.s_[7, 7, 15:20], np.s_[12, 7, 15:20], np.s_[7:13, 7, 20]]
TUNNEL = [np.s_[11, 11, 5:15]]
# The voxels of the block to switch, and the fewest that mend it.
DEFECTS = {
    "none": ([], 0),
    "stray voxels": ([np.s_[25, 25, 25:28]], 3),
    "cavity": ([np.s_[8:10, 8:10, 8]], 4),
    "thin handle, which is cut": (ARCH, 1),
    "thin tunnel, which is plugged": (TUNNEL, 1),
    "both, each in its own way": (ARCH + TUNNEL, 2),
    "voxel at a corner": ([np.s_[15, 15, 15]], 1),
    "block at a corner": ([np.s_[15:22, 15:22, 15:22]], 2),
    "block at an edge": ([np.s_[15:22, 15:22, 5:15]], 1),
}


@pytest.mark.parametrize("name", DEFECTS)
def test_each_defect_takes_the_fewest_voxels(name):
    damage, fewest = DEFECTS[name]
    mask = block()
    for voxels in damage:
        mask[voxels] ^= True
    repair = topology.repair(mask, SPACING)
    assert_ball(repair.solid)
    in_place = np.zeros_like(mask)
    in_place[tuple((np.argwhere(repair.solid) + repair.corner).T)] = True
    assert repair.changed == np.count_nonzero(in_place != mask) == fewest


@pytest.mark.parametrize("work", [1e7, 0])
def test_any_tangle_becomes_a_ball(work, monkeypatch):
    monkeypatch.setattr(topology, "MAX_REPAIR", np.inf)
    monkeypatch.setattr(topology, "_MAX_WORK", work)
    rng = np.random.default_rng(1)
    for density in np.linspace(0.2, 0.85, 25):
        assert_ball(topology.repair(rng.random((8, 8, 8)) < density, SPACING).solid)


def test_large_repairs_are_refused_with_their_cause():
    two, hollow = block(), block()
    two[16:26, 5:15, 5:15] = True
    hollow[7:13, 7:13, 7:13] = False
    for mask, cause in [(two, "separate pieces.*50.0%"), (hollow, "hollow")]:
        with pytest.raises(UnusableScan, match=cause):
            topology.repair(mask, SPACING)


def test_a_handle_over_the_limit_is_refused():
    ring = np.ones((4, 4, 1), bool)
    ring[1:3, 1:3] = False
    with pytest.raises(UnusableScan, match="holes through it.*1 of 12 voxels"):
        topology.repair(ring, SPACING)
