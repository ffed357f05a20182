"""What a classifier is given to learn from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from lid.arrays import DEFAULT_MEMORY, Array, Map, Rows
from lid.stored import Stored


class Checkpoint(Protocol):
    """Returns `compute()`, or what it returned under this name in a run that was cut short."""

    def __call__[State: Stored](self, name: str, compute: Callable[[], State], /) -> State: ...


def no_checkpoint[State: Stored](name: str, compute: Callable[[], State], /) -> State:
    return compute()


@dataclass(frozen=True)
class Problem:
    """Labelled rows, and the subsets of them to fit one scorer each to.

    A subset may lack a class. Its scores for that class are not used, but must be finite.
    """

    rows: Rows  # Vectors, or `Ragged` frames for a classifier of frames.
    labels: Array  # (n,) class numbers.
    class_count: int
    subsets: Array  # (subsets, n) bool; the last one makes the final model.
    speakers: Array  # (n,) numbers. Rows of one speaker are held out together.
    unlabelled: Rows | None = None
    map: Map = map
    memory: int = DEFAULT_MEMORY
    seed: int = 0
    checkpoint: Checkpoint = no_checkpoint

    @classmethod
    def of(cls, rows: Rows, labels: Array, **rest: Any) -> Problem:
        """One subset with every row, each row its own speaker."""
        count = len(labels)
        whole: dict[str, Any] = {"subsets": np.ones((1, count), bool), "speakers": np.arange(count)}
        return cls(rows, labels, int(labels.max()) + 1, **(whole | rest))

    def balanced_weights(self, speaker_damping: float) -> Array:
        """(subsets, n) weights that sum to 1 in each subset and give its classes equal shares.

        Within a class, a row whose speaker has n rows counts as n ** -speaker_damping.
        """
        _, speakers, counts = np.unique(self.speakers, return_inverse=True, return_counts=True)
        weights: Array = self.subsets * counts[speakers] ** -float(speaker_damping)
        for row, subset in zip(weights, self.subsets, strict=True):
            totals = np.bincount(self.labels, row)
            row[subset] /= totals[self.labels[subset]] * np.count_nonzero(totals)
        return weights
