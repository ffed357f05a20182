from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm

from lid.arrays import Ragged
from lid.errors import UsageError
from lid.generative.hmm import AdaptedModels, shortlist
from lid.gmm.mixture import Mixture


def random_models(rng, states=3, per_state=2, dims=4, models=3, beam=60.0):
    components = states * per_state
    ubm = Mixture(
        rng.dirichlet(np.full(components, 5.0)),
        3 + rng.normal(size=(components, dims)),
        rng.uniform(0.5, 2, (components, dims)),
    )
    means = ubm.means + 0.4 * rng.normal(size=(models, components, dims))
    moves = rng.dirichlet(np.ones(states), (models, states))
    return AdaptedModels(ubm, means, np.repeat(np.arange(states), per_state), moves, beam)


def mixture_log_likelihoods(ubm, means, frames):
    densities = norm.logpdf(frames[:, None], means, np.sqrt(ubm.variances)).sum(axis=2)
    return logsumexp(densities + np.log(ubm.weights), axis=1)


@pytest.mark.parametrize("seed", range(4))
def test_paths_and_likelihoods_agree_with_hmmlearn(seed):
    rng = np.random.default_rng(seed)
    models = random_models(rng)
    frames = 3 + 1.5 * rng.normal(size=(1 + 40 * seed, 4))

    decoding = models.decode(*shortlist(models.ubm, frames, models.beam))

    level = mixture_log_likelihoods(models.ubm, models.ubm.means, frames).sum()
    for m, means in enumerate(models.means):
        peer = GMMHMM(3, 2)
        peer.startprob_, peer.transmat_ = models.state_weights, models.transitions[m]
        peer.weights_ = models.ubm.weights.reshape(3, 2) / models.state_weights[:, None]
        peer.means_, peer.covars_ = means.reshape(3, 2, 4), models.ubm.variances.reshape(3, 2, 4)
        total, path = peer.decode(frames)
        assert_array_equal(decoding.paths[:, m], path)
        assert_allclose(decoding.scores[m] * len(frames) + level, total, atol=1e-3)


def test_one_state_is_a_gmm():
    rng = np.random.default_rng(0)
    hmms = random_models(rng)
    frames = 3 + rng.normal(size=(200, 4))

    scores = AdaptedModels(hmms.ubm, hmms.means, beam=60.0).apply(Ragged.of([frames]))

    level = mixture_log_likelihoods(hmms.ubm, hmms.ubm.means, frames)
    expected = [(mixture_log_likelihoods(hmms.ubm, m, frames) - level).mean() for m in hmms.means]
    assert_allclose(scores[0], expected, atol=1e-5)
    assert_allclose(AdaptedModels(hmms.ubm, hmms.means).apply(Ragged.of([frames])), scores, 0.02)


def test_empty_rows_and_far_outliers_give_finite_scores():
    models = random_models(np.random.default_rng(0), beam=5.0)

    scores = models.apply(Ragged.of([np.empty((0, 4)), np.full((3, 4), 1e4)]))

    assert_array_equal(scores[0], 0)
    assert np.isfinite(scores).all()


@pytest.mark.parametrize(
    "damage",
    [{"means": np.zeros((3, 5, 4))}, {"states": np.arange(6)}, {"transitions": np.ones((2, 3, 3))}],
)
def test_arrays_that_would_lead_a_kernel_astray_are_refused(damage):
    with pytest.raises(ValueError, match="do not fit"):
        replace(random_models(np.random.default_rng(0)), **damage)


def test_a_full_covariance_ubm_is_refused():
    ubm = Mixture(np.ones(1), np.zeros((1, 2)), np.eye(2)[None])
    with pytest.raises(UsageError, match="diagonal"):
        AdaptedModels(ubm, ubm.means[None])
