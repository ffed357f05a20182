"""One SVM problem and five solvers for it."""
