"""Smoothing a sequence of decisions."""

import numpy as np

from lid.arrays import Array


def best_path(scores: Array, cost: float) -> Array:
    """The classes with the highest sum of `scores` (n, classes), less `cost` for each change.

    This is Viterbi's algorithm.
    """
    totals = scores[0]
    leaders = np.zeros(len(scores), int)
    switched = np.zeros(scores.shape, bool)
    for step in range(1, len(scores)):
        leaders[step] = totals.argmax()
        switched[step] = totals < totals.max() - cost
        totals = np.maximum(totals, totals.max() - cost) + scores[step]
    path = np.full(len(scores), totals.argmax())
    for step in range(len(scores) - 1, 0, -1):
        path[step - 1] = leaders[step] if switched[step, path[step]] else path[step]
    return path
