"""What the steps of a front end need to know."""

from typing import NamedTuple

import numpy as np

from lid.arrays import Array
from lid.errors import UsageError


def fft_size(rate: int) -> int:
    return rate * 32 // 1000


def bin_hz(rate: int) -> Array:
    """The frequency of each bin of the spectrum."""
    return np.fft.rfftfreq(fft_size(rate), 1 / rate)


def check_range(setting: str, value: float, low: float, high: float) -> None:
    if type(value) not in (int, type(low)) or not low <= value <= high:
        raise UsageError(f"A front end's {setting} must be from {low} to {high}, not {value!r}.")


class Analysis(NamedTuple):
    """Equal settings hash alike, so a step can cache the matrices that it builds from them."""

    rate: int
    cepstra: int
    bands: int  # 0 leaves the number to each filter bank.
    floor_db: float
    compression: str = "log"

    @property
    def hz(self) -> Array:
        return bin_hz(self.rate)

    def by_rate(self, narrow: int, wide: int) -> int:
        """One size for telephone speech, and another for wide-band speech."""
        return narrow if self.rate == 8000 else wide

    def floor(self, power: Array) -> float:
        """The least power that counts. It follows the level, so that gain changes nothing."""
        return float(power.mean()) * 10 ** (-self.floor_db / 10) + 1e-30
