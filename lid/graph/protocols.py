"""The kinds of operation that a step can hold, beside a `Segmentation` and an `Embedder`."""

from typing import Any, Protocol, runtime_checkable

from lid.arrays import Array
from lid.audio.chunks import Chunk


@runtime_checkable
class FrameSource(Protocol):
    """Where frames come from: a front end, or an import from another tool."""

    @property
    def name(self) -> str: ...

    def renormalise(self, frames: Array) -> Array:
        """Normalise a cut of a row as if it were a whole one."""


@runtime_checkable
class AudioFrontEnd(FrameSource, Protocol):
    """Turns a chunk of speech into frames, shape (frames, values)."""

    @property
    def rate(self) -> int: ...

    def frames(self, chunk: Chunk) -> Array: ...


@runtime_checkable
class Transform(Protocol):
    """Maps one batch from each input step to a batch with the same rows.

    A batch is `Ragged` frames or tokens, `Statistics`, or dense or CSR vectors.
    """

    def apply(self, *batches: Any) -> Any: ...
