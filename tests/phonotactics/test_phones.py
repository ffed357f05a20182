from dataclasses import replace

import numpy as np
import pytest

from lid.audio.segmentation import Segmentation
from lid.graph.framing import open_chunks
from lid.phonotactics.phones import PHONES, PhoneLoop

pytest.importorskip("pocketsphinx")


def test_phones_depend_on_neither_the_gain_nor_the_clip_before(demo_clips):
    first, second = (next(open_chunks(Segmentation(16000), c)[1]) for c in demo_clips["test"][:2])
    loop = PhoneLoop()

    phones = loop.frames(first)
    loop.frames(second)
    quiet = loop.frames(replace(first, samples=first.samples / 64))

    assert phones.shape == (first.speech.sum(), 1)
    assert 8 < len(np.unique(phones)) <= len(PHONES)
    assert np.array_equal(phones, quiet)
