"""Analysis windows, as (tapers x samples). A taper's weight is its squared norm."""

from functools import cache

import numpy as np

from lid.arrays import Array

_TAPERS = 6


@cache
def hamming(length: int) -> Array:
    return np.hamming(length)[None]


@cache
def thomson(length: int) -> Array:
    """Slepian sequences: the eigenvectors of a tridiagonal matrix, equally weighted."""
    t = np.arange(length)
    diagonal = ((length - 1) / 2 - t) ** 2 * np.cos(np.pi * _bandwidth(length))
    below = t[1:] * (length - t[1:]) / 2
    _, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(below, -1), UPLO="L")
    return _weighted(vectors[:, -_TAPERS:].T, np.ones(_TAPERS))


@cache
def sine(length: int) -> Array:
    """The tapers of the sine-weighted cepstrum estimator (SWCE)."""
    index = np.arange(_TAPERS)
    tapers = np.sin(np.pi * np.outer(index + 1, np.arange(1, length + 1)) / (length + 1))
    return _weighted(tapers, 1 + np.cos(np.pi * index * (length // _TAPERS) / length))


@cache
def multipeak(length: int) -> Array:
    """Tapers matched to a 20 dB spectral peak, with side lobes penalised by 30 dB."""
    band = _bandwidth(length)
    lag = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
    penalty = 1000 * np.eye(length) - 999 * band * np.sinc(band * lag)
    decay, angle = 4 * np.log(10) / band, np.pi * band * lag
    edge = 0.01 * (2 * decay * np.cos(angle) - 4 * np.pi * lag * np.sin(angle))
    peak = (2 * decay - edge) / (decay**2 + (2 * np.pi * lag) ** 2)
    whiten = np.linalg.inv(np.linalg.cholesky(penalty))
    values, vectors = np.linalg.eigh(whiten @ peak @ whiten.T)
    return _weighted(vectors[:, -_TAPERS:].T @ whiten, values[-_TAPERS:])


def _bandwidth(length: int) -> float:
    return (_TAPERS + 2) / length


def _weighted(tapers: Array, weights: Array) -> Array:
    scaled: Array = tapers * np.sqrt(weights / weights.sum() / (tapers**2).sum(axis=1))[:, None]
    return scaled
