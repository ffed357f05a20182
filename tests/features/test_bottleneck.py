import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

from lid.arrays import Ragged
from lid.features.bottleneck import fit_bottleneck


def test_it_keeps_what_lasts_through_a_row_over_what_varies_more_within_it():
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(6, 6))).Q
    lasting, passing = np.array([2, 1, 0, 0, 0, 0]), np.array([1, 1, 4, 4, 4, 4])
    rows = [
        (7 + lasting * rng.normal(size=6) + passing * rng.normal(size=(length, 6))) @ turn
        for length in rng.integers(200, 400, 300)
    ]

    bottleneck = fit_bottleneck(rows, 2)

    assert subspace_angles(bottleneck.axes, turn[:2].T).max() < 0.05
    narrow = bottleneck.apply(Ragged.of(rows)).values
    assert_allclose(narrow.mean(axis=0), 0, atol=1e-4)
    assert_allclose(np.cov(narrow.T), np.eye(2), atol=0.02)


@pytest.mark.parametrize("rows", [[np.ones((5, 4))] * 2, [np.eye(4)[:1], np.eye(4)[1:]]])
def test_fewer_rows_than_axes_and_constant_rows_stay_finite(rows):
    assert np.isfinite(fit_bottleneck(rows, 3).apply(Ragged.of(rows)).values).all()
