"""Criteria that raise the least margin of the support set (Jiang, Li and Liu 2006).

The support set is the correctly classified segments nearest to a boundary. Margins could grow
without limit, so each criterion restrains the step in its own way.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import logsumexp

from lid.arrays import Array
from lid.generative.alignment import Alignment, margin_gradient, margins
from lid.generative.descent import descend

SUPPORT_SHARE = 0.2
# The root-mean-square step of a Gaussian in one round, in deviations.
RADIUS = 0.3
# How closely the smooth minimum follows the least margin, in units of the support's widest.
SHARPNESS = 10.0
# The joint criterion's bounds on the two parts of a change of margin, in the same units.
LINEAR_BOUND = 4.0
QUADRATIC_BOUND = 0.5
PENALTY = 10.0
ITERATIONS = 10
LOCAL_MOVES_PER_MODEL = 3
HALVINGS = 12


def support_set(
    alignment: Alignment, epsilon: float | None = None, most: int | None = None
) -> Alignment | None:
    """The segments with margins above zero and up to `epsilon`, or else a share of the smallest."""
    least = margins(alignment.scores).min(axis=1)
    order = np.argsort(least, kind="stable")
    right = order[least[order] > 0]
    share = int(np.ceil(SUPPORT_SHARE * len(order)))
    chosen = (right[:share] if epsilon is None else right[least[right] <= epsilon])[:most]
    return alignment.select(np.sort(chosen)) if len(chosen) else None


def ball_radius(support: Alignment) -> float:
    """The longest step of one round, over all the means together."""
    models, components, _ = support.models.means.shape
    return float(RADIUS * np.sqrt(models * components))


def smooth_worst(values: Array, sharpness: float) -> tuple[float, Array]:
    """A smooth upper bound on `-values.min()`, and its gradient."""
    total = logsumexp(-sharpness * values)
    return float(total / sharpness), -np.exp(-sharpness * values - total)


def local_step(support: Alignment) -> Array:
    """Take the least margin, move one of its two models with the rest fixed, and repeat."""
    step, scores = np.zeros(support.models.means.shape), support.scores
    sharpness = SHARPNESS / _widest(margins(scores))
    reach = ball_radius(support) / np.sqrt(len(step))
    for move in range(LOCAL_MOVES_PER_MODEL * len(step)):
        leads = margins(scores)
        segment, rival = np.unravel_index(leads.argmin(), leads.shape)
        model = support.contenders[segment, rival + 1 if move % 2 else 0]
        own = support.contenders == model
        slopes = margin_gradient(smooth_worst(leads, sharpness)[1])
        direction = -support.gradient(step, slopes * own)
        direction *= reach / max(np.linalg.norm(direction), 1e-30)
        # Only this model's scores change, so the others are left out of the sums.
        alone = step * (np.arange(len(step)) == model)[:, None, None]
        for _ in range(HALVINGS):
            tried = np.where(own, support.scores_after(alone + direction), scores)
            if margins(tried).min() > leads.min():
                step, scores = step + direction, tried
                break
            direction /= 2
    return step


def joint_step(support: Alignment) -> Array:
    """Move all the models at once, within the ball."""
    radius = ball_radius(support)
    step = _descend(partial(joint_loss, support, radius), support)
    return safeguard(support, step * radius / max(float(np.linalg.norm(step)), radius))


def joint_loss(support: Alignment, radius: float, step: Array) -> tuple[float, Array]:
    """The smooth worst margin, with penalties on its two parts and on leaving the ball."""
    unit = _widest(margins(support.scores))
    linear, quadratic = (margins(part) / unit for part in support.parts(step))
    value, slopes = smooth_worst(margins(support.scores) / unit + linear - quadratic, SHARPNESS)
    linear_cost, linear_slopes = _penalty(linear, LINEAR_BOUND)
    quadratic_cost, quadratic_slopes = _penalty(quadratic, QUADRATIC_BOUND)
    ball_cost, ball_slope = _penalty(np.array(np.vdot(step, step) / radius**2), 1)
    _, first = support.statistics(margin_gradient(slopes + linear_slopes) / unit)
    counts, _ = support.statistics(margin_gradient(slopes - quadratic_slopes) / unit)
    gradient = first + (2 * ball_slope / radius**2 - counts[:, :, None]) * step
    return value + linear_cost + quadratic_cost + ball_cost, gradient


def relative_step(support: Alignment) -> Array:
    """Raise the least of `1 - own score / rival's score`, which cannot pass 1 (Liu et al. 2005)."""
    step = _descend(partial(relative_loss, support), support)
    return safeguard(support, step, lambda scores: relative_margins(support, scores))


def relative_margins(support: Alignment, scores: Array) -> Array:
    return np.asarray(margins(scores) / _depths(support, scores)[:, 1:])


def relative_loss(support: Alignment, step: Array) -> tuple[float, Array]:
    """The smooth worst relative margin, and its gradient."""
    unit = _widest(relative_margins(support, support.scores))
    scores = support.scores_after(step)
    value, slopes = smooth_worst(relative_margins(support, scores) / unit, SHARPNESS)
    depths = _depths(support, scores)
    importance = margin_gradient(slopes / (unit * depths[:, 1:]))
    importance[:, 1:] *= depths[:, :1] / depths[:, 1:]
    return value, support.gradient(step, importance)


def safeguard(
    support: Alignment, step: Array, measure: Callable[[Array], Array] = margins
) -> Array:
    """Shorten a step until the least margin rises; smoothing and relaxing do not promise that."""
    linear, quadratic = support.parts(step)
    least = measure(support.scores).min()
    for length in 0.5 ** np.arange(HALVINGS):
        if measure(support.scores + length * linear - length**2 * quadratic).min() > least:
            return np.asarray(length * step)
    return np.zeros_like(step)


def _descend(loss: Callable[[Array], tuple[float, Array]], support: Alignment) -> Array:
    reach = RADIUS * np.sqrt(len(support.models.means)) / 4
    return descend(loss, support, reach, ITERATIONS)


def _widest(leads: Array) -> float:
    return float(leads.min(axis=1).max())


def _penalty(values: Array, bound: float) -> tuple[float, Array]:
    """The mean squared excess of the magnitudes over a bound, and its gradient."""
    excess = np.maximum(np.abs(values) - bound, 0)
    return PENALTY * np.mean(excess**2), 2 * PENALTY * excess * np.sign(values) / np.size(values)


def _depths(support: Alignment, scores: Array) -> Array:
    """How far the log-likelihoods lie below one that no frame reaches, so always above zero."""
    peaks = -np.log(2 * np.pi * support.models.ubm.variances).sum(axis=1) / 2
    return np.asarray(peaks.max() + 1 - support.levels[:, None] - scores)
