import numpy as np
import pytest
from numpy.testing import assert_allclose

from lid.errors import UsageError
from lid.scoring.open_set import with_other_share
from lid.scoring.scores import Scores
from lid.scoring.softmax import log_softmax
from lid.scoring.trials import prefers_other


def scores_of(values, columns=("de", "fi", "other")):
    return Scores(tuple(map(str, range(len(values)))), columns, log_softmax(values))


@pytest.mark.parametrize(("share", "count"), [(0.001, 0), (0.23, 23), (0.5, 50), (0.999, 100)])
def test_the_share_is_met_by_the_clips_most_in_doubt_and_silence_stays_flat(share, count):
    values = np.random.default_rng(count).normal(0, 3, (110, 3))
    values[100:] = 0

    forced = with_other_share(scores_of(values), share).log_posteriors

    doubts = values[:100, 2] - values[:100, :2].max(axis=1)
    rejected = prefers_other(forced[:100, :2], forced[:100, 2])
    assert set(np.flatnonzero(rejected)) == set(np.argsort(-doubts)[:count])
    assert_allclose(forced[:, 0] - forced[:, 1], values[:, 0] - values[:, 1], atol=1e-9)
    assert_allclose(forced[100:], np.log(1 / 3))


@pytest.mark.parametrize(
    ("share", "last", "message"), [(0.2, "ru", "--open-set"), (23, "other", "between 0 and 1")]
)
def test_a_closed_set_and_a_percentage_are_refused(share, last, message):
    with pytest.raises(UsageError, match=message):
        with_other_share(scores_of(np.eye(3), ("de", "fi", last)), share)
