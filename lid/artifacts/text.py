"""Columns of text in HDF5."""

from collections.abc import Sequence

import h5py
import numpy as np


def write_text(group: h5py.Group, name: str, texts: Sequence[str]) -> None:
    """Fixed-width UTF-8, whose size a reader can check before it reads."""
    encoded = np.array([text.encode(errors="surrogateescape") for text in texts], "S")
    group.create_dataset(name, data=encoded.astype(h5py.string_dtype(length=encoded.itemsize)))


def read_text(group: h5py.Group, name: str) -> list[str]:
    return [text.decode(errors="surrogateescape") for text in group[name][()].tolist()]
