from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lid.arrays import Ragged
from lid.errors import UsageError
from lid.phonotactics.ngrams import SideBySide, learn_ngrams
from lid.phonotactics.tokens import Runs, Vocabulary, token_codes


def random_strings(seed):
    """Some are empty, and -1 is an unknown token."""
    rng = np.random.default_rng(seed)
    return [rng.integers(-1, 4, length) for length in rng.permutation([0, 0, 1, 2, 9, 20, 40])]


def frequencies(strings):
    shares = {}
    for order in (1, 2, 3):
        grams = (tuple(s[i : i + order]) for s in strings for i in range(len(s) - order + 1))
        counts = Counter(gram for gram in grams if -1 not in gram)
        shares |= {gram: count / counts.total() for gram, count in counts.items()}
    return shares


@pytest.mark.parametrize("cap", [np.inf, 4.0])
@pytest.mark.parametrize("seed", range(4))
def test_dot_products_are_the_tfllr_kernel(seed, cap):
    training, strings = random_strings(seed), random_strings(seed + 10)
    background, each = frequencies(training), [frequencies([string]) for string in strings]

    rows = learn_ngrams(Ragged.of(training), 4, 3, cap, 1000).apply(Ragged.of(strings))

    def kernel(a, b):
        return sum(a.get(g, 0) * b.get(g, 0) * min(1 / p, cap**2) for g, p in background.items())

    assert_allclose((rows @ rows.T).toarray(), [[kernel(a, b) for a in each] for b in each], 1e-5)


def test_only_the_most_frequent_ngrams_are_kept():
    ngrams = learn_ngrams(Ragged.of([np.array([2, 2, 2, 0, 1, 1])]), 3, 1, np.inf, 2)

    rows = ngrams.apply(Ragged.of([np.array([token]) for token in range(3)]))

    assert_allclose(rows.sum(axis=1), np.sqrt([0, 3, 2]), rtol=1e-6)


def test_keys_that_would_overflow_are_refused():
    with pytest.raises(UsageError, match="Lower the order"):
        learn_ngrams(Ragged.of([np.arange(9)]), 10_000, 5, 1.0, 10)


def test_joined_parts_have_length_one_unless_empty():
    strings = Ragged.of([np.array([0, 1, 1]), np.array([], int)])
    rows = learn_ngrams(strings, 2, 2, 9.0, 10).apply(strings)

    left, right = np.hsplit(SideBySide().apply(rows, 5 * rows).toarray(), 2)

    assert_allclose(left, right, rtol=1e-6)
    assert_allclose(np.linalg.norm(left, axis=1), [1, 0], rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_runs_end_with_their_row(seed):
    rows = [string % 2 for string in random_strings(seed)]

    runs = Runs(2).apply(Ragged.of(rows))

    assert [list(run) for run in runs] == [[label for label, _ in groupby(row)] for row in rows]


def test_tokens_match_in_any_unicode_form_and_unknown_ones_are_marked():
    vocabulary = Vocabulary(np.unique(token_codes(["\u00e3", "ʃ"])))

    strings = Ragged.of([token_codes(["a\u0303", "\u00e3", "ʃ", "x"])])
    decomposed, composed, other, unknown = vocabulary.apply(strings).values

    assert decomposed == composed
    assert_array_equal(sorted([unknown, composed, other]), [-1, 0, 1])
    assert unknown == -1
