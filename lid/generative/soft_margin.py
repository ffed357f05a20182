"""Soft margin estimation (J. Li, Yuan and Lee 2006): a hinge loss on every segment's margin."""

from functools import partial

import numpy as np
from scipy.special import logsumexp

from lid.arrays import Array
from lid.generative.alignment import Alignment, margin_gradient, margins
from lid.generative.descent import descend

# By default the margin is this many times the median at the start, and no less than LEAST_WIDTH.
WIDTH = 1.5
LEAST_WIDTH = 0.5  # nats a frame
# Sample selection: beyond this many widths a segment's smoothed hinge is as good as zero.
SELECTED_WIDTHS = 2.0
# Frame selection, in nats: see `align`.
FRAME_RANGE = 6.0
SHARPNESS = 6.0
STIFFNESS = 0.4
ITERATIONS = 5


def suited_width(typical_margin: float) -> float:
    return max(WIDTH * typical_margin, LEAST_WIDTH)


def soft_margin_step(alignment: Alignment, width: float) -> Array | None:
    """Learn from the segments that are misclassified or near a margin of this `width`."""
    chosen = margins(alignment.scores).min(axis=1) < SELECTED_WIDTHS * width
    if not chosen.any():
        return None
    labels = alignment.contenders[:, 0]
    counts = np.bincount(labels)
    worth = counts[counts > 0].mean() / counts[labels[chosen]]
    # A segment's squared length as a supervector, which sets an SVM's usual trade-off.
    length = alignment.models.ubm.means.size / alignment.lengths.mean()
    loss = partial(soft_margin_loss, alignment.select(chosen), worth, width, STIFFNESS * length)
    return descend(loss, alignment, width * np.sqrt(len(labels) / length) / 4, ITERATIONS)


def soft_margin_loss(
    alignment: Alignment, worth: Array, width: float, stiffness: float, step: Array
) -> tuple[float, Array]:
    """The smoothed hinge losses, plus the models' divergence from the UBM, and the gradient."""
    shortfalls = SHARPNESS * (1 - margins(alignment.scores_after(step)) / width)
    hinges = np.logaddexp(0, logsumexp(shortfalls, axis=1))
    slopes = -np.exp(shortfalls - hinges[:, None]) * worth[:, None] / width
    shifts = alignment.shifts + step
    pull = stiffness / width**2 * alignment.models.ubm.weights[:, None] * shifts
    value = worth @ hinges / SHARPNESS + np.vdot(pull, shifts) / 2
    return float(value), alignment.gradient(step, margin_gradient(slopes)) + pull
