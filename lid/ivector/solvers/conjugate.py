"""Conjugate gradients, which need only products with T."""

import math

import numpy as np

from lid.arrays import Array
from lid.gmm.statistics import Statistics
from lid.ivector.model import project
from lid.ivector.solvers.base import Options, Shape
from lid.ivector.solvers.eigen import Eigen
from lid.ivector.solvers.iteration import TILE_ROWS, dots, exceeds, times_precision, warn_unfinished

_ITERATIONS_TO_EXACT = 12
# A pass over T for a few clips waits on memory for as long as this many clips would compute.
_PASS_CLIPS = 8


class ConjugateGradient(Eigen):
    """Preconditioned with the eigen solver's diagonal."""

    def __call__(self, statistics: Statistics) -> Array:
        right = project(self.matrix, statistics.first)
        diagonal = self.diagonal(statistics.counts)
        vectors, residual, direction = np.zeros_like(right), right.copy(), right / diagonal
        energy = dots(residual, direction)
        for _ in range(self.options.max_iterations):
            on = exceeds(residual, right, self.options)
            if not on.any():
                break
            image = times_precision(self.matrix, statistics.counts[on], direction[on])
            step = energy[on] / dots(direction[on], image)
            vectors[on] += step * direction[on]
            residual[on] -= step * image
            descent = residual[on] / diagonal[on]
            remaining = dots(residual[on], descent)
            direction[on] = descent + remaining / energy[on] * direction[on]
            energy[on] = remaining
        warn_unfinished(exceeds(residual, right, self.options).sum(), self.options)
        return vectors

    @staticmethod
    def values(shape: Shape, options: Options) -> tuple[int, int]:
        components, _, rank = shape
        return components * rank, 2 * TILE_ROWS + components + 10 * rank

    @staticmethod
    def operations(shape: Shape, clips: int, batch: int) -> float:
        waiting = _PASS_CLIPS * math.ceil(clips / batch)
        return (clips + waiting) * (2 * _ITERATIONS_TO_EXACT + 1) * math.prod(shape)
