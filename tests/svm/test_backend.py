import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from lid.backends.problem import Problem
from lid.backends.svm import SVM


def blobs():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], 20)
    rows = rng.normal(size=(60, 6)) + 6 * np.eye(3, 6)[labels]
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), labels


def test_svm_is_a_scikit_learn_classifier():
    rows, labels = blobs()
    names = np.array(["de", "fi", "nl"])[labels]

    search = GridSearchCV(SVM(), {"solver": ["dcd", "bmrm"]}, cv=2).fit(rows, names)

    assert search.best_score_ > 0.95
    assert search.best_estimator_.solution_.duals.shape == (60, 3)


def test_a_subset_is_fitted_as_if_the_other_rows_were_not_there():
    rows, labels = blobs()
    subsets = np.array([labels != 1, labels == 2, np.ones(60, bool)])
    svm = SVM(tolerance=1e-6)

    two, one, _ = svm.fit_subsets(Problem.of(rows, labels, subsets=subsets))
    alone = svm.fit(rows[subsets[0]], labels[subsets[0]]).export()

    assert_allclose(two.apply(rows)[:, [0, 2]], alone.apply(rows), atol=0.01)
    assert_allclose(two.apply(rows)[:, 1], -1)
    assert_allclose(one.apply(rows), -1)


@pytest.mark.parametrize("memory", [1, 40_000])
def test_subsets_take_turns_when_memory_is_short(memory):
    rows, labels = blobs()
    subsets = np.arange(60) % 3 != np.arange(3)[:, None]
    svm = SVM(tolerance=1e-6)

    together = svm.fit_subsets(Problem.of(rows, labels, subsets=subsets))
    in_turns = svm.fit_subsets(Problem.of(rows, labels, subsets=subsets, memory=memory))

    assert svm.solution_.duals.shape == (60, 3)
    assert_allclose([s.apply(rows) for s in in_turns], [s.apply(rows) for s in together], atol=0.01)
