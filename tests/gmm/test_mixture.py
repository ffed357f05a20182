import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from lid.arrays import Ragged
from lid.errors import LidError
from lid.gmm.mixture import Mixture
from lid.gmm.posteriors import Posteriors
from lid.gmm.statistics import collect
from lid.gmm.supervectors import supervectors

both_kinds = pytest.mark.parametrize("full", [False, True])


def random_case(full, components=11, dims=5, offset=0.0, seed=0):
    rng = np.random.default_rng(seed)
    covariances = rng.uniform(0.5, 2, (components, dims))
    if full:
        factors = 0.3 * rng.normal(size=(components, dims, dims))
        covariances = factors @ factors.mT + covariances[:, :, None] * np.eye(dims)
    means = offset + 2 * rng.normal(size=(components, dims))
    frames = means[rng.integers(components, size=1500)] + rng.normal(size=(1500, dims))
    mixture = Mixture(rng.dirichlet(np.full(components, 5)), means, covariances)
    return mixture, frames.astype(np.float32)


def reference_joint(mixture, frames):
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    return np.stack([np.log(w) + multivariate_normal(m, c).logpdf(frames) for w, m, c in parts], 1)


@both_kinds
@pytest.mark.parametrize("offset", [0.0, 1000.0])
def test_likelihoods_agree_with_scipy_wherever_the_features_lie(full, offset):
    mixture, frames = random_case(full, offset=offset)
    joint = reference_joint(mixture, frames)

    assert_allclose(mixture.joint_log_likelihoods(frames), joint, atol=1e-4)
    assert_allclose(mixture.log_likelihoods(frames, np.inf), logsumexp(joint, 1), atol=1e-4)
    assert_allclose(mixture.log_likelihoods(frames), logsumexp(joint, 1), atol=5e-3)


@pytest.mark.parametrize("level", [-300, 0, 300])
@pytest.mark.parametrize("components", [1, 7, 64, 77])
def test_posteriors_are_a_softmax_over_the_beam(level, components):
    joint = np.random.default_rng(0).normal(level, 5, (50, components)).astype(np.float32)
    kept = np.where(joint >= joint.max(axis=1, keepdims=True) - 4, joint, -np.inf)
    shares = np.zeros((components, 50), np.float32)

    posteriors = Posteriors.within(4.0, joint)
    posteriors.add_sums(np.eye(50, dtype=np.float32), shares)

    assert_allclose(shares.T, softmax(kept, axis=1), atol=1e-6)
    assert_allclose(posteriors.log_likelihoods, logsumexp(kept, axis=1), atol=1e-4)


def test_gaussian_selection_loses_little():
    mixture, frames = random_case(True, components=100, dims=8)
    exact = logsumexp(reference_joint(mixture, frames), 1)

    lost = exact - mixture.log_likelihoods(frames)

    assert lost.min() > -1e-4 and lost.mean() < 0.01


@both_kinds
def test_statistics_are_centred_and_whitened_posterior_sums(full):
    mixture, frames = random_case(full)
    posteriors = softmax(reference_joint(mixture, frames), axis=1)
    counts = posteriors.sum(axis=0)
    offsets = posteriors.T @ frames - counts[:, None] * mixture.means
    covariances = mixture.covariances if full else mixture.covariances[:, None] * np.eye(5)
    white = np.linalg.solve(np.linalg.cholesky(covariances), offsets[:, :, None])[:, :, 0]

    statistics = collect(mixture, Ragged.of([frames]))

    assert statistics.counts.sum() == pytest.approx(len(frames))
    assert_allclose(statistics.counts[0], counts, atol=0.1)
    assert_allclose(statistics.first[0], white, atol=0.3)


@both_kinds
def test_statistics_add_over_pieces_and_ignore_their_batch(full):
    mixture, frames = random_case(full)

    batch = collect(mixture, Ragged.of([frames[:7], frames[:0], frames[7:], frames]))

    assert not batch.counts[1].any() and not batch.first[1].any()
    assert_allclose(batch.first[:3].sum(axis=0), batch.first[3], atol=2e-3)
    assert_array_equal(batch.first[2], collect(mixture, Ragged.of([frames[7:]])).first[0])


def test_supervector_distance_is_the_kl_bound_between_map_models():
    mixture, frames = random_case(False)
    posteriors = softmax(reference_joint(mixture, frames[:90]), axis=1)
    adapted = (posteriors.T @ frames[:90] + 4 * mixture.means) / (posteriors.sum(0) + 4)[:, None]
    distances = ((adapted - mixture.means) ** 2 / mixture.covariances).sum(axis=1)

    vectors = supervectors(mixture, collect(mixture, Ragged.of([frames[:90], frames[:0]])), 4)

    assert vectors[0] @ vectors[0] == pytest.approx(mixture.weights @ distances, rel=5e-3)
    assert not vectors[1].any()


def test_features_of_another_width_are_refused():
    mixture, frames = random_case(False)
    with pytest.raises(LidError, match=r"have 4 dimensions.*trained on 5"):
        collect(mixture, Ragged.of([frames[:, :4]]))


def test_arrays_that_do_not_match_never_reach_a_kernel():
    with pytest.raises(ValueError, match="do not match"):
        Mixture(np.ones(2), np.zeros((2, 3)), np.ones((2, 3, 2)))


def test_a_singular_covariance_is_named():
    mixture = Mixture(np.ones(1), np.zeros((1, 2)), np.ones((1, 2, 2)))
    with pytest.raises(LidError, match="not positive definite"):
        mixture.log_likelihoods(np.zeros((1, 2)))
