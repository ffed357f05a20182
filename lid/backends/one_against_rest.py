"""From a problem of many classes to binary SVM problems, and from their planes back to scorers."""

import numpy as np

from lid.arrays import Array
from lid.backends.linear import Linear, Scorer
from lid.backends.problem import Problem
from lid.svm.design import Design
from lid.svm.problem import SvmProblem


def one_against_rest(
    problem: Problem, cost: float = 1.0, loss: str = "hinge", balance: bool = True
) -> tuple[SvmProblem, Array]:
    """Pose a binary problem for each class of each subset.

    Also returns which were posed, (subsets, classes): a fold may lack either side of one.
    """
    members = problem.labels[:, None] == np.arange(problem.class_count)
    sides = np.where(members, np.int8(1), np.int8(-1))[:, None] * problem.subsets.T[:, :, None]
    posed = np.asarray((sides > 0).any(axis=0) & (sides < 0).any(axis=0))
    design = Design.survey(problem.rows, problem.memory, problem.map)
    return SvmProblem.of(design, sides[:, posed], cost, loss, balance), posed


def linear_scorers(planes: Array, biases: Array, posed: Array) -> list[Scorer]:
    """Deal the planes out to their subsets. A class with no plane is always on the far margin."""
    columns = np.split(np.arange(posed.sum()), np.cumsum(posed.sum(axis=1))[:-1])
    scorers: list[Scorer] = []
    for classes, chosen in zip(posed, columns, strict=True):
        weights = np.zeros((len(planes), len(classes)), np.float32)
        bias = np.full(len(classes), -1, np.float32)
        weights[:, classes], bias[classes] = planes[:, chosen], biases[chosen]
        scorers.append(Linear(weights, bias))
    return scorers
