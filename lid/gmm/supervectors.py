"""MAP-adapted means, stacked so that a dot product is the KL kernel (Campbell et al. 2006)."""

import numpy as np

from lid.arrays import Array
from lid.errors import UsageError
from lid.gmm.mixture import Mixture
from lid.gmm.statistics import Statistics


def supervectors(mixture: Mixture, statistics: Statistics, relevance: float) -> Array:
    """Return each clip's whitened mean shifts, scaled by the roots of the weights: (B, C*F).

    A component moves half way to its frames once it has `relevance` of them.
    """
    if not relevance > 0:
        raise UsageError(f"The relevance factor must be above 0, not {relevance}.")
    scale = (np.sqrt(mixture.weights) / (statistics.counts + relevance)).astype(np.float32)
    shifts: Array = statistics.first * scale[:, :, None]
    return shifts.reshape(len(statistics), mixture.means.size)
