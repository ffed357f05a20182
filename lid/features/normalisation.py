"""Removing the channel and the speaker's average from a clip's frames of speech.

Each function takes the frames and the number of static columns, and comes last in a front end.
Normalising a slice of its output is then the same as normalising that slice of its input.
"""

from collections.abc import Callable
from functools import cache
from statistics import NormalDist

import numpy as np

from lid.arrays import Array
from lid.jit import kernel

WARP_FRAMES = 301
_LEAST_DEVIATION = 1e-5


def standardise(frames: Array, statics: int) -> Array:
    """Give every column zero mean and unit variance."""
    centred = frames - _mean(frames)
    centred *= _inverse_deviation(centred)
    return centred


def standardise_statics(frames: Array, statics: int) -> Array:
    """Centre the cepstra, and scale them and their deltas by the cepstra's deviations."""
    centred = centre(frames, statics)
    centred *= np.tile(_inverse_deviation(centred[:, :statics]), frames.shape[1] // statics)
    return centred


def centre(frames: Array, statics: int) -> Array:
    """Subtract the cepstral mean, which deltas do not see."""
    mean = _mean(frames)
    mean[statics:] = 0
    centred: Array = frames - mean
    return centred


def warp(frames: Array, statics: int) -> Array:
    """Replace each value by the normal quantile of its rank in three seconds around it."""
    width = min(WARP_FRAMES, len(frames))
    columns = np.ascontiguousarray(frames.T)
    warped = np.empty(frames.shape, np.float32)
    _warp(columns, width, _quantiles(width), warped)
    return warped


def _mean(frames: Array) -> Array:
    mean: Array = np.einsum("td->d", frames) / len(frames)
    return mean


def _inverse_deviation(centred: Array) -> Array:
    variance = np.einsum("td,td->d", centred, centred) / len(centred)
    inverse: Array = 1 / np.maximum(np.sqrt(variance), _LEAST_DEVIATION)
    return inverse


@cache
def _quantiles(width: int) -> Array:
    """One for each rank and half rank, as ties share their mean rank."""
    quantile = NormalDist().inv_cdf
    return np.array([quantile(k / (2 * width)) for k in range(1, 2 * width)], np.float32)


@kernel
def _warp(columns: Array, width: int, quantiles: Array, warped: Array) -> None:
    count = columns.shape[1]
    for d in range(len(columns)):
        for t in range(count):
            start = np.uint64(max(0, min(t - width // 2, count - width)))
            value, balance = columns[d, t], np.float32(0)
            for k in range(width):
                other = columns[d, start + np.uint64(k)]
                balance += np.float32(other < value) - np.float32(other > value)
            warped[t, d] = quantiles[width - 1 + int(balance)]


NORMALISATIONS: dict[str, Callable[[Array, int], Array]] = {
    "cmvn": standardise,
    "cmvn-static": standardise_statics,
    "mean": centre,
    "warp": warp,
    "none": lambda frames, statics: frames,
}
