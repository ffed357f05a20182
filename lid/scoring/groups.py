"""Splitting clips into the groups that a table has a row for."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lid.arrays import Array

# NIST's nominal 3, 10 and 30 s each fall inside one range.
DURATION_EDGES = (2, 5, 15)
MOST_DISTINCT_NUMBERS = 20


def rows_of(values: Sequence[str]) -> dict[str, Array]:
    """The rows of each distinct value, in alphabetical order."""
    rows: dict[str, list[int]] = {}
    for row, value in enumerate(values):
        rows.setdefault(value, []).append(row)
    return {value: np.array(rows[value]) for value in sorted(rows)}


def group_by_value(values: Sequence[str]) -> dict[str, Array]:
    """As `rows_of`, but numbers go by size, and many fractions, such as SNRs, by quartile."""
    rows = rows_of(values)
    try:
        numbers = np.array(values, dtype=float)
    except ValueError:
        return rows
    if len(rows) > MOST_DISTINCT_NUMBERS and np.isfinite(numbers).all() and (numbers % 1).any():
        edges = {float(f"{edge:.3g}") for edge in np.quantile(numbers, [0.25, 0.5, 0.75])}
        return group_by_range(numbers, sorted(edges))
    return {value: rows[value] for value in sorted(rows, key=float)}


def group_by_range(numbers: Array, edges: Sequence[float]) -> dict[str, Array]:
    """The rows between each two edges, for the ranges that have any."""
    inner = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    names = [f"under {edges[0]:g}", *inner, f"{edges[-1]:g} and over"]
    places = np.digitize(numbers, edges)
    return {names[place]: np.flatnonzero(places == place) for place in np.unique(places)}
