"""Seeds, and the generator (SplitMix64) that kernels draw from.

The generator is skoob's own so that a saved model rebuilds the same bags under any
NumPy. Its state is a one-element array.
"""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .jit import inlined
from .types import Seed

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def scramble(word: Any) -> Any:
    """Mix 64-bit words one to one. Python may call this on an array."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def draw_below(state: np.ndarray, bound: int) -> int:
    """Draw an integer in [0, bound), for a bound below 2**32."""
    state[0] += _GOLDEN
    word = scramble(state[0])
    # The top 32 bits of word * bound, without a 128-bit product.
    half = np.uint64(32)
    carry = ((word & np.uint64(0xFFFFFFFF)) * np.uint64(bound)) >> half
    return np.int64(((word >> half) * np.uint64(bound) + carry) >> half)  # type: ignore[return-value]


def resolve_seed(random_state: Seed) -> int:
    """Turn a `random_state` argument into one integer."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**63 - 1, dtype=np.int64))


def member_seeds(seed: int, start: int, stop: int) -> np.ndarray:
    """Return the seeds of members `start` to `stop`, unrelated to other seeds'."""
    origin = scramble(np.array([seed], dtype=np.uint64) + _GOLDEN)
    return scramble(origin + np.arange(start, stop, dtype=np.uint64) * _GOLDEN)


def substream(seeds: np.ndarray, purpose: int) -> np.ndarray:
    """Derive from members' seeds an independent seed each, for one purpose."""
    return scramble(seeds ^ np.uint64(purpose))
