"""The ladder network of Ben-Reuven and Goldberger (2016) and its loss, in torch."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lid.backends.linear import Linear

EPSILON = 1e-5
# Reconstruction weighs the input and the first hidden layer fully, and those above by this.
UPPER_WEIGHT = 0.3


class Pass(NamedTuple):
    """An encoder's run: each layer's normalised values from the input up, and the logits."""

    layers: list[Tensor]
    logits: Tensor
    sums: list[Tensor]  # Of the layers above the input, before they are normalised.


class Network(nn.Module):
    """An encoder through layers of `sizes`, from the input to the classes, and its decoder.

    The lowest `lateral` layers, the input included, pass their noisy values to the decoder.
    """

    def __init__(self, sizes: Sequence[int], generator: torch.Generator, lateral: int = 1) -> None:
        super().__init__()

        def matrix(inputs: int, outputs: int) -> Tensor:
            return torch.randn(inputs, outputs, generator=generator) / math.sqrt(inputs)

        self.up = nn.ParameterList(matrix(below, above) for below, above in pairwise(sizes))
        self.down = nn.ParameterList(matrix(above, below) for below, above in pairwise(sizes))
        self.biases = nn.ParameterList(torch.zeros(size) for size in sizes[1:])
        self.down_biases = nn.ParameterList(torch.zeros(size) for size in sizes[1:])
        self.gain = nn.Parameter(torch.ones(sizes[-1]))
        # A combinator's centre and trust: five terms each, of which the sigmoid's slope is 1.
        self.combinators = nn.ParameterList(torch.zeros(2, 5, size) for size in sizes[:lateral])
        for terms in self.combinators:
            terms.data[:, 1] = 1

    def encode(
        self, inputs: Tensor, noise: float = 0.0, generator: torch.Generator | None = None
    ) -> Pass:
        def corrupt(values: Tensor) -> Tensor:
            if not noise:
                return values
            return values + torch.empty_like(values).normal_(0, noise, generator=generator)

        active = corrupt(inputs)
        layers, sums = [active], []
        for depth, (weights, bias) in enumerate(zip(self.up, self.biases, strict=True), 1):
            sums.append(active @ weights)
            layers.append(corrupt(_normalise(sums[-1])))
            active = layers[-1] + bias
            active = active.relu_() if depth < len(self.up) else active * self.gain
        return Pass(layers, active, sums)

    def decode(self, noisy: Pass) -> list[Tensor]:
        """Reconstruct every layer from the top down, and return them from the input up."""
        layers, above = [], noisy.logits.softmax(dim=1)
        for depth in range(len(self.down), -1, -1):
            if depth < len(self.combinators):
                rebuilt = _combine(self.combinators[depth], noisy.layers[depth], _normalise(above))
            elif depth:
                rebuilt = _normalise(above, self.down_biases[depth - 1]).relu_()
            else:
                rebuilt = _normalise(above)
            layers.append(rebuilt)
            above = rebuilt @ self.down[depth - 1] if depth else above
        return layers[::-1]

    def reconstruction_cost(self, clean: Pass, noisy: Pass, own_scale: bool) -> Tensor:
        """The decoder's squared error at every layer.

        A rebuilt layer is normalised as the clean one was or, with `own_scale`, by its own batch.
        """
        first, *upper = self.decode(noisy)
        cost = functional.mse_loss(first, clean.layers[0])
        for depth, (guess, sums) in enumerate(zip(upper, clean.sums, strict=True), 1):
            if own_scale:
                guess = _normalise(guess)
            else:
                variance, mean = torch.var_mean(sums, dim=0, correction=0)
                guess = (guess - mean) * (variance + EPSILON).rsqrt()
            weight = 1 if depth == 1 else UPPER_WEIGHT
            cost = cost + weight * functional.mse_loss(guess, clean.layers[depth])
        return cost

    @torch.no_grad()
    def export(self, inputs: Tensor) -> tuple[Linear, ...]:
        """The clean encoder as plain layers, normalised by the statistics of these inputs."""
        layers = []
        for depth, (weights, bias) in enumerate(zip(self.up, self.biases, strict=True), 1):
            values = inputs @ weights
            mean = values.mean(dim=0)
            scale = ((values - mean).square_().mean(dim=0) + EPSILON).rsqrt()
            gain = self.gain if depth == len(self.up) else 1
            scale, shift = scale * gain, (bias - mean * scale) * gain
            layers.append(Linear((weights * scale).numpy(), shift.numpy()))
            inputs = torch.addcmul(shift, values, scale).relu_()
        return tuple(layers)


def _combine(terms: Tensor, noisy: Tensor, above: Tensor) -> Tensor:
    """The Gaussian combinator: shrink the noisy values towards what the layer above expects."""
    centre, trust = (
        torch.addcmul(torch.addcmul(e, d, above), a, torch.addcmul(c, b, above).sigmoid_())
        for a, b, c, d, e in terms
    )
    return torch.lerp(centre, noisy, trust)


def binary_cost(logits: Tensor, labelled: int, other_prior: float) -> Tensor:
    """The cross-entropy of in against out of set: no labelled row is out, and the rest may be."""
    margins = logits[:, -1] - logits[:, :-1].logsumexp(dim=1)
    targets = torch.full_like(margins, other_prior)
    targets[:labelled] = 0
    return functional.binary_cross_entropy_with_logits(margins, targets)


def label_distribution_cost(logits: Tensor, prior: Tensor) -> Tensor:
    """The cross-entropy of the batch's mean posterior: least when that mean equals the prior."""
    return -prior @ logits.softmax(dim=1).mean(dim=0).clamp_min(1e-20).log()


def _normalise(values: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.batch_norm(values, None, None, None, bias, training=True, eps=EPSILON)
