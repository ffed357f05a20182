"""The semidefinite relaxation of large-margin estimation (Li and Jiang).

With the steps as the columns of U, the relaxation asks that `[[I, U], [U', Y]]` be positive
semidefinite. Margins and the ball read only Y's diagonal, and the rest of Y can always be filled in
when `Y[k, k] >= |U[:, k]|²`. So one small cone a Gaussian states the same problem.
"""

import logging

import numpy as np
from scipy import sparse

from lid.arrays import Array
from lid.errors import UsageError, import_extra
from lid.generative.alignment import Alignment, margins
from lid.generative.large_margin import ball_radius, safeguard

log = logging.getLogger(__name__)

# The solver's time grows with the means' values times the square of the margins constrained.
MOST_VALUES = 64_000
MOST_SEGMENTS = 60
MOST_MARGINS = 120


def most_components(languages: int, dims: int) -> int:
    return MOST_VALUES // (languages * dims)


def check_size(languages: int, components: int, dims: int) -> None:
    """Refuse a problem that the solver would not finish, or a missing solver."""
    if components > (fitting := most_components(languages, dims)):
        advice = f"--components {fitting} or fewer would fit" if fitting else "no size would fit"
        raise UsageError(
            f"lme-sdp can move at most {MOST_VALUES:,} values, and {languages} languages x "
            f"{components} components x {dims} dimensions make {languages * components * dims:,}. "
            f"With these languages {advice}; with these components, at most "
            f"{MOST_VALUES // (components * dims)} languages. --criterion lme-joint has no limit."
        )
    import_extra("cvxpy", "sdp")


def sdp_step(support: Alignment) -> Array:
    """The relaxed margin is only an upper bound, so the true margins have the last word."""
    return safeguard(support, relax(support, ball_radius(support))[1])


def relax(support: Alignment, radius: float) -> tuple[float, Array]:
    """Return a least margin that no step within `radius` can beat, and the relaxation's step."""
    cvxpy = import_extra("cvxpy", "sdp")
    shape = support.models.means.shape
    leads, slopes, curvatures = margin_terms(support)
    # Variables in units of the radius, and margins of their own spread, keep the solver accurate.
    unit = max(leads.max(), 1e-6)
    step = cvxpy.Variable((shape[0] * shape[1], shape[2]))
    squares, least = cvxpy.Variable(shape[0] * shape[1]), cvxpy.Variable()
    gains = radius * slopes @ cvxpy.vec(step, order="C") - radius**2 * curvatures @ squares
    # |step|² <= square, written as |(2 step, square - 1)| <= square + 1.
    cones = cvxpy.SOC(squares + 1, cvxpy.hstack([2 * step, (squares - 1)[:, None]]), axis=1)
    constraints = [(leads + gains) / unit >= least, cvxpy.sum(squares) <= 1, cones]
    problem = cvxpy.Problem(cvxpy.Maximize(least), constraints)
    try:
        problem.solve(solver=cvxpy.CLARABEL, max_threads=1)
    except cvxpy.SolverError as error:
        log.warning("The semidefinite programme was not solved: %s", error)
    if step.value is None:
        return np.inf, np.zeros(shape)
    return float(least.value * unit), radius * step.value.reshape(shape)


def margin_terms(support: Alignment) -> tuple[Array, sparse.csr_array, sparse.csr_array]:
    """The least margins as `leads + slopes @ step - curvatures @ (each Gaussian's step)²`."""
    leads = margins(support.scores)
    nearest = np.argsort(leads, axis=None, kind="stable")[:MOST_MARGINS]
    slopes, curvatures = [], []
    for segment, rival in zip(*np.unravel_index(nearest, leads.shape), strict=True):
        importance = np.zeros((1, support.scores.shape[1]))
        importance[0, [0, rival + 1]] = 1, -1
        counts, first = support.select(np.array([segment])).statistics(importance)
        slopes.append(sparse.csr_array(first.reshape(1, -1)))
        curvatures.append(sparse.csr_array(counts.reshape(1, -1) / 2))
    return leads.ravel()[nearest], sparse.vstack(slopes), sparse.vstack(curvatures)
