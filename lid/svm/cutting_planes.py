"""Three cutting-plane solvers. They differ in where they cut, what they keep and what they return.

Under the hinge loss, the first two make the same cuts until one-slack drops a constraint.
"""

import numpy as np

from lid.arrays import Array
from lid.svm.bundle import Bundles
from lid.svm.losses import LOSSES
from lid.svm.problem import Epoch, Epochs, SvmProblem

_ONE_SLACK_PATIENCE = 50
_OCAS_PATIENCE = 20
_LOOK_AHEAD = 0.1  # How far from the best point towards the model's minimum OCAS cuts next.
_BISECTIONS = 14


def one_slack(problem: SvmProblem, tolerance: float, rng: np.random.Generator) -> Epochs:
    """SVMperf (Joachims 2006): add the most violated constraint, and solve for one shared slack.

    Its answer is always the latest solution, whose objective can rise. It stops when the true loss
    is close to the slack, and it drops constraints that have long been idle.
    """
    model = Bundles(problem, _ONE_SLACK_PATIENCE)
    violations = problem.primal(model.duals, model.margins)
    live = np.arange(len(violations))
    while len(live):
        model.cut(model.margins, live, violations)
        objectives = problem.primal(model.duals, model.margins)
        violations = objectives - model.bounds  # The true loss less the slack.
        live = np.flatnonzero(violations > tolerance * objectives)
        yield Epoch(model.duals.copy(), float((violations / objectives).max()))


def bmrm(problem: SvmProblem, tolerance: float, rng: np.random.Generator) -> Epochs:
    """The bundle method of Teo et al. (2010): cut any convex loss at the model's minimum.

    It keeps every tangent that memory allows, and its answer is the best point that it has met.
    """
    model = Bundles(problem)
    best, least = model.duals.copy(), problem.primal(model.duals, model.margins)
    live = np.arange(len(least))
    while len(live):
        model.cut(model.margins, live, least - model.bounds)
        objectives = problem.primal(model.duals, model.margins)
        best, least = np.where(objectives < least, model.duals, best), np.minimum(objectives, least)
        gaps = 1 - model.bounds / least
        live = np.flatnonzero(gaps > tolerance)
        yield Epoch(best, float(gaps.max()), witness=model.duals.copy())


def ocas(problem: SvmProblem, tolerance: float, rng: np.random.Generator) -> Epochs:
    """Optimised cutting planes (Franc and Sonnenburg 2008): cut near the best point so far.

    A line search from that point to the model's minimum keeps the objective from rising. It needs
    only the margins at both ends, so it costs no pass over the rows.
    """
    model = Bundles(problem, _OCAS_PATIENCE)
    duals, margins = model.duals.copy(), model.margins.copy()
    objectives = problem.primal(duals, margins)
    live = np.arange(len(objectives))
    while len(live):
        ahead = margins + _LOOK_AHEAD * (model.margins - margins)
        model.cut(ahead, live, objectives - model.bounds)
        towards = (model.duals - duals)[:, live], (model.margins - margins)[:, live]
        steps = _line_search(problem, live, margins[:, live], *towards)
        duals[:, live] += steps * towards[0]
        margins[:, live] += steps * towards[1]
        objectives = problem.primal(duals, margins)
        gaps = 1 - model.bounds / objectives
        live = np.flatnonzero(gaps > tolerance)
        yield Epoch(duals.copy(), float(gaps.max()), witness=model.duals.copy())


def _line_search(
    problem: SvmProblem, live: Array, margins: Array, dual_step: Array, margin_step: Array
) -> Array:
    """Bisect the objective's derivative along each problem's step, between 0 and 1."""
    slope, pull = LOSSES[problem.loss].slope, problem.costs[:, live] * margin_step
    start, curvature = np.sum(dual_step * margins, axis=0), np.sum(dual_step * margin_step, axis=0)
    steps = np.zeros(len(live))
    for halving in range(1, _BISECTIONS + 1):
        further = steps + 0.5**halving
        fall = np.einsum("ik,ik->k", pull, slope(margins + further * margin_step))
        steps = np.where(start + further * curvature < fall, further, steps)
    return steps
