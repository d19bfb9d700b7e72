import numpy as np
import pytest

from ravenry.learning.kernels import rbf, squared_distances
from ravenry.shape.deformation import Discriminant


@pytest.fixture(scope="module")
def circles():
    """The paper's Figure 2: classes on circles of radius 1 and 2."""
    rng = np.random.default_rng(0)
    outer = np.arange(200) >= 100
    angles, radii = rng.uniform(0, 2 * np.pi, 200), 1 + outer + rng.normal(0, 0.03, 200)
    points = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return Discriminant.fit(points, outer, sigma=1.5, mu=0.01)


def test_paths_between_concentric_circles_are_radial(circles):
    starts, signs = circles.points, np.where(circles.positive, -1, 1)
    for share in (0.3, 0.6, 1.0):
        ends = circles.deformed(starts, share * signs * circles.gap)
        turns = np.angle((ends @ [1, 1j]) / (starts @ [1, 1j]), deg=True)
        assert np.abs(turns).max() < 2
        gains = circles.score(ends) - circles.own_scores
        np.testing.assert_allclose(gains, share * signs * circles.gap, rtol=0.01)
    np.testing.assert_allclose(np.linalg.norm(ends, axis=1), 2 - circles.positive, atol=0.15)


def test_a_small_step_reaches_the_best_preimage(circles):
    start, step = circles.points[:1], circles.gap / 50

    def closeness(point):
        pair = np.vstack([start, point])
        own = rbf(squared_distances(pair @ pair.T), circles.sigma)[0, 1]
        return own + step * circles.score(point[None])[0]

    found = circles._preimages(start, circles._kernel(start), np.array([step]))[0]
    nudge = 0.05 * np.linalg.norm(found - start)
    for direction in np.vstack([np.eye(2), -np.eye(2)]):
        assert closeness(found) > closeness(found + nudge * direction)


def test_a_path_to_a_score_out_of_reach_ends_at_the_peak(circles):
    end = circles.deformed(circles.points[:1], np.array([-100 * circles.gap]))
    assert np.linalg.norm(end) < 0.2
