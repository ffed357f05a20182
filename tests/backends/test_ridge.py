from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn import linear_model

from lid.backends.block import Block
from lid.backends.problem import Problem
from lid.backends.ridge import Ridge
from lid.errors import LidError, UsageError


def blobs(count, dims, spread=0.3):
    """Rows sorted by class, with classes of unequal size."""
    rng = np.random.default_rng(0)
    labels = np.sort(rng.choice(3, count, p=[0.5, 0.3, 0.2]))
    return 2 + spread * rng.normal(size=(3, dims))[labels] + rng.normal(size=(count, dims)), labels


def reference(vectors, labels, weights=1.0):
    weights = weights / np.bincount(labels, np.broadcast_to(weights, len(labels)))[labels]
    variance = np.trace(np.cov(vectors.T, aweights=weights, bias=True))
    ridge = linear_model.Ridge(0.3 * variance)
    return ridge.fit(vectors, np.eye(3)[labels], sample_weight=weights / weights.mean())


@pytest.mark.parametrize("shape", [(200, 10), (40, 5000)])
@pytest.mark.parametrize("form", [np.asarray, csr_array, np.int8])
def test_each_subset_equals_scikit_learns_weighted_ridge(shape, form):
    vectors, labels = blobs(*shape)
    vectors = np.rint(15 * vectors).clip(-127, 127)
    speakers = np.sqrt(np.arange(len(labels))).astype(int)
    subsets = np.array([speakers % 3 > 0, speakers >= 0])
    problem = Problem.of(form(vectors), labels, subsets=subsets, speakers=speakers)
    damping = np.bincount(speakers)[speakers] ** -0.5
    for scorer, used in zip(Ridge().fit_subsets(problem), subsets, strict=True):
        expected = reference(vectors[used], labels[used], damping[used]).predict(vectors)
        assert_allclose(scorer.apply(form(vectors)), expected, atol=2e-3)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_rows_too_many_for_memory_come_close_to_the_exact_solution(form):
    vectors, labels = blobs(600, 1500, spread=0.15)
    problem = Problem.of(form(vectors[::2]), labels[::2], memory=2**20)
    scores = Ridge().fit_subsets(problem)[0].apply(vectors[1::2])
    exact = reference(vectors[::2], labels[::2]).predict(vectors[1::2])
    assert not np.allclose(scores, exact, atol=1e-3)
    assert np.std(scores - exact) < 0.2 * np.std(exact)


@pytest.mark.parametrize("shape", [(3, 4097), (512, 1), (601, 131)])
@pytest.mark.parametrize("values", [range(-128, 128), [-128, 127]])
def test_a_gram_matrix_of_bytes_is_that_of_integer_arithmetic(shape, values):
    rows = np.random.default_rng(0).choice(values, shape)
    block = Block.read(rows.astype(np.int8), np.arange(len(rows)), map)
    assert_allclose(block.gram().products, rows @ rows.T, rtol=1e-6)


def test_a_second_sweep_and_a_second_run_reuse_each_gram_matrix():
    kept, asked = {}, []

    def checkpoint(name, compute):
        asked.append(name)
        return kept.get(name) or kept.setdefault(name, compute())

    problem = Problem.of(*blobs(300, 1500), memory=2**20)
    (plain,) = Ridge().fit_subsets(problem)
    for run in (1, 2):
        (scorer,) = Ridge().fit_subsets(replace(problem, checkpoint=checkpoint))
        assert scorer.fingerprint == plain.fingerprint
        assert len(asked) == 2 * run * len(kept) > 2


def test_centring_on_all_rows_tells_nothing_of_the_held_out_ones():
    """Without a free bias, held-out rows are minus the sum of the rest, and look easy."""
    vectors, labels = blobs(60, 2000, spread=0)
    vectors -= vectors.mean(axis=0)
    problem = Problem.of(vectors, labels, subsets=~np.eye(60, dtype=bool))
    scorers = Ridge(strength=0.01).fit_subsets(problem)
    guesses = [scorer.apply(row).argmax() for scorer, row in zip(scorers, vectors, strict=True)]
    assert np.mean(guesses == labels) < 0.65


@pytest.mark.parametrize("dims", [3, 300])
def test_a_missing_class_and_identical_rows_give_finite_scores(dims):
    labels = np.arange(30) % 3
    problem = Problem.of(np.ones((30, dims)), labels, subsets=np.array([labels < 2]))
    scores = Ridge().fit_subsets(problem)[0].apply(np.ones((1, dims)))
    assert_allclose(scores, [[0.5, 0.5, 0]], atol=1e-2)


@pytest.mark.parametrize("dims", [3, 300])
def test_vectors_with_nan_are_refused(dims):
    vectors, labels = blobs(30, dims)
    vectors[7, 1] = np.nan
    with pytest.raises(LidError, match="NaN"):
        Ridge().fit_subsets(Problem.of(vectors, labels))


@pytest.mark.parametrize("options", [{"strength": 0}, {"speaker_damping": 2}])
def test_options_out_of_range_are_refused(options):
    with pytest.raises(UsageError, match="Ridge needs"):
        Ridge(**options).fit(*blobs(30, 3))
