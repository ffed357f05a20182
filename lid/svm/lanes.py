"""Products of CSR rows with many planes at once.

The planes' weights for one column lie side by side, padded to whole groups of 16, so that the
innermost loops run over whole cache lines.
"""

from typing import Any

import numpy as np

from lid.arrays import Array
from lid.jit import inner_kernel, kernel

_LANES = 16


def padded_zeros(rows: int, columns: int) -> Array:
    """Each group starts on a 64-byte boundary, and so fills one cache line instead of two."""
    width = -(-columns // _LANES) * _LANES
    buffer = np.zeros(rows * width + _LANES, np.float32)
    start = -buffer.ctypes.data // 4 % _LANES
    return buffer[start : start + rows * width].reshape(rows, width)


def padded(matrix: Array) -> Array:
    result = padded_zeros(*matrix.shape)
    result[:, : matrix.shape[1]] = matrix
    return result


def parts(block: Any) -> tuple[Array, Array, Array]:
    return block.indptr, block.indices, block.data


@inner_kernel
def score_row(csr: tuple[Array, ...], row: int, planes: Array, scores: Array) -> None:
    """Leave a row's product with each plane in `scores`."""
    starts, columns, values = csr
    scores.fill(0)
    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        column, value = np.uint64(columns[entry]), values[entry]
        for k in range(planes.shape[1]):
            scores[k] += value * planes[column, k]


@inner_kernel
def add_row(csr: tuple[Array, ...], row: int, weights: Array, planes: Array) -> None:
    """Add a row to each plane, with that plane's weight."""
    starts, columns, values = csr
    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        column, value = np.uint64(columns[entry]), values[entry]
        for k in range(planes.shape[1]):
            planes[column, k] += value * weights[k]


@kernel
def score_rows(csr: tuple[Array, ...], planes: Array) -> Array:
    scores = np.empty((len(csr[0]) - 1, planes.shape[1]), np.float32)
    for row in range(len(scores)):
        score_row(csr, row, planes, scores[row])
    return scores


@kernel
def add_rows(csr: tuple[Array, ...], weights: Array, planes: Array) -> None:
    for row in range(len(weights)):
        add_row(csr, row, weights[row], planes)
