"""A rough pitch track from power spectra: enough for intonation, and almost free."""

from functools import cache

import numpy as np

from lid.arrays import Array
from lid.features.analysis import bin_hz
from lid.features.context import moving_mean

CANDIDATES_HZ = np.geomspace(70, 350, 64)

_HIGHEST_HZ = 1300
_LEAST_VOICING = 0.1
_RANGE_STEPS = 14  # Half an octave of candidates.


def voicing_and_pitch(power: Array, rate: int, speech: Array) -> Array:
    """(2, frames): how well the best comb of harmonics fits, and its place in `CANDIDATES_HZ`.

    Unvoiced frames take the pitch of their neighbours, or else the speaker's usual one.
    """
    combs, tilt = _combs(rate)
    low = np.cbrt(power[:, : len(tilt)] * tilt)
    low /= np.linalg.norm(low, axis=1, keepdims=True) + 1e-20
    fits = low @ combs
    fits[1:-1] = (fits[:-2] + fits[1:-1] + fits[2:]) / 3
    voicing = fits.max(axis=1)
    trust = np.maximum(voicing - _LEAST_VOICING, 0) ** 2 * speech
    votes = np.bincount(fits.argmax(axis=1), trust, len(CANDIDATES_HZ)).cumsum()
    usual = np.searchsorted(votes, votes[-1] / 2)
    # Leaning towards the usual pitch removes most octave errors.
    leaning = np.exp(-0.5 * ((np.arange(len(CANDIDATES_HZ)) - usual) / _RANGE_STEPS) ** 2)
    steps = (fits * leaning.astype(np.float32)).argmax(axis=1) - usual
    pitch = usual + moving_mean(steps * trust, 7) / (moving_mean(trust, 7) + 1e-4)
    return np.array([voicing, pitch], np.float32)


@cache
def _combs(rate: int) -> tuple[Array, Array]:
    """Unit templates (bins, candidates), and the gains that undo pre-emphasis."""
    hz = bin_hz(rate)[bin_hz(rate) < _HIGHEST_HZ, None]
    combs = np.cos(2 * np.pi * hz / CANDIDATES_HZ) * (hz > 0.3 * CANDIDATES_HZ) / np.sqrt(hz + 1)
    combs -= combs.mean(axis=0)
    tilt = 1 / (0.01 + (hz[:, 0] / 1000) ** 2)
    return (combs / np.linalg.norm(combs, axis=0)).astype(np.float32), tilt.astype(np.float32)
