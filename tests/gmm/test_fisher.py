import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import fractional_matrix_power
from scipy.special import softmax
from scipy.stats import norm

from lid.arrays import Ragged
from lid.gmm.fisher import FisherVectors, soften
from lid.gmm.mixture import Mixture

RNG = np.random.default_rng(0)
MIXTURE = Mixture(RNG.dirichlet([5] * 6), RNG.normal(3, 1, (6, 4)), RNG.uniform(0.3, 2, (6, 4)))
SAMPLE, CLIP = (RNG.normal(3, 1.5, (count, 4)).astype(np.float32) for count in (2000, 700))


def soft_posteriors(frames):
    densities = norm.logpdf(frames[:, None], MIXTURE.means, np.sqrt(MIXTURE.variances))
    return softmax((np.log(MIXTURE.weights) + densities.sum(axis=2)) / 3, axis=1)


def test_a_softened_mixture_has_the_tempered_posteriors():
    joint = soften(MIXTURE, 3).joint_log_likelihoods(CLIP)
    assert_allclose(softmax(joint, axis=1), soft_posteriors(CLIP), atol=1e-5)


def test_vectors_follow_their_definition():
    shares = soft_posteriors(SAMPLE)
    counts = shares.sum(axis=0)
    means = shares.T @ SAMPLE / counts[:, None]
    deviations = np.sqrt(shares.T @ SAMPLE**2 / counts[:, None] - means**2)
    overlap = shares.T @ shares / np.sqrt(np.outer(counts, counts))
    sharpening = fractional_matrix_power(overlap / np.trace(overlap) * 6 + 0.05 * np.eye(6), -0.4)

    own, white = soft_posteriors(CLIP), (CLIP[:, None] - means) / deviations
    sums = np.einsum("tc,tcd->cd", own, np.dstack([white, 0.36 * (white**2 - 1)]))
    values = (sharpening @ (sums / (own.sum(axis=0)[:, None] + 0.05) ** 0.6)).ravel()
    expected = 30 * np.sign(values) * np.sqrt(np.abs(values) / np.abs(values).mean())

    (vector,) = FisherVectors.fit(MIXTURE, SAMPLE, 3).apply(Ragged.of([CLIP]))
    assert_allclose(vector, expected, atol=1)


@pytest.mark.parametrize("clip", [CLIP[:1], CLIP[:50], np.full((5, 4), 127, np.int8)])
def test_a_vector_has_one_length_whatever_the_batch(clip):
    fisher = FisherVectors.fit(MIXTURE, SAMPLE, 3)
    (alone,) = fisher.apply(Ragged.of([clip]))
    assert_array_equal(fisher.apply(Ragged.of([CLIP, clip]))[1], alone)
    assert np.sqrt(np.mean(alone.astype(float) ** 2)) == pytest.approx(30, abs=0.5)


def test_a_clip_with_no_frames_gives_zeros():
    assert not FisherVectors.fit(MIXTURE, SAMPLE, 3).apply(Ragged.of([CLIP[:0]])).any()
