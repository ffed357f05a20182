"""The training criteria. Each turns an alignment into a step, or None if it has no support."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lid.arrays import Array
from lid.generative import large_margin, semidefinite, soft_margin
from lid.generative.alignment import Alignment
from lid.generative.start import RELEVANCE


@dataclass(frozen=True)
class Widths:
    """Margins in nats a frame. Those that are None follow the data."""

    epsilon: float | None = None  # The widest margin in the support set.
    margin: float | None = None  # What soft margin estimation asks of every segment.
    typical: float = 0.0  # The median positive margin of the starting models, once it is known.


@dataclass(frozen=True)
class Criterion:
    step: Callable[[Alignment, Widths], Array | None]
    setting: str = ""  # The one of the `Widths` that a user may give it.
    frame_range: float = np.inf


def _likelihood_step(alignment: Alignment, _: Widths) -> Array:
    """Viterbi re-estimation of each language's means from its own segments."""
    own = np.zeros(alignment.scores.shape)
    own[:, 0] = alignment.lengths
    counts, first = alignment.statistics(own)
    return np.asarray((first - RELEVANCE * alignment.shifts) / (counts[:, :, None] + RELEVANCE))


def _on_support(step: Callable[[Alignment], Array], most: int | None = None) -> Criterion:
    def on_support(alignment: Alignment, widths: Widths) -> Array | None:
        support = large_margin.support_set(alignment, widths.epsilon, most)
        return None if support is None else step(support)

    return Criterion(on_support, "epsilon")


def _soft_step(alignment: Alignment, widths: Widths) -> Array | None:
    width = widths.margin or soft_margin.suited_width(widths.typical)
    return soft_margin.soft_margin_step(alignment, width)


CRITERIA = {
    "ml": Criterion(_likelihood_step),
    "lme-local": _on_support(large_margin.local_step),
    "lme-joint": _on_support(large_margin.joint_step),
    "lme-sdp": _on_support(semidefinite.sdp_step, semidefinite.MOST_SEGMENTS),
    "relative": _on_support(large_margin.relative_step),
    "sme": Criterion(_soft_step, "margin", soft_margin.FRAME_RANGE),
}
