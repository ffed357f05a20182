"""Decomposition in the style of SVMlight (Joachims 1999): small working sets on a cached kernel.

All problems share the cache. It holds the whole Gram matrix where that fits in memory. Otherwise it
holds that of the rows furthest from their optimum, and is refilled when they have settled.
"""

import math

import numpy as np

from lid.arrays import Array
from lid.jit import kernel
from lid.svm.design import Design, Picked
from lid.svm.gram import gram
from lid.svm.problem import Epoch, Epochs, SvmProblem

_SIDE = 5  # A working set has this many rows that want a higher score, and as many a lower.
_INNER_SWEEPS = 4
_ROUNDS_PER_REFILL = 8


def cached_rows(design: Design) -> int:
    """Return the number of rows whose Gram matrix takes half the memory."""
    return max(2 * _SIDE, math.isqrt(design.memory // 8))


def decomposition(problem: SvmProblem, tolerance: float, rng: np.random.Generator) -> Epochs:
    design = problem.design
    duals, margins = np.zeros_like(problem.costs), np.zeros_like(problem.costs)
    capacity = cached_rows(design)
    whole = gram(design.rows, design.map) if len(duals) <= capacity else None
    live = np.arange(duals.shape[1])
    while len(live):
        if whole is not None:
            _improve(problem, whole, np.arange(len(duals)), live, duals, margins, 1)
        else:
            shortfalls = 1 - margins
            row_gaps = problem.costs * np.maximum(shortfalls, 0) - duals * shortfalls
            rows = np.sort(np.argsort(-row_gaps[:, live].sum(axis=1), kind="stable")[:capacity])
            cache = gram(Picked(design.rows, rows), design.map)
            _improve(problem, cache, rows, live, duals, margins, _ROUNDS_PER_REFILL)
            del cache
            margins[:, live] = problem.margins(duals[:, live], live)
        gaps = problem.gaps(duals, margins)
        live = np.flatnonzero(gaps > tolerance)
        yield Epoch(duals.copy(), float(gaps.max()))


def _improve(
    problem: SvmProblem,
    cache: Array,
    rows: Array,
    columns: Array,
    duals: Array,
    margins: Array,
    rounds: int,
) -> None:
    """Run working sets on the cached rows, enough in each round to visit half of them."""
    steps = rounds * max(10, len(rows) // (4 * _SIDE))
    for k in columns:
        signs = problem.signs[rows, k]
        bounds, weights = signs * problem.costs[rows, k], signs * duals[rows, k]
        errors = signs * (1 - margins[rows, k])
        box = np.minimum(bounds, 0), np.maximum(bounds, 0)
        _run_working_sets(cache, problem.design.constant**2, *box, weights, errors, steps)
        duals[rows, k], margins[rows, k] = np.abs(weights), 1 - signs * errors


@kernel
def _run_working_sets(
    cache: Array, bias: float, low: Array, high: Array, weights: Array, errors: Array, steps: int
) -> None:
    """Update signed duals and their errors, label minus score, in place."""
    chosen, pulls = np.empty(2 * _SIDE, np.int64), np.empty(2 * _SIDE)
    changes = np.empty(2 * _SIDE)
    for _ in range(steps):
        for slot in range(2 * _SIDE):
            chosen[slot], pulls[slot], changes[slot] = 0, 0.0, 0.0
        for row in range(len(errors)):
            up = errors[row] * (weights[row] < high[row])
            down = -errors[row] * (weights[row] > low[row])
            if (up > pulls[_SIDE - 1]) | (down > pulls[-1]):
                slot = _SIDE - 1 if up > down else 2 * _SIDE - 1
                while slot % _SIDE and pulls[slot - 1] < max(up, down):
                    chosen[slot], pulls[slot] = chosen[slot - 1], pulls[slot - 1]
                    slot -= 1
                chosen[slot], pulls[slot] = row, max(up, down)
        # Slots left empty name row 0, and one more exact step on it does no harm.
        for visit in range(_INNER_SWEEPS * 2 * _SIDE):
            slot = visit % (2 * _SIDE)
            row = chosen[slot]
            error = errors[row]
            for other in range(2 * _SIDE):
                error -= (cache[row, chosen[other]] + bias) * changes[other]
            new = min(max(weights[row] + error / (cache[row, row] + bias), low[row]), high[row])
            changes[slot] += new - weights[row]
            weights[row] = new
        for slot in range(2 * _SIDE):
            change, products = changes[slot], cache[chosen[slot]]
            if change != 0:
                for row in range(len(errors)):
                    errors[row] -= (products[row] + bias) * change
