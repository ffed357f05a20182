"""Variational Bayes over blocks of w, which is block Gauss-Seidel iteration."""

import numpy as np

from lid.arrays import Array
from lid.gmm.statistics import Statistics
from lid.ivector.model import project
from lid.ivector.solvers.base import Options, Shape
from lid.ivector.solvers.eigen import Eigen
from lid.ivector.solvers.iteration import (
    TILE_ROWS,
    DiagonalBlocks,
    tiles,
    times_block,
    warn_unfinished,
)
from lid.jit import kernel

# Strides at the level of rounding error stop shrinking, and must still end the sweeps.
_LEAST_SHRINKING = 0.1


class VariationalBayes(Eigen):
    """Starts from the eigen solver's answer, and keeps N ∘ Tw up to date as each block changes."""

    def __init__(self, matrix: Array, options: Options) -> None:
        super().__init__(matrix, options)
        self.blocks = DiagonalBlocks(matrix, options)

    def __call__(self, statistics: Statistics) -> Array:
        right = project(self.matrix, statistics.first)
        vectors: Array = right / self.diagonal(statistics.counts)
        inverses = self.blocks.inverses(statistics.counts)
        columns = self.blocks.columns
        on = np.arange(len(right))
        counts = np.ascontiguousarray(statistics.counts.T)
        explained = [
            np.zeros((*self.matrix[at].shape[:2], len(on)), right.dtype)
            for at in tiles(self.matrix)
        ]
        change, changed = vectors.copy(), slice(None)
        stride = np.linalg.norm(vectors, axis=1)
        for _ in range(self.options.max_iterations):
            before = vectors[on]
            for inverse, block in zip(inverses, columns, strict=True):
                pull = self._update(explained, counts, change, changed, block)
                change = times_block(inverse[on], right[on, block] - vectors[on, block] - pull)
                vectors[on, block] += change
                changed = block
            # Strides shrink by a steady ratio, so the error left is the rest of a geometric series.
            last, stride = stride, np.linalg.norm(vectors[on] - before, axis=1)
            allowed = self.options.tolerance * np.linalg.norm(vectors[on], axis=1)
            going = stride**2 > allowed * np.maximum(last - stride, _LEAST_SHRINKING * stride)
            if not going.all():
                on, change, stride = on[going], change[going], stride[going]
                counts = counts.compress(going, axis=1)
                for index, tile in enumerate(explained):
                    explained[index] = tile.compress(going, axis=2)
            if not len(on):
                break
        warn_unfinished(len(on), self.options)
        return vectors

    def _update(
        self, explained: list[Array], counts: Array, change: Array, changed: slice, block: slice
    ) -> Array:
        """Add a change of some columns to N ∘ Tw, and project that on `block`, in one pass."""
        pull = np.zeros((block.stop - block.start, len(change)), change.dtype)
        change = np.ascontiguousarray(change.T)
        for at, tile in zip(tiles(self.matrix), explained, strict=True):
            rows = self.matrix[at].reshape(-1, self.matrix.shape[2])
            _add_weighted(tile, counts[at], (rows[:, changed] @ change).reshape(tile.shape))
            pull += rows[:, block].T @ tile.reshape(len(rows), -1)
        return pull.T

    @staticmethod
    def values(shape: Shape, options: Options) -> tuple[int, int]:
        components, dims, rank = shape
        once, each = DiagonalBlocks.values(shape, options)
        return once + components * rank, each + components * (dims + 2) + 2 * TILE_ROWS + 4 * rank


@kernel
def _add_weighted(sums: Array, counts: Array, shifts: Array) -> None:
    for c in range(sums.shape[0]):
        for f in range(sums.shape[1]):
            for b in range(sums.shape[2]):
                sums[c, f, b] += counts[c, b] * shifts[c, f, b]
