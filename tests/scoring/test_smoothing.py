from itertools import product

import numpy as np
import pytest

from lid.scoring.smoothing import best_path


@pytest.mark.parametrize("seed", range(10))
def test_the_path_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    scores, cost = rng.normal(size=(1 + seed % 6, 3)), rng.uniform(0, 2)
    paths = np.array(list(product(range(3), repeat=len(scores))))

    totals = scores[range(len(scores)), paths].sum(1) - cost * (np.diff(paths) != 0).sum(1)

    assert best_path(scores, cost).tolist() == paths[totals.argmax()].tolist()
