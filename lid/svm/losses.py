"""Convex losses of a margin, each with what a duality gap needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lid.arrays import Array


@dataclass(frozen=True)
class Loss:
    """For every share s of a row's cost, `value(m) >= offset(s) - s * m`, equal at `slope(m)`."""

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]  # The negative derivative.
    offset: Callable[[Array], Array]


def _hinge(margins: Array) -> Array:
    return np.asarray(np.maximum(1 - margins, 0))


def _entropy(shares: Array) -> Array:
    both = np.clip([shares, 1 - shares], 1e-30, 1)
    return np.asarray(-(both * np.log(both)).sum(axis=0))


LOSSES = {
    "hinge": Loss(_hinge, lambda margins: margins < 1, lambda shares: shares),
    "squared-hinge": Loss(
        lambda margins: _hinge(margins) ** 2,
        lambda margins: 2 * _hinge(margins),
        lambda shares: shares - shares**2 / 4,
    ),
    "logistic": Loss(
        lambda margins: np.logaddexp(0, -margins),
        lambda margins: (1 - np.tanh(margins / 2)) / 2,
        _entropy,
    ),
}
