from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

from lid.errors import LidError
from lid.gmm.mixture import Mixture
from lid.gmm.training import COVARIANCES, VARIANCE_FLOOR, em_step, plan, train_ubm

both_kinds = pytest.mark.parametrize("covariance", COVARIANCES)


def clusters(count=9000, spread=2.0, seed=0):
    rng = np.random.default_rng(seed)
    centres = spread * rng.normal(size=(6, 4))
    noise = rng.normal(size=(count, 4)) @ (np.eye(4) + 0.2)
    return centres, (centres[rng.integers(6, size=count)] + noise).astype(np.float32)


def start(frames, covariance):
    spread = np.ones((6, 4)) if covariance == "diag" else np.tile(np.eye(4), (6, 1, 1))
    return Mixture(np.full(6, 1 / 6), frames[:6].astype(float), spread)


@both_kinds
@pytest.mark.parametrize(("pruning", "tolerance"), [({"beam": np.inf}, 1e-4), ({}, 1e-2)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_em_step_equals_scikit_learns(covariance, pruning, tolerance):
    _, frames = clusters()
    mixture = start(frames, covariance)
    peer = GaussianMixture(
        6,
        covariance_type=covariance,
        max_iter=1,
        reg_covar=0,
        init_params="random",
        weights_init=mixture.weights,
        means_init=mixture.means,
        precisions_init=mixture.covariances,
    ).fit(frames.astype(float))

    blocks = [lambda: frames[:4000], lambda: frames[4000:]]
    updated = em_step(mixture, blocks, full=covariance == "full", **pruning)

    assert_allclose(updated.weights, peer.weights_, atol=tolerance)
    assert_allclose(updated.means, peer.means_, atol=tolerance)
    assert_allclose(updated.covariances, peer.covariances_, atol=tolerance)


@both_kinds
def test_the_likelihood_never_falls(covariance):
    _, frames = clusters()
    mixture, likelihoods = start(frames, covariance), []
    for _ in range(8):
        likelihoods.append(mixture.log_likelihoods(frames, np.inf).mean(dtype=float))
        mixture = em_step(mixture, [lambda: frames], full=covariance == "full")

    assert (np.diff(likelihoods) > 0).all()


def test_growing_finds_every_cluster_and_full_covariances_fit_better():
    centres, frames = clusters(spread=4)

    diagonal, full = (train_ubm(frames, 13, covariance) for covariance in COVARIANCES)

    assert diagonal.components == full.components == 13
    assert np.linalg.norm(centres[:, None] - full.means, axis=2).min(axis=1).max() < 2.5
    assert full.log_likelihoods(frames).mean() > diagonal.log_likelihoods(frames).mean()


@both_kinds
def test_threads_give_the_same_bits(covariance):
    _, frames = clusters()
    with ThreadPoolExecutor(3) as pool:
        threaded = train_ubm(frames, 8, covariance, map=pool.map)

    assert threaded.fingerprint == train_ubm(frames, 8, covariance).fingerprint


@both_kinds
@pytest.mark.parametrize(
    "fault", ["constant column", "copied column", "repeated frame", "all equal"]
)
def test_collapsed_covariances_are_floored(covariance, fault):
    _, frames = clusters(400)
    if fault == "copied column":
        frames[:, 1] = frames[:, 0]
    else:
        spoilt = {"constant column": np.s_[:, 1], "repeated frame": np.s_[:300], "all equal": ...}
        frames[spoilt[fault]] = 3.3

    mixture = train_ubm(frames, 32, covariance)

    least = np.linalg.eigvalsh(mixture.covariances) if mixture.is_full else mixture.covariances
    assert least.min() >= 0.99 * VARIANCE_FLOOR * min(1, frames[:, 0].var(dtype=float) or 1)
    assert mixture.components == 32 and mixture.weights.sum() == pytest.approx(1)
    assert np.isfinite(mixture.log_likelihoods(frames)).all()


def test_a_starved_component_is_replaced():
    _, frames = clusters()
    mixture = start(frames, "diag")
    mixture.means[2] = 100

    updated = em_step(mixture, [lambda: frames])

    assert updated.components == 6 and np.abs(updated.means).max() < 10


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_features_that_are_not_numbers_are_refused(value):
    _, frames = clusters()
    frames[5000, 1] = value
    with pytest.raises(LidError, match="NaN"):
        train_ubm(frames, 4)


def test_too_little_speech_is_refused_with_the_amounts():
    with pytest.raises(LidError, match=r"at least 2560 frames.*there are 900.*--components"):
        plan(256, "diag", 900)
