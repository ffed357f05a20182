"""Best state paths through several HMMs that hear the same frames."""

import numpy as np

from lid.arrays import Array
from lid.jit import kernel


def viterbi(log_emissions: Array, log_starts: Array, log_transitions: Array) -> tuple[Array, Array]:
    """Return each model's best log-likelihood (M,) and the states that give it (n, M).

    Models run along the last axis of `log_emissions` (n, S, M), `log_starts` (S, M) and
    `log_transitions` (from S, to S, M).
    """
    frames, _, models = log_emissions.shape
    totals, paths = np.zeros(models), np.empty((frames, models), np.uint8)
    if frames:
        origins = np.empty(log_emissions.shape, np.uint8)
        current = log_starts + log_emissions[0]
        _decode(log_emissions, log_transitions, current, current.copy(), origins, totals, paths)
    return totals, paths


@kernel
def _decode(
    emissions: Array,
    transitions: Array,
    current: Array,
    previous: Array,
    origins: Array,
    totals: Array,
    paths: Array,
) -> None:
    frames, states, models = emissions.shape
    for t in range(1, frames):
        previous, current = current, previous
        for state in range(states):
            for m in range(models):
                best, origin = -np.inf, 0
                if emissions[t, state, m] > -np.inf:
                    for before in range(states):
                        candidate = previous[before, m] + transitions[before, state, m]
                        origin = before if candidate > best else origin
                        best = max(best, candidate)
                current[state, m] = best + emissions[t, state, m]
                origins[t, state, m] = origin
    for m in range(models):
        last = 0
        for state in range(states):
            last = state if current[state, m] > current[last, m] else last
        totals[m], paths[frames - 1, m] = current[last, m], last
    for t in range(frames - 1, 0, -1):
        for m in range(models):
            paths[t - 1, m] = origins[t, paths[t, m], m]
