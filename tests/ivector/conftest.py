import numpy as np
import pytest

from lid.gmm.statistics import Statistics
from lid.ivector.model import TotalVariability


@pytest.fixture
def planted():
    """Draw a T, and the statistics of clips that follow it."""

    def draw(clips=12, shape=(40, 30, 23), dtype=np.float64, seed=0):
        rng = np.random.default_rng(seed)
        matrix = 0.2 * rng.normal(size=shape)
        counts = rng.gamma(0.5, 8, (clips, shape[0])) * rng.uniform(0.1, 3, (clips, 1))
        shifts = np.einsum("cfm,bm->bcf", matrix, rng.normal(size=(clips, shape[2])))
        first = counts[:, :, None] * shifts + counts[:, :, None] ** 0.5 * rng.normal(
            size=shifts.shape
        )
        statistics = Statistics(counts.astype(dtype), first.astype(dtype))
        return TotalVariability(matrix.astype(dtype)), statistics

    return draw


@pytest.fixture
def dense():
    """Each clip's precision, right-hand side and i-vector, straight from the definition."""

    def solve(tv, statistics):
        matrix = tv.matrix.astype(float)
        left = np.eye(tv.rank) + np.tensordot(statistics.counts, matrix.mT @ matrix, 1)
        right = np.tensordot(statistics.first, matrix, 2)
        return left, right, np.linalg.solve(left, right[:, :, None])[:, :, 0]

    return solve
