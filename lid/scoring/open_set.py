"""The column `other`: members' raw scores as calibration takes them, and forcing its share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lid.arrays import Array
from lid.errors import UsageError
from lid.scoring.scores import OTHER, Scores
from lid.scoring.softmax import log_softmax
from lid.scoring.trials import other_lead


def stack_scores(members: Sequence[Array], languages: int, open_set: bool) -> Array:
    """Shape (members, rows, languages), or in an open set (more members, rows, languages + 1).

    There each member also gives detectors, which are zero but for the last column. A language
    whose score is -inf was not known to the member.
    """
    if not open_set:
        return np.stack([scores[:, :languages] for scores in members]).astype(float)
    stacked = []
    for scores in members:
        targets, own = scores[:, :languages].astype(float), scores[:, languages:]
        mean = targets.mean(axis=1, where=np.isfinite(targets))
        best = targets.max(axis=1)
        stacked.append(np.column_stack([targets - mean[:, None], np.zeros_like(mean)]))
        # Scales are positive, so the lead of the best language comes with both signs.
        for evidence in (-best, best - mean, mean - best, *(own.T - mean)):
            stacked.append(np.column_stack([np.zeros_like(targets), evidence]))
    return np.stack(stacked)


def check_other_share(share: float, columns: Sequence[str]) -> None:
    if not 0 < share < 1:
        raise UsageError(f"The share of '{OTHER}' must lie between 0 and 1, not {share}.")
    if OTHER not in columns:
        raise UsageError(
            f"These scores have no column '{OTHER}' whose share could be forced. "
            "Train the model with --open-set, --other or --unlabelled."
        )


def with_other_share(scores: Scores, share: float) -> Scores:
    """Shift the column `other` until that share of the clips with speech is decided for it.

    The decisions are those of `lid eval` and `lid export`. Clips that tie stay on one side.
    """
    check_other_share(share, scores.languages)
    values, column = np.array(scores.log_posteriors, float), scores.languages.index(OTHER)
    spoken = np.flatnonzero(np.ptp(values, axis=1) > 0)
    if not len(spoken):
        return scores
    leads = np.sort(other_lead(np.delete(values[spoken], column, 1), values[spoken, column]))
    edges = np.concatenate([[leads[0] - 1], (leads[1:] + leads[:-1]) / 2, [leads[-1] + 1]])
    values[spoken, column] -= edges[len(leads) - round(share * len(leads))]
    return replace(scores, log_posteriors=log_softmax(values))
