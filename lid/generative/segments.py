"""Short stretches of training speech, kept in memory with their Gaussian shortlists."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lid.arrays import FRAMES_PER_SECOND, Array
from lid.backends.problem import Problem
from lid.generative.hmm import AdaptedModels, shortlist
from lid.gmm.mixture import Mixture
from lid.gmm.posteriors import Posteriors

# Whole recordings are rarely near the boundary between two languages; short ones are.
SEGMENT_SECONDS = 3


@dataclass(frozen=True)
class Segments:
    """Segment i is `frames[offsets[i]:offsets[i + 1]]`, cut from row `rows[i]` of a problem.

    Frames are measured from the UBM's centre.
    """

    frames: Array
    offsets: Array
    posteriors: list[Posteriors]
    rows: Array
    labels: Array

    def __getitem__(self, index: int) -> tuple[Array, Posteriors]:
        return self.frames[self.offsets[index] : self.offsets[index + 1]], self.posteriors[index]


def cut_segments(
    problem: Problem, ubm: Mixture, most_frames: int, frames_per_second: int = FRAMES_PER_SECOND
) -> Segments:
    """Cut rows into segments, taking the languages in turn until `most_frames` are held."""
    pieces: list[Array] = []
    rows: list[int] = []
    held = 0
    for row in _in_turns(problem.labels, problem.seed):
        (frames,) = problem.rows[row : row + 1]
        held += len(frames)
        if held > most_frames:
            break
        if len(frames):
            seconds = len(frames) / frames_per_second
            parts = np.array_split(frames, max(round(seconds / SEGMENT_SECONDS), 1))
            pieces += parts
            rows += [row] * len(parts)
    offsets = np.cumsum([0, *map(len, pieces)])
    centred = np.empty((offsets[-1], ubm.dims), np.float32)
    posteriors = []
    prepared = problem.map(partial(shortlist, ubm, beam=AdaptedModels.beam), pieces)
    for start, (frames, shortlisted) in zip(offsets[:-1], prepared, strict=True):
        centred[start : start + len(frames)] = frames
        posteriors.append(shortlisted)
    return Segments(centred, offsets, posteriors, np.array(rows), problem.labels[rows])


def _in_turns(labels: Array, seed: int) -> list[int]:
    """A random order of the rows in which every language has had n turns before any has n + 1."""
    order = np.random.default_rng(seed).permutation(len(labels))
    turns = np.empty(len(labels), int)
    for label in np.unique(labels):
        places = np.flatnonzero(labels[order] == label)
        turns[places] = np.arange(len(places))
    return [int(row) for row in order[np.argsort(turns, kind="stable")]]
