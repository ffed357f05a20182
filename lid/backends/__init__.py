"""Classifiers of vectors, as scikit-learn estimators."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lid.backends.gaussian import Centroid, Cosine, Gaussian
    from lid.backends.ladder import Ladder
    from lid.backends.ridge import Ridge
    from lid.backends.svm import SVM

__all__ = ["SVM", "Centroid", "Cosine", "Gaussian", "Ladder", "Ridge"]

# Imported on first use, as scoring needs this package and must not pay for scikit-learn.
_MODULES = {
    "Gaussian": "gaussian",
    "Centroid": "gaussian",
    "Cosine": "gaussian",
    "Ridge": "ridge",
    "SVM": "svm",
    "Ladder": "ladder",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'lid.backends' has no attribute '{name}'")
    return getattr(importlib.import_module(f"lid.backends.{_MODULES[name]}"), name)
