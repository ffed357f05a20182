"""Whether some evidence predicts the labels of speakers that it was not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from lid.arrays import Array

# Given targets (clips, classes), the scores of each clip from other speakers' targets alone.
Predictor = Callable[[Array], Array]

PERMUTATIONS = 1999
_ENOUGH_EXCEEDANCES = 30  # Besag and Clifford's rule for stopping once p is clearly large.
_RIDGE = 1.0
_INTERCEPT = 1e4  # Without a free one, centring lets a held-out clip be told from the rest's sum.


@dataclass(frozen=True)
class Prediction:
    accuracy: float  # The mean over classes.
    chance: float
    p_value: float
    clips: int


def ridge_predictor(kernel: Array, speakers: Array) -> Predictor:
    """Kernel ridge regression, leaving out one speaker at a time, in closed form."""
    inverse = linalg.inv(kernel + _INTERCEPT + _RIDGE * np.eye(len(kernel)))
    smoother = np.eye(len(kernel), dtype=np.float32)
    for speaker in np.unique(speakers):
        rows = np.flatnonzero(speakers == speaker)
        smoother[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], inverse[rows])
    return smoother.__matmul__


def value_predictor(values: Array, speakers: Array) -> Predictor:
    """Each clip gets the votes of the other speakers' clips with its value."""
    same_value = _membership(values)
    same_both = _membership(values * (speakers.max() + 1) + speakers)

    def votes(targets: Array) -> Array:
        everyone, own = (group @ (group.T @ targets) for group in (same_value, same_both))
        return np.asarray(everyone - own)

    return votes


def permutation_test(
    predict: Predictor, labels: Array, speakers: Array, rng: np.random.Generator
) -> Prediction:
    """Compare the balanced accuracy with that under shuffled labels.

    A speaker's clips sound alike, so shuffling clip by clip would take the luck of a few voices
    for a leak. Instead, speakers with equally many labels swap them.
    """
    classes, labels = np.unique(labels, return_inverse=True)
    cells, cell_of = np.unique(speakers * len(classes) + labels, return_inverse=True)
    cell_speakers, cell_labels = np.divmod(cells, len(classes))
    widths = np.bincount(cell_speakers)[cell_speakers]
    # Each is (speakers, width): the cells of the speakers who have that many labels.
    alike = [np.flatnonzero(widths == width).reshape(-1, width) for width in np.unique(widths)]
    accuracy = _balanced_accuracy(predict, labels)
    draws = exceedances = 0
    while draws < PERMUTATIONS and exceedances < _ENOUGH_EXCEEDANCES:
        for rows in alike:
            cell_labels[rows] = rng.permuted(rng.permutation(cell_labels[rows]), axis=1)
        exceedances += _balanced_accuracy(predict, cell_labels[cell_of]) >= accuracy - 1e-9
        draws += 1
    return Prediction(accuracy, 1 / len(classes), (exceedances + 1) / (draws + 1), len(labels))


def _balanced_accuracy(predict: Predictor, labels: Array) -> float:
    counts = np.bincount(labels)
    scores = predict(np.diag(1 / counts).astype(np.float32)[labels])
    best = scores >= scores.max(axis=1, keepdims=True) - 1e-7
    # A tie shares its credit, so that evidence with nothing to say scores chance.
    credit = best[np.arange(len(labels)), labels] / best.sum(axis=1)
    return float(np.mean(np.bincount(labels, credit) / counts))


def _membership(groups: Array) -> Any:
    columns = np.unique(groups, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), columns)))
