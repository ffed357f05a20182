"""What a score file holds."""

from dataclasses import dataclass

from lid.arrays import Array

OTHER = "other"
# The share of out-of-set speech in NIST's 2015 i-vector challenge.
OTHER_PRIOR = 0.23


@dataclass(frozen=True, eq=False)
class Scores:
    """One row a clip and one column a language; an open-set model has the column `other`.

    `log_posteriors` are natural logarithms under a flat prior. Another tool's log-likelihoods
    differ from them by a constant a row, which changes no decision or metric.

    Examples
    --------
    >>> scores = model.score("data/test.tsv")
    >>> probabilities = np.exp(scores.log_posteriors)
    """

    ids: tuple[str, ...]
    languages: tuple[str, ...]
    log_posteriors: Array
    speech_seconds: Array | None = None
