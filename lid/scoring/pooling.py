"""From the raw scores of chunks to those of clips."""

import numpy as np

from lid.arrays import Array


def pool(raw: Array, seconds: Array, owners: Array, count: int) -> tuple[Array, Array]:
    """Each owner's mean of its rows in `raw` (members, rows, columns), and its seconds."""
    totals = np.bincount(owners, seconds, count)
    pooled = np.zeros((count, raw.shape[0], raw.shape[2]))
    np.add.at(pooled, owners, raw.swapaxes(0, 1) * (seconds / totals[owners])[:, None, None])
    return pooled.swapaxes(0, 1), totals
