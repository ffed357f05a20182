"""The maximum-likelihood models that margin training starts from."""

import numpy as np

from lid.arrays import Array
from lid.errors import UsageError
from lid.generative.hmm import MOST_STATES, AdaptedModels
from lid.generative.segments import Segments
from lid.gmm.mixture import Mixture

# A mean moves half way from the UBM's to its frames once it has this many of them.
RELEVANCE = 16.0
# Each state's transitions are smoothed with this many frames that move as all languages do.
TRANSITION_RELEVANCE = 1000.0


def check_states(count: int, components: int) -> None:
    if not 1 <= count <= min(components, MOST_STATES):
        raise UsageError(
            f"An HMM has at most {MOST_STATES} states and a Gaussian or more in each, so "
            f"{components} components cannot make {count} states. Change either."
        )


def deal_states(ubm: Mixture, count: int) -> Array:
    """Group the Gaussians into states of like sounds, by halving the largest group in turn."""
    check_states(count, ubm.components)
    places = ubm.means / np.sqrt(ubm.weights @ ubm.variances)
    states = np.zeros(ubm.components, np.int64)
    for state in range(1, count):
        members = np.flatnonzero(states == np.bincount(states).argmax())
        spread = places[members] - places[members].mean(axis=0)
        widest = np.linalg.svd(spread, full_matrices=False).Vh[0]
        states[members[np.argsort(spread @ widest)[len(members) // 2 :]]] = state
    return states


def adapt(
    ubm: Mixture, states: Array, segments: Segments, chosen: Array, class_count: int
) -> AdaptedModels:
    """Estimate each language's means and transitions from the UBM's view of its segments."""
    state_count = states.max() + 1
    sums = np.zeros((class_count, ubm.components, 1 + ubm.dims), np.float32)
    moves = np.zeros((class_count, state_count, state_count))
    pooled = AdaptedModels(ubm, ubm.means[None], states, np.ones((1, *moves.shape[1:])))
    for index in chosen:
        (frames, posteriors), label = segments[index], segments.labels[index]
        posteriors.add_sums(np.insert(frames, 0, 1, axis=1), sums[label])
        path = pooled.decode(frames, posteriors).paths[:, 0]
        np.add.at(moves[label], (path[:-1], path[1:]), 1)
    counts = sums[:, :, :1]
    means = ubm.means + (sums[:, :, 1:] - counts * ubm.centred_means) / (counts + RELEVANCE)
    moves += TRANSITION_RELEVANCE * _normalise(1 + moves.sum(axis=0))
    return AdaptedModels(ubm, means, states, _normalise(moves))


def _normalise(counts: Array) -> Array:
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True))
