import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from lid.backends.gaussian import Cosine, Gaussian, lda, wccn
from lid.backends.problem import Problem


def blobs(count=200, dims=6, classes=4, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    noise = rng.normal(size=(count, dims)) * rng.uniform(0.5, 2, dims)
    return 50 + spread * rng.normal(size=(classes, dims))[labels] + noise, labels


def scatters(vectors, labels):
    means = np.array([vectors[labels == label].mean(axis=0) for label in np.unique(labels)])
    return np.cov((vectors - means[labels]).T, bias=True), np.cov(means.T, bias=True)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("normalise", [False, True])
def test_gaussian_posteriors_equal_scikit_learns(normalise):
    vectors, labels = blobs(1200)
    scores = (
        Gaussian(shrinkage=0, normalise=normalise).fit(vectors, labels).decision_function(vectors)
    )
    seen = unit(vectors - vectors.mean(axis=0)) if normalise else vectors
    reference = LinearDiscriminantAnalysis(solver="lsqr").fit(seen, labels)
    assert_allclose(softmax(scores, axis=1), reference.predict_proba(seen), atol=1e-5)


def test_cosine_scores_are_cosines_in_scikit_learns_lda_space():
    vectors, labels = blobs()
    seen = unit((vectors - vectors.mean(axis=0)) / vectors.std(axis=0))
    projected = LinearDiscriminantAnalysis().fit_transform(seen, labels)
    means = np.array([projected[labels == label].mean(axis=0) for label in range(4)])
    scores = Cosine(shrinkage=0).fit(vectors, labels).decision_function(vectors)
    assert_allclose(scores, unit(projected) @ unit(means).T, atol=1e-4)


def test_cosines_of_two_classes_keep_their_degree():
    vectors, labels = blobs(classes=2)
    assert len(np.unique(Cosine().fit(vectors, labels).decision_function(vectors).round(3))) > 100


def test_lda_and_wccn_make_the_within_class_covariance_the_identity():
    vectors, labels = blobs()
    within, between = scatters(vectors, labels)
    assert_allclose(scatters(vectors @ wccn(within), labels)[0], np.eye(6), atol=1e-9)
    assert_allclose(scatters(vectors @ lda(within, between, 4), labels)[0], np.eye(3), atol=1e-9)


@pytest.mark.parametrize("backend", [Gaussian, Cosine])
def test_repeating_a_class_changes_nothing(backend):
    vectors, labels = blobs()
    more = np.concatenate([np.arange(200), np.tile(np.flatnonzero(labels == 0), 9)])
    (skewed,) = backend().fit_subsets(Problem.of(vectors[more], labels[more], speakers=more))
    plain = backend().fit(vectors, labels)
    assert_allclose(skewed.apply(vectors), plain.decision_function(vectors), atol=1e-6)


def test_a_class_of_two_speakers_is_not_mistaken_for_their_voices():
    rng = np.random.default_rng(0)
    languages, labels = 0.3 * rng.normal(size=(4, 40)), np.arange(400) % 4
    speakers = np.where(labels == 0, np.arange(400) % 8, np.arange(400))
    voices = rng.normal(size=(400, 40))
    vectors = languages[labels] + voices[speakers] + 0.5 * rng.normal(size=(400, 40))
    strangers = languages[labels] + 1.1 * rng.normal(size=(400, 40))

    def log_loss(**known):
        (scorer,) = Gaussian(normalise=False).fit_subsets(Problem.of(vectors, labels, **known))
        return -np.log(softmax(scorer.apply(strangers), axis=1)[np.arange(400), labels]).mean()

    assert log_loss(speakers=speakers) < 0.6 * log_loss()


@pytest.mark.parametrize("backend", [Gaussian, Cosine])
@pytest.mark.parametrize("shrinkage", [0, 0.1])
def test_few_wide_vectors_with_a_constant_column_and_a_one_clip_class(backend, shrinkage):
    vectors, labels = blobs(12, 50, 3, spread=3)
    vectors[:, 0], labels[0] = 1, 3
    fitted = backend(shrinkage=shrinkage).fit(vectors, labels)
    assert np.isfinite(fitted.decision_function(vectors)).all()
    assert (fitted.predict(vectors) == labels).all()


@pytest.mark.parametrize("backend", [Gaussian, Cosine])
def test_subsets_fitted_together_equal_separate_fits(backend):
    vectors, labels = blobs()
    subsets = np.array([np.arange(200) >= 60, labels != 3])
    first, lacking = backend().fit_subsets(Problem.of(vectors, labels, subsets=subsets))
    alone = backend().fit(vectors[60:], labels[60:]).decision_function(vectors)
    assert_allclose(first.apply(vectors), alone, atol=1e-6)
    assert np.isfinite(lacking.apply(vectors)).all()


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_very_wide_vectors_are_reduced_first(form):
    vectors, labels = blobs(120, 3000, spread=0.4)
    vectors = form((vectors - 49).astype(np.float32))
    assert (Gaussian().fit(vectors[:80], labels[:80]).predict(vectors[80:]) == labels[80:]).all()
