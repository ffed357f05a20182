import numpy as np
import pytest
from numpy.testing import assert_allclose

from lid.arrays import Ragged
from lid.backends.one_against_rest import one_against_rest
from lid.backends.problem import Problem
from lid.generative.pushed import push, row_weights
from lid.gmm.mixture import Mixture
from lid.svm.solve import solve

LABELS = np.repeat([0, 1, 2], [10, 20, 30])


@pytest.fixture
def ubm():
    rng = np.random.default_rng(0)
    means = 30 * np.eye(3, 4) + rng.normal(size=(3, 4))
    return Mixture(np.array([0.5, 0.3, 0.2]), means, rng.uniform(0.5, 2, (3, 4)))


@pytest.fixture
def rows():
    return (np.random.default_rng(1).normal(size=(60, 12)) + np.eye(3, 12)[LABELS]) / 4


def supervectors(ubm, pushed):
    shifts = (pushed.models.means - ubm.means) * np.sqrt(ubm.weights[:, None] / ubm.variances)
    return shifts.reshape(2, 3, 12)


def test_model_and_anti_model_rebuild_the_plane(ubm, rows):
    problem, posed = one_against_rest(Problem.of(rows, LABELS))
    duals = row_weights(problem, "converged")

    (pushed,) = push(ubm, problem, duals, posed)

    models, anti_models = supervectors(ubm, pushed)
    positive, negative = ((duals * (problem.signs == side)).sum(axis=0) for side in (1, -1))
    assert_allclose(
        models.T * positive - anti_models.T * negative, solve(problem).planes, atol=1e-3
    )


def test_uniform_weights_give_class_means_and_a_missing_class_is_the_ubm(ubm, rows):
    subsets = np.array([LABELS != 1, LABELS >= 0])
    problem, posed = one_against_rest(Problem.of(rows, LABELS, subsets=subsets))

    fold, whole = push(ubm, problem, row_weights(problem, "uniform"), posed)

    assert_allclose(supervectors(ubm, whole)[0, 1], rows[LABELS == 1].mean(axis=0), atol=1e-5)
    assert_allclose(supervectors(ubm, whole)[1, 1], rows[LABELS != 1].mean(axis=0), atol=1e-5)
    assert_allclose(supervectors(ubm, fold)[1, 0], rows[LABELS == 2].mean(axis=0), atol=1e-5)
    assert_allclose(supervectors(ubm, fold)[:, 1], 0, atol=1e-5)


def test_early_weights_lie_between_uniform_and_converged(rows):
    problem, _ = one_against_rest(Problem.of(rows, LABELS))

    kinds = ("uniform", "early", "converged")
    spreads = [(row_weights(problem, kind) / problem.costs).std() for kind in kinds]

    assert spreads[0] < spreads[1] < spreads[2]


def test_scores_are_mean_frame_log_likelihood_ratios(ubm, rows):
    problem, posed = one_against_rest(Problem.of(rows, LABELS))
    (pushed,) = push(ubm, problem, problem.costs, posed)
    frames = (ubm.means[[0, 1, 2, 0]] + rows[:4, :4]).astype(np.float32)

    means = pushed.models.means
    each = [Mixture(ubm.weights, m, ubm.variances).log_likelihoods(frames).mean() for m in means]

    assert_allclose(
        pushed.apply(Ragged.of([frames]))[0], np.subtract(each[:3], each[3:]), atol=1e-3
    )
