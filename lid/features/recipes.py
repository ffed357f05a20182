"""Each kind of cepstrum, as a spectrum and the steps that follow it."""

from collections.abc import Callable
from typing import NamedTuple

from lid.arrays import Array
from lid.features.analysis import Analysis
from lid.features.banks import bark_bands, gammatone_bands, linear_bands, loudness, mel_bands
from lid.features.cepstra import compress, dct, exp, log, mvdr_cepstra, prediction_cepstra
from lid.features.tapers import hamming, multipeak, sine, thomson
from lid.features.temporal import power_law, rasta, suppress_noise


class Recipe(NamedTuple):
    steps: list[Callable[[Array, Analysis], Array]]  # Never in place: spectra are shared.
    tapers: Callable[[int], Array] = hamming
    emphasis: float = 0.97


RECIPES = {
    "mfcc": Recipe([mel_bands, compress, dct]),
    "lfcc": Recipe([linear_bands, compress, dct]),
    "lpcc": Recipe([prediction_cepstra]),
    "plp": Recipe([bark_bands, loudness, prediction_cepstra], emphasis=0),
    "rasta-plp": Recipe([bark_bands, log, rasta, exp, loudness, prediction_cepstra], emphasis=0),
    "rasta-lfcc": Recipe([linear_bands, log, rasta, dct]),
    "pncc": Recipe([gammatone_bands, suppress_noise, power_law, dct]),
    "pmvdr": Recipe([mvdr_cepstra]),
    "mfcc-thomson": Recipe([mel_bands, compress, dct], thomson),
    "mfcc-multipeak": Recipe([mel_bands, compress, dct], multipeak),
    "mfcc-swce": Recipe([mel_bands, compress, dct], sine),
}
