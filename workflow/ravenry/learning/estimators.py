"""The wavelet features, the Q selector and KFDA as scikit-learn estimators."""

from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import Tags, check_array, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ravenry.features.wavelets import WaveletBasis
from ravenry.learning.kernels import median_distance, rbf
from ravenry.learning.kfda import fisher_direction
from ravenry.learning.ranking import q_values

__all__ = ["KFDA", "QSelector", "WaveletFeatures"]


class WaveletFeatures(TransformerMixin, BaseEstimator):
    """Orthogonal Daubechies wavelet coefficients of flattened maps.

    Parameters
    ----------
    mask : boolean array with the maps' shape, or None
        Each row of X is one or more whole maps, flattened in C order, one after the other. Voxels
        outside the mask count as 0. With None, a row is a one-dimensional signal.
    wavelet : str
        An orthogonal wavelet, as PyWavelets names it.
    levels : int
        Of the decomposition.

    Attributes
    ----------
    basis_ : WaveletBasis
        Each map gives `basis_.size` float32 coefficients, from coarse to fine.
    """

    def __init__(
        self, mask: ArrayLike | None = None, wavelet: str = "db2", levels: int = 4
    ) -> None:
        self.mask = mask
        self.wavelet = wavelet
        self.levels = levels

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Set up the wavelet basis.

        Parameters
        ----------
        X : (scans, maps * voxels) array_like
            Only its shape is used.
        y : ignored

        Returns
        -------
        self
        """
        check_scalar(self.levels, "levels", Integral, min_val=1)
        columns = validate_data(self, X).shape[1]
        mask = np.ones(columns, bool) if self.mask is None else np.asarray(self.mask, bool)
        if columns % mask.size:
            raise ValueError(
                f"X has {columns} columns, which is no multiple of the mask's {mask.size} voxels."
            )
        self.basis_ = WaveletBasis(mask, self.wavelet, self.levels)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Turn maps into wavelet coefficients.

        Parameters
        ----------
        X : (scans, maps * voxels) array_like

        Returns
        -------
        (scans, maps * basis_.size) float32 array
            In the units of the maps.
        """
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False)
        maps = rows.reshape(-1, *self.basis_.mask.shape)
        return np.stack([self.basis_.forward(each) for each in maps]).reshape(len(rows), -1)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Turn wavelet coefficients back into maps.

        Parameters
        ----------
        X : (scans, maps * basis_.size) array_like

        Returns
        -------
        (scans, maps * voxels) array
            Flattened maps, with 0 outside the mask.
        """
        check_is_fitted(self)
        rows = check_array(X)
        maps = [self.basis_.inverse(each) for each in rows.reshape(-1, self.basis_.size)]
        return np.reshape(maps, (len(rows), self.n_features_in_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class QSelector(SelectorMixin, BaseEstimator):
    """Keeps the features with the smallest Q = 3(σ₀ + σ₁)/|m₁ − m₀|.

    Davatzikos et al., "Morphological classification of medical images using nonlinear support
    vector machines". With more than two classes, a feature has its best Q of one class against
    the rest. Put the selector in a Pipeline, so that it is fitted inside each fold.

    Parameters
    ----------
    k : int
        Features to keep of each tissue, or all where there are fewer.
    tissues : int
        The columns of X are this many equal runs, which are ranked apart.
    regression : bool
        Whether y is continuous. Then Q = 3√(1 − r²)/|r|, with r the feature's correlation with y.

    Attributes
    ----------
    q_ : (features,) array
        Infinite for a constant feature.
    """

    def __init__(self, k: int = 2000, tissues: int = 1, regression: bool = False) -> None:
        self.k = k
        self.tissues = tissues
        self.regression = regression

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Work out the Q of every feature.

        Parameters
        ----------
        X : (scans, features) array_like
            In any units.
        y : (scans,) array_like
            Classes or, with `regression`, values.

        Returns
        -------
        self
        """
        check_scalar(self.k, "k", Integral, min_val=1)
        check_scalar(self.tissues, "tissues", Integral, min_val=1)
        rows, target = validate_data(
            self,
            X,
            y,
            dtype=[np.float64, np.float32],
            y_numeric=self.regression,
            ensure_min_samples=2,
        )
        if rows.shape[1] % self.tissues:
            raise ValueError(
                f"X has {rows.shape[1]} columns, which is no multiple of {self.tissues} tissues."
            )
        # Q has no unit, but the ranking's floor on spreads is for densities, which are about 1.
        ranges = np.ptp(rows, axis=0)
        scaled = (rows - rows[0]) / np.where(ranges > 0, ranges, 1)
        sides = [target] if self.regression else _against_the_rest(target)[1]
        each = [q_values(scaled, side.astype(float), regression=self.regression) for side in sides]
        self.q_ = np.min(each, axis=0)
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        by_tissue = self.q_.reshape(self.tissues, -1)
        kept = np.zeros(by_tissue.shape, bool)
        np.put_along_axis(kept, np.argsort(by_tissue, kind="stable")[:, : self.k], True, axis=1)
        return kept.ravel()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class KFDA(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Kernel Fisher discriminant analysis with an RBF kernel.

    Mika et al., "Fisher discriminant analysis with kernels" (1999). With more than two classes,
    each has a direction against the rest. A test on the projections of the training rows is not
    valid: use `ravenry.learning.kfda.kfda_test`.

    Parameters
    ----------
    sigma : float or None
        The kernel's width, in the units of X. None is the median distance between training rows.
    mu : float
        Added to the diagonal of the within-class scatter.

    Attributes
    ----------
    alpha_ : (training rows, directions) array
        Each direction has length 1 in the kernel's space, and points to the later class.
    thresholds_ : (directions,) array
        Midway between the two sides' mean projections.
    sigma_ : float
        The kernel's width that was used.
    classes_ : (classes,) array
        The labels, sorted.
    """

    def __init__(self, sigma: float | None = None, mu: float = 1e-3) -> None:
        self.sigma = sigma
        self.mu = mu

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find the discriminant directions.

        Parameters
        ----------
        X : (scans, features) array_like
        y : (scans,) array_like
            Two or more classes.

        Returns
        -------
        self
        """
        if not (self.mu > 0 and (self.sigma is None or self.sigma > 0)):
            raise ValueError(f"sigma and mu must be positive, not {self.sigma} and {self.mu}.")
        self.X_fit_, labels = validate_data(self, X, y, dtype=np.float64, copy=True)
        self.classes_, sides = _against_the_rest(labels)
        squared = euclidean_distances(self.X_fit_, squared=True)
        self.sigma_ = self.sigma or median_distance(squared)
        kernel = rbf(squared, self.sigma_)
        self.alpha_ = np.column_stack([fisher_direction(kernel, side, self.mu) for side in sides])
        means = [
            (own[~side].mean(), own[side].mean())
            for own, side in zip((kernel @ self.alpha_).T, sides, strict=True)
        ]
        self.thresholds_ = np.mean(means, axis=1)
        self._gaps = np.maximum(np.ptp(means, axis=1), 1e-30)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Project on the discriminant directions.

        Parameters
        ----------
        X : (scans, features) array_like

        Returns
        -------
        (scans, directions) array
            There is one direction for two classes, and otherwise one for each class.
        """
        return self._project(X)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """How far each projection lies past its threshold.

        Parameters
        ----------
        X : (scans, features) array_like

        Returns
        -------
        (scans,) array for two classes, and otherwise (scans, classes)
            In units of the gap between the two sides' mean projections.
        """
        scores = (self._project(X) - self.thresholds_) / self._gaps
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Classify by the decision function.

        Parameters
        ----------
        X : (scans, features) array_like

        Returns
        -------
        (scans,) array
            Labels from `classes_`.
        """
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def _project(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return rbf(euclidean_distances(rows, self.X_fit_, squared=True), self.sigma_) @ self.alpha_


def _against_the_rest(y: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) < 2:
        raise ValueError("y has only one class, and at least two are needed.")
    return classes, [y == name for name in (classes[1:] if len(classes) == 2 else classes)]
