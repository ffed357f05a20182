"""Block Jacobi iteration: every block of w is updated from the same residual."""

import numpy as np

from lid.arrays import Array
from lid.gmm.statistics import Statistics
from lid.ivector.model import project
from lid.ivector.solvers.base import Options, Shape, Solver
from lid.ivector.solvers.iteration import (
    TILE_ROWS,
    DiagonalBlocks,
    dots,
    exceeds,
    times_block,
    times_precision,
    warn_unfinished,
)


class Jacobi(Solver):
    """A step that would pass the minimum along its line stops there, so it cannot diverge."""

    def __init__(self, matrix: Array, options: Options) -> None:
        super().__init__(matrix, options)
        self.blocks = DiagonalBlocks(matrix, options)

    def __call__(self, statistics: Statistics) -> Array:
        right = project(self.matrix, statistics.first)
        inverses = self.blocks.inverses(statistics.counts)
        vectors, residual = np.zeros_like(right), right.copy()
        for _ in range(self.options.max_iterations):
            on = exceeds(residual, right, self.options)
            if not on.any():
                break
            pairs = zip(inverses, self.blocks.columns, strict=True)
            change = np.hstack(
                [times_block(inverse[on], residual[on, at]) for inverse, at in pairs]
            )
            image = times_precision(self.matrix, statistics.counts[on], change)
            damping = np.minimum(1, dots(change, residual[on]) / dots(change, image))
            vectors[on] += damping * change
            residual[on] -= damping * image
        warn_unfinished(exceeds(residual, right, self.options).sum(), self.options)
        return vectors

    @staticmethod
    def values(shape: Shape, options: Options) -> tuple[int, int]:
        once, each = DiagonalBlocks.values(shape, options)
        return once, each + 2 * TILE_ROWS + shape[0] + 8 * shape[2]
