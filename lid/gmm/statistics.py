"""Baum-Welch statistics: all that later stages need to know of a clip's frames."""

from dataclasses import dataclass

import numpy as np

from lid.arrays import Array, Ragged
from lid.gmm.mixture import Mixture


@dataclass(frozen=True)
class Statistics:
    """Soft frame `counts` (B, C) and `first`-order sums (B, C, F) of a batch of clips.

    The sums are centred on each component's mean and whitened by its covariance, so their users
    need not know whether that is diagonal or full. Statistics of a clip's pieces add up.
    """

    counts: Array
    first: Array

    def __post_init__(self) -> None:
        if self.counts.shape != self.first.shape[:-1]:
            raise ValueError("the counts and the first-order statistics do not match")

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, clips: slice | Array) -> Statistics:
        return Statistics(self.counts[clips], self.first[clips])


def collect(mixture: Mixture, frames: Ragged) -> Statistics:
    """Return the statistics of each clip's frames, which do not depend on the rest of the batch."""
    counts = np.empty((len(frames), mixture.components), np.float32)
    first = np.empty((*counts.shape, mixture.dims), np.float32)
    for index, clip in enumerate(frames):
        sums = np.zeros((mixture.components, 1 + mixture.dims), np.float32)
        for expanded, posteriors in mixture.align(clip):
            posteriors.add_sums(expanded, sums)
        counts[index] = sums[:, 0]
        first[index] = mixture.whiten(sums[:, 1:] - sums[:, :1] * mixture.centred_means)
    return Statistics(counts, first)
