"""Steps that filter each band along time, to remove the channel or the noise."""

from functools import cache

import numpy as np

from lid.arrays import Array
from lid.features.analysis import Analysis
from lid.features.context import clamped, slope
from lid.jit import kernel


def rasta(log_bands: Array, analysis: Analysis) -> Array:
    """Band-pass filter that passes syllable rates. The first four frames fill it and give 0."""
    filtered = np.zeros_like(log_bands)
    filtered[4:] = slope(log_bands)
    _leaky_sum(filtered, np.float32(0.94))
    return filtered


def suppress_noise(power: Array, analysis: Analysis) -> Array:
    """PNCC's asymmetric noise suppression and temporal masking (Kim and Stern, 2016)."""
    padded = clamped(power, 2, 2)
    medium = padded[:-4] + padded[1:-3] + padded[2:-2] + padded[3:-1] + padded[4:]
    noise = 0.9 * medium[0]
    gains = np.empty_like(medium)
    _suppress(medium, noise, 0.9 * (medium[0] - noise), np.zeros_like(noise), gains)
    suppressed: Array = power * (gains @ _neighbour_means(power.shape[1]))
    return suppressed


def power_law(power: Array, analysis: Analysis) -> Array:
    """Divide by the running mean power, and take the 15th root."""
    total = power @ np.ones((power.shape[1], 1), np.float32)
    running = 0.001 * total
    # Any fixed start would dominate a short clip.
    running[0] += 0.999 * total.mean()
    _leaky_sum(running, np.float32(0.999))
    root: Array = np.exp(np.log(power / (running + 1e-35) + 1e-20) / 15)
    return root


@cache
def _neighbour_means(bands: int) -> Array:
    near = np.abs(np.subtract.outer(np.arange(bands), np.arange(bands))) <= 4
    means: Array = near / near.sum(axis=0)
    return means.astype(np.float32)


@kernel
def _leaky_sum(values: Array, pole: np.float32) -> None:
    for t in range(1, len(values)):
        for band in range(values.shape[1]):
            values[t, band] += pole * values[t - 1, band]


@kernel
def _suppress(medium: Array, noise: Array, floor: Array, peak: Array, gains: Array) -> None:
    # Both envelopes rise slowly and fall fast, so they follow the valleys.
    rise, fall = np.float32(0.001), np.float32(0.5)
    for t in range(len(medium)):
        for band in range(len(noise)):
            level, low, rest, high = medium[t, band], noise[band], floor[band], peak[band]
            low += (rise if level > low else fall) * (level - low)
            excess = max(level - low, np.float32(0))
            rest += (rise if excess > rest else fall) * (excess - rest)
            decayed = np.float32(0.85) * high
            masked = excess if excess > decayed else np.float32(0.2) * high
            gains[t, band] = (max(masked, rest) if level >= low + low else rest) / level
            noise[band], floor[band], peak[band] = low, rest, max(decayed, excess)
