"""Watching a solver's answer improve with time."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lid.svm.design import Design, Picked
from lid.svm.problem import SvmProblem
from lid.svm.solve import AIM, MAX_EPOCHS, SOLVERS, Solution, certify

_SPACING = 2  # Between the epochs that are measured.


def progress(
    problem: SvmProblem, name: str, seconds: float, seed: int = 0
) -> Iterator[tuple[float, Solution]]:
    """Yield the training time so far and the solution, until it converges or time is up.

    The clock stops while a solution is measured.
    """
    solver = SOLVERS[name]
    aim = AIM * solver.tolerance
    _compile(problem, name)
    epochs = solver.run(problem, aim, np.random.default_rng(seed))
    spent, due = 0.0, 1.0
    for count in range(1, MAX_EPOCHS + 1):
        start = time.perf_counter()
        epoch = next(epochs, None)
        spent += time.perf_counter() - start
        if epoch is None:
            return
        is_last = spent >= seconds or count == MAX_EPOCHS
        if count >= due or is_last or epoch.gap <= aim:
            solution, due = certify(problem, epoch), count * _SPACING
            yield spent, solution
            if is_last or solution.gaps.max() <= solver.tolerance:
                return


def _compile(problem: SvmProblem, name: str) -> None:
    """Run one epoch on a row from each side, so that loading the kernels is not timed."""
    bounds = problem.signs * problem.costs
    rows = np.unique([bounds.argmin(axis=0), bounds.argmax(axis=0)])
    design = Design.survey(Picked(problem.design.rows, rows), problem.design.memory)
    small = replace(problem, design=design, signs=problem.signs[rows], costs=problem.costs[rows])
    next(SOLVERS[name].run(small, 1.0, np.random.default_rng(0)))
