"""The diagonal approximation of Glembek et al. (2011)."""

import numpy as np

from lid.arrays import Array
from lid.gmm.statistics import Statistics
from lid.ivector.model import project
from lid.ivector.solvers.base import Options, Shape, Solver


class Eigen(Solver):
    """Keeps only the precision's diagonal in the eigenbasis that training left T in.

    It is exact for a clip that uses the components in the same proportions as the training set.
    """

    def __init__(self, matrix: Array, options: Options) -> None:
        super().__init__(matrix, options)
        self.squares: Array = np.einsum("cfm,cfm->cm", matrix, matrix)

    def __call__(self, statistics: Statistics) -> Array:
        return np.asarray(project(self.matrix, statistics.first) / self.diagonal(statistics.counts))

    def diagonal(self, counts: Array) -> Array:
        return np.asarray(1 + counts @ self.squares)

    @staticmethod
    def values(shape: Shape, options: Options) -> tuple[int, int]:
        return shape[0] * shape[2], 3 * shape[2]
