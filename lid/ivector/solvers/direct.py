"""Solvers that build each clip's precision matrix and factor it."""

import math

from lid.arrays import Array
from lid.gmm.statistics import Statistics
from lid.ivector import packed
from lid.ivector.model import project
from lid.ivector.precisions import precisions, product_table, scratch_values
from lid.ivector.solvers.base import Options, Shape, Solver


class Slow(Solver):
    """Keeps nothing: every batch computes each T_c'T_c again."""

    table: Array | None = None

    def __call__(self, statistics: Statistics) -> Array:
        left = precisions(self.matrix, statistics.counts, self.table)
        return packed.solve(left, project(self.matrix, statistics.first)[:, None])[:, 0]

    @staticmethod
    def values(shape: Shape, options: Options) -> tuple[int, int]:
        return scratch_values(shape[0], shape[2]), 2 * packed.size(shape[2])

    @staticmethod
    def operations(shape: Shape, clips: int, batch: int) -> float:
        return _operations(shape, clips, tables=math.ceil(clips / batch))


class Fast(Slow):
    """Keeps every T_c'T_c."""

    def __init__(self, matrix: Array, options: Options) -> None:
        super().__init__(matrix, options)
        self.table = product_table(matrix)

    @staticmethod
    def values(shape: Shape, options: Options) -> tuple[int, int]:
        triangle = packed.size(shape[2])
        return shape[0] * triangle + scratch_values(shape[0], shape[2]), triangle

    @staticmethod
    def operations(shape: Shape, clips: int, batch: int) -> float:
        return _operations(shape, clips, tables=1)


def _operations(shape: Shape, clips: int, tables: int) -> float:
    components, dims, rank = shape
    each = components * (dims * rank + packed.size(rank)) + rank**3 / 2
    return tables * 1.5 * components * dims * rank**2 + clips * each
