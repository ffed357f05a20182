"""Scores beside the truth, and the decisions that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lid.arrays import Array
from lid.scoring.detection import Tradeoff, detection_ratios
from lid.scoring.scores import OTHER_PRIOR
from lid.scoring.softmax import log_softmax

OUT_OF_SET = -1


def prefers_other(scores: Array, other: Array, prior: float = OTHER_PRIOR) -> Array:
    """Whether `other` beats every language when that share of clips is out of set."""
    return np.asarray(other_lead(scores, other, prior) > 0)


def other_lead(scores: Array, other: Array, prior: float = OTHER_PRIOR) -> Array:
    """The log odds of `other` against the best language."""
    best = scores.max(axis=-1) + np.log((1 - prior) / scores.shape[-1])
    return np.asarray(other + np.log(prior) - best)


@dataclass(frozen=True, eq=False)
class Trials:
    """Log-likelihoods (n, languages), and each clip's true column or `OUT_OF_SET`."""

    scores: Array
    truth: Array
    other: Array | None = None  # An open-set model's score for none of the languages.
    # The probability of each best language, where the scores only mark which one that is.
    stated: Array | None = None

    def take(self, rows: Array) -> Trials:
        other, stated = (None if each is None else each[rows] for each in (self.other, self.stated))
        return Trials(self.scores[rows], self.truth[rows], other, stated)

    def within(self, columns: Sequence[int]) -> Trials:
        """The task of telling only these languages apart, for clips that are in one of them."""
        truth = (self.truth[:, None] == np.array(columns)).argmax(axis=1)
        return Trials(self.scores[:, list(columns)], truth)

    @cached_property
    def known(self) -> Array:
        return np.asarray(self.truth != OUT_OF_SET)

    @cached_property
    def counts(self) -> Array:
        """The number of clips of each language."""
        return np.bincount(self.truth[self.known], minlength=self.scores.shape[1])

    @cached_property
    def balance(self) -> Array:
        """Clip weights under which languages count equally; out-of-set clips get none."""
        return np.asarray(self.known / np.maximum(self.counts[self.truth], 1))

    @cached_property
    def flat(self) -> Array:
        return np.asarray(np.ptp(self.scores, axis=1) == 0)

    @cached_property
    def wrong(self) -> Array:
        """A flat row gives no answer, so it is never right."""
        return np.asarray((self.scores.argmax(axis=1) != self.truth) | self.flat)

    @cached_property
    def log_posteriors(self) -> Array:
        return log_softmax(self.scores)

    @cached_property
    def confidence(self) -> Array:
        """The probability of each clip's best language."""
        return np.exp(self.log_posteriors.max(axis=1)) if self.stated is None else self.stated

    @cached_property
    def ratios(self) -> Array:
        return detection_ratios(self.scores)

    @cached_property
    def tradeoff(self) -> Tradeoff:
        """The closed-set detection curve, with languages weighted equally."""
        known = self.known
        return Tradeoff.sweep(self.ratios[known], self.truth[known], self.balance[known])
