"""Gives each tree its own order of a categorical column's levels.

After it, the column is split like any other, so a split costs no more and a node holds
no set of levels. A level's score is the shrunken mean target of some of its rows in the
bag, its *coding rows*, and no row is split by an order that its own target made:

- Many levels get ordered target statistics, as in CatBoost. A coding row is split by
  the score of the rows before it, and the level's other rows by the final score. An
  identifier is then a constant, and a large level stays nearly in one piece.
- A few levels all stay in one piece. Their scores order them only as far as that order
  holds without any one row, and chance does the rest.
- Among many, a level whose rows are one given group has no other rows to be scored by.
  It stays in one piece too, at a random place among the levels of average score.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._data import TrainingSet
from ..._utils.jit import index, inlined
from ..._utils.random import draw_below, member_seeds
from ..trees.nodes import starts_of
from .sorting import sort_together

# Beyond this many ranks, levels with nearly the same score share one.
MOST_RANKS = 4095
_FEW_LEVELS, _ROWS_FOR_FEW = 16, 256


class Levels(NamedTuple):
    """A table's categorical columns, in their order in the table."""

    codes: np.ndarray  # by column and row
    rows: np.ndarray  # by column and level; within it in random order, group by group
    row_starts: np.ndarray  # where each level begins in `rows`
    level_starts: np.ndarray  # where each column begins in `row_starts`
    groups: np.ndarray
    has_given_groups: bool  # and not only copies


class Bag(NamedTuple):
    """One tree's view of the table's rows."""

    counts: np.ndarray
    targets: np.ndarray  # of drawn rows, with a weighted mean of 0
    weights: np.ndarray  # of drawn rows, with a mean of 1


class LevelScratch(NamedTuple):
    ranked: np.ndarray  # like `Levels.codes`, with this tree's ranks
    n_ranks: np.ndarray  # by column
    targets: np.ndarray  # for `Bag`
    weights: np.ndarray
    coding_rows: np.ndarray
    coding_scores: np.ndarray
    level_scores: np.ndarray
    bounds: np.ndarray  # of each of a few levels' scores, without any one group
    ordered: np.ndarray  # the levels that get a rank of their own
    ordered_scores: np.ndarray


def list_levels(data: TrainingSet) -> Levels:
    code_counts = data.table.schema.code_counts
    columns = np.flatnonzero(code_counts)
    groups = _groups_that_share_targets(data) if len(columns) else np.arange(0)
    order = np.argsort(member_seeds(0, 0, len(groups))[groups])
    # A table that stays sparse has no levels, and may not fit as a dense one.
    values = (
        data.table.values.T[columns] if len(columns) else np.empty((0, data.n_rows))
    )
    codes = values.astype(np.int32, order="C").view(np.uint32)
    rows, sizes = np.empty_like(codes), []
    for slot, count in enumerate(code_counts[columns]):
        narrow = codes[slot].astype(np.min_scalar_type(count))  # Sorts in linear time.
        rows[slot] = order[np.argsort(narrow[order], kind="stable")]
        sizes += np.bincount(narrow, minlength=count).tolist()
    level_starts = starts_of(code_counts[columns])
    given = data.given_groups is not None
    return Levels(codes, rows.ravel(), starts_of(sizes), level_starts, groups, given)


def _groups_that_share_targets(data: TrainingSet) -> np.ndarray:
    """Return the given groups, or else those of copies that have one target."""
    rows = np.arange(data.n_rows)
    if data.groups is None or data.given_groups is not None:
        return rows if data.groups is None else data.groups
    leaders = np.empty_like(rows)
    leaders[data.groups] = rows
    leaders = leaders[data.groups]
    return np.where(data.y == data.y[leaders], leaders, rows)


def new_level_scratch(levels: Levels) -> LevelScratch:
    n_rows, n_levels = len(levels.groups), np.diff(levels.level_starts).max(initial=0)
    return LevelScratch(
        ranked=np.empty(levels.codes.shape, dtype=np.uint16),
        n_ranks=np.empty(len(levels.codes), dtype=np.int64),
        targets=np.empty(n_rows),
        weights=np.empty(n_rows),
        coding_rows=np.empty(n_rows, dtype=np.uint32),
        coding_scores=np.empty(n_rows),
        level_scores=np.empty(n_levels),
        bounds=np.empty((_FEW_LEVELS + 1, 2)),
        ordered=np.empty(n_levels, dtype=np.uint32),
        ordered_scores=np.empty(n_levels),
    )


@inlined
def rank_column(
    levels: Levels,
    slot: int,
    bag: Bag,
    rows: np.ndarray,
    state: np.ndarray,
    scratch: LevelScratch,
    tree_ranks: np.ndarray,
) -> None:
    """Fill one column's part of the tree's ranks by level, and `ranked` for `rows`."""
    first, stop = levels.level_starts[slot], levels.level_starts[slot + 1]
    ranks, share = tree_ranks[first:stop], len(rows) / len(bag.counts)
    few = len(ranks) <= _FEW_LEVELS + 1
    n_coding = n_ordered = 0
    for code in range(len(ranks)):
        starts = levels.row_starts[first + code :]
        own = levels.rows[starts[0] : starts[1]]
        wanted = _count_coding_rows(len(own) * share, len(ranks) - 1)
        n_before = n_coding
        score, n_coding, has_more = _score_level(
            own, levels.groups, wanted, bag, state, scratch, n_coding
        )
        if not (few or has_more) and _is_one_group(levels, scratch, n_before, n_coding):
            score, n_coding, has_more = 0.0, n_before, True
        scratch.level_scores[code] = score
        if few:
            has_more = has_more or n_coding > 0
            _bound_score(levels.groups, bag, scratch, n_coding, code)
            n_coding = 0
        if has_more:
            _insert_at_random(code, score, state, scratch, n_ordered)
            n_ordered += 1
    scores = scratch.ordered_scores[:n_ordered]
    sort_together(scores, scratch.ordered)
    for code in range(len(ranks)):  # One that is not in the bag counts as average.
        ranks[code] = _rank_between(scores, scratch.level_scores[code])
    if few:
        _shuffle_overlapping(scratch.ordered[:n_ordered], scratch.bounds, state)
    for position in range(n_ordered):
        ranks[scratch.ordered[position]] = _rank(2 * position + 1, n_ordered)
    codes, ranked = levels.codes[slot], scratch.ranked[slot]
    for position in range(len(rows)):
        ranked[rows[position]] = ranks[codes[rows[position]]]
    for position in range(n_coding):
        score = scratch.coding_scores[position]
        ranked[scratch.coding_rows[position]] = _rank_between(scores, score)
    scratch.n_ranks[slot] = _rank(2 * n_ordered, n_ordered)


@inlined
def _is_one_group(levels: Levels, scratch: LevelScratch, start: int, stop: int) -> bool:
    """Test whether these coding rows are several, and all of one given group."""
    if not levels.has_given_groups or stop - start < 2:
        return False
    rows = scratch.coding_rows
    return levels.groups[rows[start]] == levels.groups[rows[stop - 1]]


@inlined
def _count_coding_rows(n_in_bag: float, n_levels: int) -> int:
    """Return how many of a level's rows make its score. Two levels need no order."""
    if n_levels <= _FEW_LEVELS:
        return _ROWS_FOR_FEW * (n_levels > 2)
    return math.ceil(min(n_in_bag / 2, 2 * math.sqrt(n_in_bag)))


@inlined
def _score_level(
    rows: np.ndarray,
    groups: np.ndarray,
    wanted: int,
    bag: Bag,
    state: np.ndarray,
    scratch: LevelScratch,
    n_listed: int,
) -> tuple[float, int, bool]:
    """List a level's coding rows, each with the score before it, from a random start.

    A group is one step, since its rows would give each other's targets away. Return the
    final score, the length of the list, and whether the level has rows to spare.
    """
    start = draw_below(state, len(rows))
    while start and groups[rows[start - 1]] == groups[rows[start]]:
        start -= 1
    # The weight starts with one imaginary row of the bag's average.
    total, weight, score, group, enough = 0.0, 1.0, 0.0, -1, n_listed + wanted
    for step in range(start, start + len(rows)):
        row = rows[index(step - len(rows) * (step >= len(rows)))]
        if bag.counts[row] == 0:
            continue
        if groups[row] != group:
            score, group = total / weight, groups[row]
            if n_listed >= enough:
                return score, n_listed, True
        scratch.coding_rows[index(n_listed)] = row
        scratch.coding_scores[index(n_listed)] = score
        n_listed += 1
        total += bag.weights[row] * bag.targets[row]
        weight += bag.weights[row]
    return total / weight, n_listed, False


@inlined
def _bound_score(
    groups: np.ndarray, bag: Bag, scratch: LevelScratch, n_rows: int, code: int
) -> None:
    """Note how far a level's score would move without any one group of its rows."""
    rows, weight = scratch.coding_rows, 1.0
    for position in range(n_rows):
        weight += bag.weights[rows[position]]
    low = high = scratch.level_scores[code]
    total, own_total, own_weight = low * weight, 0.0, 0.0
    for position in range(n_rows):
        row = rows[position]
        own_total += bag.weights[row] * bag.targets[row]
        own_weight += bag.weights[row]
        if position + 1 == n_rows or groups[rows[position + 1]] != groups[row]:
            score = (total - own_total) / (weight - own_weight)
            low, high = min(low, score), max(high, score)
            own_total = own_weight = 0.0
    scratch.bounds[code, 0], scratch.bounds[code, 1] = low, high


@inlined
def _shuffle_overlapping(
    ordered: np.ndarray, bounds: np.ndarray, state: np.ndarray
) -> None:
    """Leave to chance the order of sorted levels wherever one row could change it."""
    start, highest = 0, -np.inf
    for position in range(len(ordered)):
        lowest = np.inf
        for later in ordered[position:]:
            lowest = min(lowest, bounds[later, 0])
        start = position if highest < lowest else start
        highest = max(highest, bounds[ordered[position], 1])
        other = start + draw_below(state, position - start + 1)
        ordered[position], ordered[other] = ordered[other], ordered[position]


@inlined
def _insert_at_random(
    code: int, score: float, state: np.ndarray, scratch: LevelScratch, n_ordered: int
) -> None:
    """Add a level to those to be sorted, so that chance breaks ties."""
    codes, scores = scratch.ordered, scratch.ordered_scores
    other = index(draw_below(state, n_ordered + 1))
    codes[n_ordered], scores[n_ordered] = codes[other], scores[other]
    codes[other], scores[other] = code, score


@inlined
def _rank_between(scores: np.ndarray, score: float) -> int:
    """Return the rank of the gap between sorted levels that a score falls in."""
    n_below, n_left = 0, len(scores)
    while n_left:
        half = n_left // 2
        n_below += (n_left - half) * (scores[index(n_below + half)] < score)
        n_left = half
    return _rank(2 * n_below, len(scores))


@inlined
def _rank(place: int, n_levels: int) -> int:
    """Number gaps (even places) and levels (odd ones) from 1."""
    n_places = 2 * n_levels + 1
    return 1 + (place if n_places <= MOST_RANKS else place * MOST_RANKS // n_places)
