"""Total-variability training and i-vector solvers."""
