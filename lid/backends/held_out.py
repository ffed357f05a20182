"""Speakers set aside to tell when training should stop."""

import numpy as np

from lid.arrays import Array
from lid.backends.problem import Problem


def spare_speakers(problem: Problem, subset: Array, share: float) -> Array:
    """Mark the rows of about `share` of a subset's speakers. Each class keeps half its rows."""
    rng = np.random.default_rng(problem.seed)
    rows = np.flatnonzero(subset)
    speakers, counts = np.unique(problem.speakers[rows], return_counts=True)
    by_speaker = np.split(rows[np.argsort(problem.speakers[rows])], np.cumsum(counts)[:-1])
    allowance = np.bincount(problem.labels[rows], minlength=problem.class_count) // 2
    spare = np.zeros(len(subset), bool)
    for index in rng.permutation(len(speakers))[: round(share * len(speakers))]:
        taken = np.bincount(problem.labels[by_speaker[index]], minlength=problem.class_count)
        if (taken <= allowance).all():
            allowance -= taken
            spare[by_speaker[index]] = True
    return spare
