"""Pegasos (Shalev-Shwartz et al. 2007): stochastic subgradient steps on the primal.

With steps of 1/t, the plane is the mean of all the subgradients so far, so it is kept as their sum
and never rescaled. Rows are drawn without replacement: after each epoch, a dual is its row's cost
times the share of epochs in which the row lacked its margin, and needs no clipping.
"""

from itertools import count

import numpy as np

from lid.svm.design import add_block, score_block
from lid.svm.problem import Epoch, Epochs, SvmProblem

_BATCH = 32
_EPOCHS_PER_CHECK = 10


def pegasos(problem: SvmProblem, tolerance: float, rng: np.random.Generator) -> Epochs:
    design = problem.design
    sums = design.zero_planes(problem.signs.shape[1])
    violations, average = np.zeros_like(problem.costs), np.zeros_like(problem.costs)
    rows = np.flatnonzero(problem.costs.any(axis=1))
    seen = 0.0
    for epoch in count(1):
        # Later epochs weigh more, so that the wild first steps are soon forgotten.
        for indices, block in design.shuffled(rows, _BATCH, rng):
            signs = problem.signs[indices]
            scores = score_block(block, design.constant, sums)[:, : signs.shape[1]]
            is_short = signs * scores <= seen
            steps = epoch * is_short * problem.costs[indices]
            add_block(block, design.constant, signs * steps, sums)
            violations[indices] += steps
            seen += epoch * len(indices) / len(rows)
        # The planes jitter about the kink of the loss, and an average of recent ones does not.
        average = average + 5 / (epoch + 4) * (violations / seen - average)
        gap = np.inf
        if epoch % _EPOCHS_PER_CHECK == 0:
            gap = float(problem.gaps(average, problem.margins(average)).max())
        yield Epoch(average, gap)
