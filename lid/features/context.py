"""Appending to each frame how its neighbours differ. The static values always come first."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lid.arrays import Array


def shifted_deltas(statics: Array, keep: Array, shifts: range) -> Array:
    """For each frame t in `keep`: c(t), then c(t+s+1) - c(t+s-1) for each of the shifts s."""
    count, width = statics.shape
    padded = clamped(statics, 1 - shifts[0], 1 + shifts[-1])
    deltas = padded[2:] - padded[:-2]
    row, column = deltas.strides
    shifted = as_strided(deltas, (count, len(shifts), width), (row, shifts.step * row, column))
    return np.hstack([statics[keep], shifted[keep].reshape(len(keep), len(shifts) * width)])


def deltas(statics: Array, keep: Array) -> Array:
    """First and second derivatives, by regression over five frames."""
    first = slope(clamped(statics, 4, 4))
    return np.hstack([statics[keep], first[keep + 2], slope(first)[keep]])


def slope(values: Array) -> Array:
    """The regression slope of each run of five frames."""
    slopes: Array = 0.1 * (values[3:-1] - values[1:-3]) + 0.2 * (values[4:] - values[:-4])
    return slopes


def moving_mean(values: Array, width: int) -> Array:
    """The mean of the `width` values around each one of a series. The width is odd."""
    window = np.full(width, 1 / width, values.dtype)
    return np.convolve(clamped(values, width // 2, width // 2), window, "valid")


def clamped(values: Array, before: int, after: int) -> Array:
    """Repeat the first and the last frame."""
    return values.take(np.arange(-before, len(values) + after), axis=0, mode="clip")


CONTEXTS: dict[str, Callable[[Array, Array], Array]] = {
    "sdc": partial(shifted_deltas, shifts=range(0, 19, 3)),  # N-1-3-7
    "centred": partial(shifted_deltas, shifts=range(-6, 7, 2)),
    "deltas": deltas,
    "none": lambda statics, keep: statics[keep],
}
