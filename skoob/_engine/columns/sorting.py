"""A sort for kernels, since Numba's own allocates."""

import numpy as np

from ..._utils.jit import index, inlined


@inlined
def sort_together(keys: np.ndarray, items: np.ndarray) -> None:
    """Shell sort `keys` in place, and move `items` with them."""
    gap = len(keys)
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for position in range(gap, len(keys)):
            key, item = keys[index(position)], items[index(position)]
            while position >= gap and keys[index(position - gap)] > key:
                keys[index(position)] = keys[index(position - gap)]
                items[index(position)] = items[index(position - gap)]
                position -= gap
            keys[index(position)], items[index(position)] = key, item
