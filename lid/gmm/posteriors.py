"""Sparse frame posteriors: a frame belongs to a handful of components, so keep only those."""

from typing import NamedTuple

import numpy as np

from lid.arrays import Array
from lid.jit import kernel

# Components this many nats below a frame's best get no share of it.
BEAM = 7.0


class Posteriors(NamedTuple):
    """Frame t has the shares `weights[offsets[t]:offsets[t + 1]]` of those `components`."""

    offsets: Array
    components: Array
    weights: Array
    log_likelihoods: Array

    @classmethod
    def within(cls, beam: float, joint: Array) -> Posteriors:
        """Normalise float32 joint log-likelihoods (frames, components) over each row's best."""
        count = len(joint)
        offsets = np.zeros(count + 1, np.int64)
        components = np.empty(joint.size + 1, np.int32)
        weights = np.empty(joint.size + 1, np.float32)
        totals = np.empty(count, np.float32)
        _row_maxima(joint.view(np.int32), totals.view(np.int32))
        flags = np.zeros(-(-joint.shape[1] // 8), np.uint64)
        _prune(joint, beam, flags, flags.view(np.uint8), offsets, components, weights, totals)
        weights = weights[: offsets[-1]]
        _normalise(offsets, np.exp(weights, out=weights), totals)
        return cls(offsets, components[: offsets[-1]], weights, totals)

    def add_sums(self, values: Array, sums: Array) -> None:
        """Add each frame's `values` to the rows of `sums` (components, width) that share it."""
        _add_sums(self.offsets, self.components, self.weights, values, sums)

    def add_outer_sums(self, values: Array, sums: Array) -> None:
        """Add each frame's outer product to the `sums` (components, width, width) that share it."""
        _add_outer_sums(self.offsets, self.components, self.weights, values, sums)


@kernel
def _row_maxima(bits: Array, maxima: Array) -> None:
    """On floats' bits, flipped so that they sort as integers: only then does the loop vectorise."""
    for t in range(len(bits)):
        best = np.int32(-(2**31))
        for c in range(bits.shape[1]):
            best = max(best, np.int32(bits[t, c] ^ (bits[t, c] >> 31) & 0x7FFFFFFF))
        maxima[t] = best ^ (best >> 31) & 0x7FFFFFFF


@kernel
def _prune(
    joint: Array,
    beam: float,
    words: Array,
    flags: Array,
    offsets: Array,
    components: Array,
    weights: Array,
    maxima: Array,
) -> None:
    """List the components within the beam, with their log weights against the row's best."""
    # Nothing branches on the data, which the processor could not predict: every candidate is
    # written, and the end moves on only past those that count.
    end, last = np.uint64(0), np.uint64(joint.shape[1] - 1)
    busy = np.empty(len(words), np.uint64)
    for t in range(joint.shape[0]):
        best, count = maxima[t], np.uint64(0)
        lowest = np.float32(best - beam)
        for c in range(joint.shape[1]):
            flags[c] = joint[t, c] >= lowest
        # `words` is `flags` eight at a time, which skips the long runs of zeros.
        for word in range(len(words)):
            busy[count] = word
            count += np.uint64(words[word] != 0)
        for word in busy[:count]:
            for bit in range(8):
                at = np.uint64(8) * word + np.uint64(bit)
                components[end], weights[end] = at, joint[t, min(at, last)] - best
                end += flags[at]
        offsets[t + 1] = end


@kernel
def _normalise(offsets: Array, weights: Array, totals: Array) -> None:
    """`totals` holds each row's maximum on entry and its log-sum on return."""
    for t in range(len(totals)):
        start, end, total = np.uint64(offsets[t]), np.uint64(offsets[t + 1]), np.float32(0)
        for k in range(start, end):
            total += weights[k]
        for k in range(start, end):
            weights[k] /= total
        totals[t] += np.log(total)


@kernel
def _add_sums(
    offsets: Array, components: Array, weights: Array, values: Array, sums: Array
) -> None:
    for t in range(len(offsets) - 1):
        for k in range(np.uint64(offsets[t]), np.uint64(offsets[t + 1])):
            c, weight = np.uint32(components[k]), weights[k]
            for i in range(sums.shape[1]):
                sums[c, i] += weight * values[t, i]


@kernel
def _add_outer_sums(
    offsets: Array, components: Array, weights: Array, values: Array, sums: Array
) -> None:
    for t in range(len(offsets) - 1):
        for k in range(offsets[t], offsets[t + 1]):
            c = components[k]
            for i in range(sums.shape[1]):
                weight = weights[k] * values[t, i]
                for j in range(sums.shape[2]):
                    sums[c, i, j] += weight * values[t, j]
