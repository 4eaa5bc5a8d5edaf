"""Searches several columns of a small node at once, one in each vector lane.

A histogram of a few rows is mostly loops that end unpredictably. Here the rows are
sorted in every lane with no branch, and one pass finds each lane's best cut. These are
the cuts that the histograms would give, by Gini or squared error.
"""

from typing import NamedTuple

import numpy as np

from ..._utils import lanes
from ..._utils.jit import index, inlined
from ..columns.binning import MISSING
from ..trees.criteria import GINI, SQUARED_ERROR
from .histogram import Histogram
from .splitting import UNDECIDED

# Sorting takes time by the square of the rows. Histograms catch up at about as many
# rows as a column has codes, within these limits, and sooner with many classes.
_FEWEST_ROWS, _MOST_ROWS, _MOST_CLASSES = 48, 256, 32
N_COLUMNS = lanes.WIDE_COUNT
# A key is a row's code, and in these low bits its position in the node.
_POSITION_BITS = 16
_POSITION = 2**_POSITION_BITS - 1
# Sorts last. A lane that is not in use may keep it, so its position must exist.
_LAST_KEY = 2**32 - 2**_POSITION_BITS + _MOST_ROWS


class Block(NamedTuple):
    """Scratch space for `N_COLUMNS` columns. A table is flat, with the lanes last."""

    most_rows: int
    columns: np.ndarray
    keys: np.ndarray  # by rank, once sorted
    weights: np.ndarray  # by position; the last is 0, for rows to be skipped
    targets: np.ndarray  # the class's slot, or weight times the centred target
    shares: np.ndarray  # by slot, of the node's weight
    left: np.ndarray  # by slot, the weight of the rows passed
    gains: np.ndarray  # the best, with the missing values on the left or the right
    cuts: np.ndarray


def new_block(n_codes: np.ndarray) -> Block:
    """Make room for a table whose columns have this many codes."""
    return Block(
        most_rows=max(_FEWEST_ROWS, int(np.minimum(n_codes, _MOST_ROWS).mean())),
        columns=np.zeros(N_COLUMNS, dtype=np.int64),
        keys=lanes.zeros((_MOST_ROWS + 3) * N_COLUMNS, np.uint32),
        weights=np.zeros(_MOST_ROWS + 1),
        targets=np.zeros(_MOST_ROWS + 1),
        shares=np.empty(_MOST_CLASSES),
        left=lanes.zeros(_MOST_CLASSES * lanes.COUNT),
        gains=np.empty(2 * N_COLUMNS),
        cuts=np.empty(2 * N_COLUMNS),
    )


@inlined
def suits_lanes(search: np.record) -> bool:
    return search.criterion in (GINI, SQUARED_ERROR)


@inlined
def load_block(search: np.record, histogram: Histogram, block: Block) -> bool:
    """If the node is small, copy its rows. Floats hold fixed-point weights exactly."""
    small = search.n_rows <= block.most_rows and search.width <= _MOST_CLASSES
    if not (small and suits_lanes(search)):
        return False
    for slot in range(search.width):
        block.shares[slot] = histogram.totals[slot] / search.weight
    mean, classes = block.shares[1], search.criterion == GINI
    for position in range(search.n_rows):
        weight = block.weights[position] = float(histogram.weights[position])
        target = float(histogram.targets[position])
        if search.width == 2:
            target = (target * weight if classes else target) - mean * weight
        block.targets[position] = target
    return True


@inlined
def gather_lane(
    column: int, codes: np.ndarray, rows: np.ndarray, lane: int, block: Block
) -> bool:
    """Fetch the rows' codes into a lane, and tell whether they differ."""
    block.columns[index(lane)] = column
    first, differences = np.int64(codes[rows[0]]), np.int64(0)
    for position in range(len(rows)):
        code = np.int64(codes[rows[position]])
        block.keys[index(position * N_COLUMNS + lane)] = (
            code << _POSITION_BITS | position
        )
        differences |= code ^ first
    return differences != 0


@inlined
def search_lanes(search: np.record, n_lanes: int, block: Block) -> None:
    """Keep the best cut of the gathered columns in `search` if it wins."""
    _sort(block.keys, search.n_rows)
    any_missing = 0
    for lane in range(n_lanes):
        any_missing |= _code(block, 0, lane) == MISSING
    for missing_right in range(any_missing + 1):
        for first_lane in range(0, n_lanes, lanes.COUNT):
            _scan(search, first_lane, missing_right, block)
    best, winner = search.gain, -1
    for lane in range(n_lanes):
        for missing_right in range(any_missing, -1, -1):
            at = missing_right * N_COLUMNS + lane
            wins = block.gains[index(at)] > best + search.tie
            winner = at if wins else winner
            best = block.gains[index(at)] if wins else best
    if winner >= 0:
        cut, lane = np.int64(block.cuts[index(winner)]), winner % N_COLUMNS
        search.gain, search.column = best, block.columns[index(lane)]
        search.low_code = _code(block, cut, lane)
        search.high_code = _code(block, cut + 1, lane)
        has_missing = _code(block, 0, lane) == MISSING
        search.missing_right = winner // N_COLUMNS if has_missing else UNDECIDED


@inlined
def _code(block: Block, rank: int, lane: int) -> np.int64:
    return np.int64(block.keys[index(rank * N_COLUMNS + lane)]) >> _POSITION_BITS


@inlined
def _sort(keys: np.ndarray, n_rows: int) -> None:
    """Insertion sort, of four rows at a time so that they stay in registers."""
    step = N_COLUMNS
    for at in range(3 * step):
        keys[index(n_rows * step + at)] = _LAST_KEY
    for start in range(0, n_rows * step, 4 * step):
        a = lanes.load_wide(keys, start)
        b = lanes.load_wide(keys, start + step)
        c = lanes.load_wide(keys, start + 2 * step)
        d = lanes.load_wide(keys, start + 3 * step)
        for at in range(0, start, step):
            least, a = _ordered(lanes.load_wide(keys, at), a)
            least, b = _ordered(least, b)
            least, c = _ordered(least, c)
            least, d = _ordered(least, d)
            lanes.store(keys, at, least)
        (a, b), (c, d) = _ordered(a, b), _ordered(c, d)
        (a, c), (b, d) = _ordered(a, c), _ordered(b, d)
        b, c = _ordered(b, c)
        lanes.store(keys, start, a)
        lanes.store(keys, start + step, b)
        lanes.store(keys, start + 2 * step, c)
        lanes.store(keys, start + 3 * step, d)


@inlined
def _ordered(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    swapped = first > second
    return lanes.where(swapped, second, first), lanes.where(swapped, first, second)


@inlined
def _scan(search: np.record, first_lane: int, missing_right: int, block: Block) -> None:
    """Move the sorted rows to the left one by one, and note each lane's best cut.

    A cut gains the squared excess of the left side's sums over its share of the
    node's, divided by the product of the sides' weights.
    """
    total, width, tie = float(search.weight), search.width, search.tie
    scale = total * (2.0 if width == 2 and search.criterion == GINI else 1.0)
    limited = search.min_leaf_rows > 1 or search.min_leaf_weight > 0
    left_weight = excess = n_left = best_cut = lanes.full(0)
    for slot in range(width if width > 2 else 0):
        lanes.store(block.left, slot * lanes.COUNT, left_weight)
    bar = lanes.full(search.gain)
    for cut in range(search.n_rows - 1):
        at = cut * N_COLUMNS + first_lane
        key = lanes.load(block.keys, at)
        # Missing values come first, so they go left; to send them right, skip them.
        passes = key >= missing_right << _POSITION_BITS
        positions = lanes.where(passes, key & _POSITION, _MOST_ROWS)
        weight = lanes.take(block.weights, positions)
        target = lanes.take(block.targets, positions)
        left_weight = left_weight + weight
        if width == 2:
            excess = excess + target
            squares = excess * excess
        else:
            squares = _pass_classes(weight, target, left_weight, width, block)
        gain = squares * scale / (left_weight * (lanes.full(total) - left_weight))
        following = lanes.load(block.keys, at + N_COLUMNS)
        gain = lanes.where(key ^ following > _POSITION, gain, -np.inf)
        if limited:
            n_left = lanes.where(passes, n_left + 1, n_left)
            gain = lanes.where(_are_large(search, n_left, left_weight), gain, -np.inf)
        wins = gain > bar
        bar = lanes.where(wins, gain + tie, bar)
        best_cut = lanes.where(wins, lanes.full(cut), best_cut)
    lanes.store(block.gains, missing_right * N_COLUMNS + first_lane, bar)
    lanes.store(block.cuts, missing_right * N_COLUMNS + first_lane, best_cut)


@inlined
def _pass_classes(
    weight: np.ndarray,
    slots: np.ndarray,
    left_weight: np.ndarray,
    width: int,
    block: Block,
) -> np.ndarray:
    """Add each lane's row to its class, and return the classes' squared excesses."""
    squares = lanes.full(0)
    for slot in range(width):
        own = lanes.load(block.left, slot * lanes.COUNT)
        own = own + lanes.where(slots == slot, weight, 0)
        lanes.store(block.left, slot * lanes.COUNT, own)
        excess = own - left_weight * block.shares[slot]
        squares = squares + excess * excess
    return squares


@inlined
def _are_large(
    search: np.record, n_left: np.ndarray, left_weight: np.ndarray
) -> np.ndarray:
    """Tell in which lanes both sides are large enough for a leaf."""
    n_right = lanes.full(search.n_rows) - n_left
    right_weight = lanes.full(search.weight) - left_weight
    rows, weight = search.min_leaf_rows, search.min_leaf_weight
    has_rows = (n_left >= rows) & (n_right >= rows)
    return has_rows & (left_weight >= weight) & (right_weight >= weight)
