"""Normalising in the log domain, without the start-up time of scipy.special."""

import numpy as np

from lid.arrays import Array


def log_softmax(scores: Array) -> Array:
    """Along the last axis. A score of -inf stays -inf."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))
