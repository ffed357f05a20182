"""The model that cutting-plane solvers minimise: tangents that bound the summed loss from below.

A tangent is held as its weights on the rows and its margins on them, never as a vector. So memory
does not grow with the dimension, and every solver has duals, which pushed GMMs need.
"""

import numpy as np

from lid.arrays import Array
from lid.jit import kernel
from lid.svm.losses import LOSSES
from lid.svm.problem import SvmProblem

_MOST_TANGENTS = 1000


class Bundles:
    """Each problem's model, and its minimum: `duals`, their `margins`, and its value, `bounds`.

    A tangent that has had no weight for `patience` cuts in a row is dropped.
    """

    def __init__(self, problem: SvmProblem, patience: float = np.inf) -> None:
        rows, columns = problem.costs.shape
        capacity = min(max(problem.design.memory // (16 * rows * columns), 4), _MOST_TANGENTS)
        self._problem = problem
        self._each = [_Bundle(rows, capacity, patience) for _ in range(columns)]
        self.duals, self.margins = np.zeros((2, rows, columns))
        self.bounds = np.zeros(columns)

    def cut(self, margins: Array, live: Array, slack: Array) -> None:
        """Add the `live` problems' tangents at these margins, and minimise well within `slack`."""
        problem = self._problem
        tangents = problem.costs * LOSSES[problem.loss].slope(margins)
        offsets = problem.offsets(tangents)
        for k, products in zip(live, problem.margins(tangents[:, live], live).T, strict=True):
            self._each[k].add(tangents[:, k], products, offsets[k])
            self.duals[:, k], self.margins[:, k] = self._each[k].minimise(slack[k] / 100)
        self.bounds = problem.dual(self.duals, self.margins)


class _Bundle:
    """One problem's tangents, and the mixture of them that is the model's minimum."""

    def __init__(self, rows: int, capacity: int, patience: float) -> None:
        self.duals, self.margins = np.zeros((2, capacity, rows), np.float32)
        self.products = np.zeros((capacity, capacity))
        self.offsets, self.shares, self.idle = np.zeros((3, capacity))
        self.patience = patience
        # No loss is negative, so the first tangent is zero.
        self.size, self.shares[0] = 1, 1.0

    def add(self, duals: Array, margins: Array, offset: float) -> None:
        slot = int(self.idle.argmax())
        if self.idle[slot] < self.patience and self.size < len(self.shares):
            slot, self.size = self.size, self.size + 1
        elif not self.idle[slot]:
            slot = self._merge_lightest()
        self._put(slot, duals, margins, offset)

    def minimise(self, accuracy: float) -> tuple[Array, Array]:
        shares = self.shares[: self.size]
        _mix(self.products, self.offsets, shares, accuracy)
        self.idle[: self.size] = np.where(shares > 0, 0, self.idle[: self.size] + 1)
        used = np.flatnonzero(shares)
        return shares[used] @ self.duals[used], shares[used] @ self.margins[used]

    def _merge_lightest(self) -> int:
        """Free a slot and keep the minimum: a mixture of lower bounds is a lower bound."""
        freed, kept = pair = np.argsort(self.shares)[:2]
        total = self.shares[pair].sum()
        mix = self.shares[pair] / total
        offset = float(mix @ self.offsets[pair])
        self._put(kept, mix @ self.duals[pair], mix @ self.margins[pair], offset)
        self.shares[pair] = 0, total
        return int(freed)

    def _put(self, slot: int, duals: Array, margins: Array, offset: float) -> None:
        self.duals[slot], self.margins[slot] = duals, margins
        self.offsets[slot], self.idle[slot] = offset, 0
        products = np.einsum("ti,i->t", self.duals[: self.size], margins, dtype=np.float64)
        self.products[slot, : self.size] = self.products[: self.size, slot] = products


@kernel
def _mix(products: Array, offsets: Array, shares: Array, accuracy: float) -> None:
    """Maximise s·offsets - s'·products·s / 2 on the simplex, by moving weight within pairs."""
    size = len(shares)
    gains = np.empty(size)
    for i in range(size):
        gains[i] = offsets[i]
        for j in range(size):
            gains[i] -= products[i, j] * shares[j]
    for _ in range(2000):
        taker, mean_gain = 0, 0.0
        for i in range(size):
            mean_gain += shares[i] * gains[i]
            if gains[i] > gains[taker]:
                taker = i
        if gains[taker] - mean_gain <= accuracy:
            return
        giver, moved, best = taker, 0.0, 0.0
        for i in range(size):
            lead = gains[taker] - gains[i]
            if shares[i] > 0 and lead > 0:
                curvature = products[taker, taker] + products[i, i] - 2 * products[taker, i]
                step = shares[i] if lead >= shares[i] * curvature else lead / curvature
                if step * (lead - step * curvature / 2) > best:
                    giver, moved, best = i, step, step * (lead - step * curvature / 2)
        shares[taker] += moved
        shares[giver] -= moved
        for i in range(size):
            gains[i] -= moved * (products[taker, i] - products[giver, i])
