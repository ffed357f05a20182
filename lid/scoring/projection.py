"""Laying vectors out in a plane without their labels, which would fake a separation."""

from typing import Any

import numpy as np

from lid.arrays import Array

TSNE_COMPONENTS = 50


def cosines(vectors: Any) -> Array:
    """Cosines about the mean, from the Gram matrix, so that sparse vectors stay sparse."""
    from sklearn.metrics.pairwise import linear_kernel
    from sklearn.preprocessing import KernelCenterer

    gram = KernelCenterer().fit_transform(linear_kernel(vectors).astype(float))
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-30))
    return np.asarray(np.clip(gram / lengths / lengths[:, None], -1, 1))


def project(similarities: Array, method: str, seed: int) -> Array:
    """Points of shape (n, 2), by "pca" or "tsne"."""
    from sklearn.manifold import TSNE

    values, vectors = np.linalg.eigh(similarities)
    components = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :TSNE_COMPONENTS]
    if method == "pca" or not components.any():
        return np.asarray(components[:, :2])
    perplexity = min(30, len(components) / 3)
    return np.asarray(TSNE(perplexity=perplexity, random_state=seed).fit_transform(components))
