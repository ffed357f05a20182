"""The optimiser that the smooth criteria share."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from lid.arrays import Array
from lid.generative.alignment import Alignment

Objective = Callable[[Array], tuple[float, Array]]


def descend(objective: Objective, alignment: Alignment, reach: float, iterations: int) -> Array:
    """Minimise a function of the step, which returns its value and gradient, by L-BFGS from zero.

    The first trial step has length `reach`. Lengths weigh each Gaussian by the UBM's weight, as
    the divergence between two models does, so rare Gaussians learn as fast as common ones.
    """
    shape = alignment.models.means.shape
    scale = (reach / np.sqrt(alignment.models.ubm.weights))[:, None]

    def rescaled(point: Array) -> tuple[float, Array]:
        value, gradient = objective(point.reshape(shape) * scale)
        return value, (gradient * scale).ravel()

    options = {"maxiter": iterations, "maxfun": 2 * iterations, "maxcor": 6, "gtol": 0}
    found = minimize(
        rescaled, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(found.x.reshape(shape) * scale)
