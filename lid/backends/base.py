"""The scikit-learn face of every back end."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from lid.arrays import Array
from lid.backends.linear import Scorer
from lid.backends.problem import Problem


class Backend(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of vectors. Subclasses store their options and write `fit_subsets`."""

    @property
    def learns_other(self) -> bool:
        """Whether unlabelled rows teach it a score for none of the classes."""
        return False

    def check(self) -> None:
        """Refuse wrong options before any work is done."""

    def fit_subsets(self, problem: Problem) -> list[Scorer]:
        """One scorer for each subset. Fitting them together lets them share work."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from X, shape (rows, dimensions), and the rows' labels."""
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y holds one class, {self.classes_[0]}; at least two are needed")
        (self.scorer_,) = self.fit_subsets(Problem.of(X, labels))
        return self

    def export(self) -> Scorer:
        check_is_fitted(self)
        return self.scorer_

    def decision_function(self, X: Any) -> Array:
        """Raw scores, one column a class. They are not calibrated."""
        scorer = self.export()
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        return scorer.apply(X)[:, : len(self.classes_)]

    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self.decision_function(X).argmax(axis=1)])
