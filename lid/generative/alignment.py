"""With states and Gaussian posteriors held fixed, scores are quadratic in the means.

A step (M, C, F) moves each mean by that many of its Gaussian's deviations.
"""

from dataclasses import dataclass, replace

import numpy as np

from lid.arrays import Array
from lid.generative.hmm import AdaptedModels
from lid.generative.segments import Segments
from lid.jit import kernel

RIVALS = 15
# A Gaussian with less of a frame than this is not moved on that frame's account.
LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Alignment:
    """N segments, each aligned with R `contenders` (N, R): its own model, then its best rivals.

    Segment i owns the entries `spans[i, 0]:spans[i, 1]`. An entry ties the frame at its `times` to
    one of the `components`, with `weights` (entries, R) for the contenders.
    """

    models: AdaptedModels
    scores: Array  # (N, R) log-likelihood ratios against the UBM, a frame
    levels: Array  # (N,) the UBM's log-likelihood, a frame
    lengths: Array  # (N,) frames
    contenders: Array
    spans: Array
    frames: Array
    times: Array
    components: Array
    weights: Array

    def select(self, chosen: Array) -> Alignment:
        by_segment = ("scores", "levels", "lengths", "contenders", "spans")
        return replace(self, **{name: getattr(self, name)[chosen] for name in by_segment})

    def parts(self, step: Array) -> tuple[Array, Array]:
        """Return what a step adds to the scores and what it takes away: both (N, R)."""
        slopes = (step / self._deviations).astype(np.float32)
        intercepts = -np.einsum("mcf,mcf->mc", slopes, self._centred_means)
        sizes = np.einsum("mcf,mcf->mc", step, step, dtype=float) / 2
        linear, quadratic = np.zeros((2, *self.scores.shape))
        _gather(*self._entries, slopes, intercepts, sizes, linear, quadratic)
        return linear / self.lengths[:, None], quadratic / self.lengths[:, None]

    def scores_after(self, step: Array) -> Array:
        linear, quadratic = self.parts(step)
        return np.asarray(self.scores + linear - quadratic)

    def statistics(self, importance: Array) -> tuple[Array, Array]:
        """Sum the segments' counts (M, C) and centred, whitened frames (M, C, F), a frame.

        These are the derivatives of the quadratic and linear parts, weighted by `importance`.
        """
        sums = np.zeros(self.models.means.shape, np.float32)
        counts = np.zeros(sums.shape[:2])
        _scatter(*self._entries, importance / self.lengths[:, None], sums, counts)
        return counts, (sums - counts[:, :, None] * self._centred_means) / self._deviations

    def gradient(self, step: Array, importance: Array) -> Array:
        """The gradient of `sum(importance * scores_after(step))`."""
        counts, first = self.statistics(importance)
        return np.asarray(first - counts[:, :, None] * step)

    def moved(self, step: Array) -> AdaptedModels:
        return replace(self.models, means=self.models.means + step * self._deviations)

    @property
    def shifts(self) -> Array:
        """The step that took the UBM to the models."""
        return np.asarray((self.models.means - self.models.ubm.means) / self._deviations)

    @property
    def _deviations(self) -> Array:
        return np.sqrt(self.models.ubm.variances)

    @property
    def _centred_means(self) -> Array:
        return np.asarray(self.models.means - self.models.ubm.centre)

    @property
    def _entries(self) -> tuple[Array, Array, Array, Array, Array, Array]:
        return self.frames, self.spans, self.times, self.components, self.weights, self.contenders


def margins(scores: Array) -> Array:
    """How far each segment's own model leads each rival: (N, R - 1)."""
    return np.asarray(scores[:, :1] - scores[:, 1:])


def margin_gradient(slopes: Array) -> Array:
    """Turn a gradient with respect to the margins into one with respect to the scores."""
    return np.hstack([slopes.sum(axis=1, keepdims=True), -slopes])


def align(
    models: AdaptedModels, segments: Segments, chosen: Array, frame_range: float = np.inf
) -> Alignment:
    """Align the `chosen` segments, given by number.

    Frame selection leaves out a frame where the true model leads or trails the best rival by over
    `frame_range` nats: it is settled, or noise. It still counts in the score, but moves no mean.
    """
    found = [_align_one(models, segments, index, frame_range) for index in chosen]
    scores, contenders, times, components, weights = zip(*found, strict=True)
    ends = np.cumsum([0, *map(len, times)])
    return Alignment(
        models,
        np.array(scores),
        np.array([segments.posteriors[index].log_likelihoods.mean() for index in chosen]),
        np.diff(segments.offsets)[chosen],
        np.array(contenders),
        np.stack([ends[:-1], ends[1:]], axis=1),
        segments.frames,
        *map(np.concatenate, (times, components, weights)),
    )


def _align_one(
    models: AdaptedModels, segments: Segments, index: int, frame_range: float
) -> tuple[Array, ...]:
    frames, posteriors = segments[index]
    decoding, label = models.decode(frames, posteriors), segments.labels[index]
    ranked = np.argsort(-decoding.scores, kind="stable")
    contenders = np.append(label, ranked[ranked != label][:RIVALS])

    times = np.repeat(np.arange(len(frames), dtype=np.int32), np.diff(posteriors.offsets))
    on_path = decoding.paths[times] == models.state_of[posteriors.components, None]
    weights = (decoding.shares * on_path)[:, contenders]
    leads = decoding.along_path(label) - decoding.along_path(contenders[1])
    kept = (weights.max(axis=1) >= LEAST_SHARE) & (np.abs(leads) <= frame_range)[times]
    entries = times[kept] + np.int32(segments.offsets[index]), posteriors.components[kept]
    return decoding.scores[contenders], contenders, *entries, weights[kept]


@kernel
def _gather(
    frames: Array,
    spans: Array,
    times: Array,
    components: Array,
    weights: Array,
    contenders: Array,
    slopes: Array,
    intercepts: Array,
    sizes: Array,
    linear: Array,
    quadratic: Array,
) -> None:
    for segment in range(len(spans)):
        for entry in range(spans[segment, 0], spans[segment, 1]):
            t, c = times[entry], components[entry]
            for r in range(contenders.shape[1]):
                m, product = contenders[segment, r], np.float32(0)
                if sizes[m, c] > 0:
                    for i in range(frames.shape[1]):
                        product += frames[t, i] * slopes[m, c, i]
                    linear[segment, r] += weights[entry, r] * (product + intercepts[m, c])
                    quadratic[segment, r] += weights[entry, r] * sizes[m, c]


@kernel
def _scatter(
    frames: Array,
    spans: Array,
    times: Array,
    components: Array,
    weights: Array,
    contenders: Array,
    importance: Array,
    sums: Array,
    counts: Array,
) -> None:
    for segment in range(len(spans)):
        for r in range(contenders.shape[1]):
            if importance[segment, r] == 0:
                continue
            m = contenders[segment, r]
            for entry in range(spans[segment, 0], spans[segment, 1]):
                t, c = times[entry], components[entry]
                weight = np.float32(weights[entry, r] * importance[segment, r])
                counts[m, c] += weight
                for i in range(frames.shape[1]):
                    sums[m, c, i] += weight * frames[t, i]
