"""A Gaussian process for the logarithm of one quantity.

The sizes of the covariance's parts are the most probable ones, given the rows of the fit and a
log-normal prior. A part that the rows say nothing about keeps its expected size.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.linalg.blas import dtrmm
from scipy.optimize import minimize

from screening.hde.terms import Array
from screening.models.covariance import PARTS, Covariances

LEVEL = 0.2  # prior spread of the logarithm's overall level
SIZE_DOUBT = 0.5  # prior spread of the logarithm of a part's size


class Prior(NamedTuple):
    """What is known of a quantity beforehand. All but `typical` are relative."""

    typical: float
    trend: float  # change per step in one variable, such as from Ca to Sr or from F to Cl
    noise: float  # of a calculation
    formula_error: float  # of the published formula on the training set
    emphasis: Mapping[str, float] = {}  # factors on the expected sizes of some `PARTS`


class Process:
    """The posterior of y, a logarithm less its prior mean.

    The first `anchors` rows are not calculations but values of the published formula. They count
    with that formula's error, and keep the trend right where nothing has been computed yet.
    """

    def __init__(self, covariances: Covariances, y: Array, anchors: int, prior: Prior) -> None:
        self._anchors, self._prior = anchors, prior
        parts, identity = covariances.parts, np.eye(len(y))
        fixed = LEVEL**2 + prior.noise**2 * identity
        errors = prior.formula_error**2 * covariances.formula_errors()
        fixed[:anchors, :anchors] += errors[:anchors, :anchors]
        expected = prior.trend * np.array(
            [size * prior.emphasis.get(part, 1) for part, size in PARTS.items()]
        )

        def variances(steps: Array) -> Array:
            return (expected * np.exp(SIZE_DOUBT * steps)) ** 2

        def factorise(steps: Array) -> Array:
            matrix = fixed + np.tensordot(variances(steps), parts, 1)
            return cholesky(matrix, lower=True, check_finite=False)

        def surprise(steps: Array) -> tuple[float, Array]:
            """-log p(sizes, calculations | anchors), and its gradient."""
            factor = factorise(steps)
            whiten = solve_triangular(factor, identity, lower=True, check_finite=False)[anchors:]
            z = whiten @ y
            weights = cho_solve((factor, True), y, check_finite=False)
            of_anchors = weights - whiten.T @ z
            slope = whiten.T @ whiten - np.outer(weights, weights) + np.outer(*[of_anchors] * 2)
            value = (z @ z + steps @ steps) / 2 + np.log(factor.diagonal()[anchors:]).sum()
            return value, steps + SIZE_DOUBT * variances(steps) * np.tensordot(parts, slope)

        start, bounds = np.zeros(len(PARTS)), [(-10, 10)] * len(PARTS)
        best = minimize(surprise, start, jac=True, bounds=bounds, tol=1e-7).x
        self._variances = variances(best)
        self._whiten = solve_triangular(factorise(best), identity, lower=True)
        self._z = self._whiten @ y

    def predict(self, to_fitted: Covariances, own: Covariances) -> tuple[Array, Array]:
        """The mean and standard deviation of y at new points."""
        cross = LEVEL**2 + np.tensordot(self._variances, to_fitted.parts, 1)
        whitened = dtrmm(1.0, self._whiten, cross.T, lower=True, overwrite_b=True)
        variance = LEVEL**2 + self._variances @ own.parts - np.einsum("ij,ij->j", *[whitened] * 2)
        mean = self._z @ whitened
        return mean, np.sqrt(variance.clip(0, None) + self._prior.noise**2)

    def held_out(self, groups: NDArray[np.intp]) -> tuple[Array, Array]:
        """Each calculation's residual and standard deviation when its whole group is left out."""
        precision = self._whiten.T @ self._whiten
        weights = self._z @ self._whiten
        residuals, deviations = np.empty((2, len(groups)))
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            rows = members + self._anchors
            covariance = np.linalg.inv(precision[np.ix_(rows, rows)])
            residuals[members] = covariance @ weights[rows]
            deviations[members] = np.sqrt(covariance.diagonal())
        return residuals, deviations
