import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from ravenry.learning.svm import ridge_regressions, support_vector_machines

COSTS = np.array([0.1, 1.0, 100.0])


@pytest.mark.parametrize("seed", range(8))
def test_svms_equal_libsvm(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, (2, 5, 200)[seed % 3]))
    X[1] = X[0]
    y, weights = X[:, 0] + rng.normal(size=60) > 0.5, rng.uniform(0.5, 2, 60)
    gram = rbf_kernel(X).astype(np.float32)
    solutions, intercepts = support_vector_machines(gram, y.astype(float), weights, COSTS)
    for cost, solution, intercept in zip(COSTS, solutions, intercepts, strict=True):
        peer = SVC(C=cost, kernel="precomputed", tol=1e-6).fit(gram, y, weights)
        np.testing.assert_allclose(
            gram @ solution + intercept, peer.decision_function(gram), atol=0.01
        )


def test_ridge_equals_scikit_learn_with_a_linear_kernel():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(30, 8)), 40 + rng.normal(size=30), rng.uniform(0.5, 2, 30)
    solutions, intercepts = ridge_regressions(X @ X.T, y, weights, COSTS)
    for cost, solution, intercept in zip(COSTS, solutions, intercepts, strict=True):
        expected = Ridge(1 / cost).fit(X, y, weights).predict(X)
        np.testing.assert_allclose(X @ X.T @ solution + intercept, expected)
