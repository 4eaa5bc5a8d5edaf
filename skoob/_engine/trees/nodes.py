"""How fitted trees lie in memory, and the only functions that decode a node."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._utils.jit import inlined, read_only
from ..._utils.storage import require, stored
from ..._utils.types import Numbers

# A row goes to node `child + 1` if its value is above the threshold, else to `child`.
# `test` is twice the column, plus one if missing values go to `child + 1`.
SPLIT = np.dtype([("threshold", "f8"), ("test", "u4"), ("child", "i4")])

# The same 16 bytes, if `child` is negative. The leaf's prediction is the `size` entries
# from `~inverted_first` on; all other outputs are 0.
LEAF = np.dtype(
    [("weight", "f4"), ("impurity", "f4"), ("size", "u4"), ("inverted_first", "i4")]
)


# One node in a kernel, or an array of nodes in Python.
type Nodes = np.void | np.ndarray


@inlined
def is_split(node: Nodes) -> bool | np.ndarray:
    return node["child"] >= 0


@inlined
def left_child(split: Nodes) -> int | np.ndarray:
    """Negative for a leaf, so that `max(node, child)` keeps a row in its leaf."""
    return split["child"]


@inlined
def split_column(split: Nodes) -> int | np.ndarray:
    return split["test"] >> 1


@inlined
def missing_goes_right(split: Nodes) -> bool | np.ndarray:
    return split["test"] & 1 == 1


@inlined
def goes_right(split: Nodes, value: Numbers, has_missing: bool) -> bool | np.ndarray:
    """Apply one split to one value, without a branch that depends on either."""
    if has_missing:
        missing = (value != value) & missing_goes_right(split)
        return (value > split["threshold"]) | missing
    return value > split["threshold"]


@inlined
def leaf_entries(leaf: Nodes) -> tuple[int | np.ndarray, int | np.ndarray]:
    """Return where a leaf's entries start among its tree's, and how many it has."""
    return ~leaf["inverted_first"], leaf["size"]


@inlined
def write_split(
    split: Nodes,
    column: int | np.ndarray,
    threshold: Numbers,
    missing_right: bool | np.ndarray,
    child: int | np.ndarray,
) -> None:
    split["threshold"], split["child"] = threshold, child
    split["test"] = 2 * column + missing_right


@inlined
def write_leaf(
    leaf: Nodes,
    weight: Numbers,
    impurity: Numbers,
    first: int | np.ndarray,
    size: int | np.ndarray,
) -> None:
    leaf["weight"], leaf["impurity"] = weight, impurity
    leaf["inverted_first"], leaf["size"] = ~first, size


class TreeArrays(NamedTuple):
    """`Trees` as kernels take them."""

    splits: np.ndarray
    leaves: np.ndarray
    node_starts: np.ndarray
    entry_outputs: np.ndarray
    entry_values: np.ndarray
    entry_starts: np.ndarray
    level_starts: np.ndarray
    level_ranks: np.ndarray


@stored("trees")
@dataclass(frozen=True, eq=False)
class Trees:
    """Consecutive trees in shared arrays. Positions within a tree are its own.

    A tree splits a categorical column by the rank that it gave each level:
    `level_ranks[tree, level_starts[column] + code]`. Those columns are `level_columns`,
    with `level_counts` codes each.

    Trees that were grown on reweighted classes have `covers`: by node, the weight of
    the training rows that end in each leaf. In others, that is the leaf's own weight.
    """

    n_outputs: int
    nodes: np.ndarray
    node_starts: np.ndarray
    entry_outputs: np.ndarray
    entry_values: np.ndarray
    entry_starts: np.ndarray
    n_columns: int
    level_columns: np.ndarray
    level_counts: np.ndarray
    level_ranks: np.ndarray
    criterion: int = 0  # of their impurities
    covers: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.float32))

    @cached_property
    def arrays(self) -> TreeArrays:
        arrays = (
            self.nodes,
            self.nodes.view(LEAF),
            self.node_starts,
            self.entry_outputs,
            self.entry_values,
            self.entry_starts,
            level_starts_of(self.code_counts),
            self.level_ranks,
        )
        return TreeArrays(*map(read_only, arrays))

    @property
    def code_counts(self) -> np.ndarray:
        """As `Schema.code_counts`."""
        counts = np.zeros(self.n_columns, dtype=np.int64)
        counts[self.level_columns] = self.level_counts
        return counts

    @cached_property
    def test_columns(self) -> np.ndarray:
        """The column of each `test`; a leaf's `size`, read as a test, has one too."""
        tests = np.arange(max(2 * self.n_columns, self.n_outputs + 1))
        return np.minimum(tests // 2, self.n_columns - 1)

    def __len__(self) -> int:
        return len(self.node_starts) - 1

    def select(self, start: int, stop: int) -> Trees:
        """Return these trees, without a copy."""
        node_starts = self.node_starts[start : stop + 1]
        entry_starts = self.entry_starts[start : stop + 1]
        entries = slice(entry_starts[0], entry_starts[-1])
        return replace(
            self,
            nodes=self.nodes[node_starts[0] : node_starts[-1]],
            covers=self.covers[node_starts[0] : node_starts[-1]],
            node_starts=node_starts - node_starts[0],
            entry_outputs=self.entry_outputs[entries],
            entry_values=self.entry_values[entries],
            entry_starts=entry_starts - entry_starts[0],
            level_ranks=self.level_ranks[start:stop],
        )

    def require_match(self, code_counts: np.ndarray) -> None:
        """Refuse columns that would have a level looked up beyond the ranks."""
        columns = np.flatnonzero(code_counts)
        require(
            self.level_ranks.shape[1] == code_counts.sum()
            and self.n_columns == len(code_counts)
            and np.array_equal(self.level_columns, columns)
            and np.array_equal(self.level_counts, code_counts[columns]),
            "its trees were grown on other columns",
        )

    def check(self) -> None:
        """Refuse arrays that would send a kernel out of bounds, or round a loop."""
        for name, (dtype, n_dimensions) in _LAYOUT.items():
            array = getattr(self, name)
            require(
                isinstance(array, np.ndarray)
                and (array.dtype, array.ndim) == (dtype, n_dimensions)
                and array.flags.c_contiguous,
                f"its trees' {name} have the wrong type",
            )
        require(
            _cuts(self.node_starts, len(self.nodes))
            and _cuts(self.entry_starts, len(self.entry_values))
            and len(self.entry_starts) - 1 == len(self.level_ranks) == len(self)
            and len(self.entry_outputs) == len(self.entry_values)
            and len(self.covers) in (0, len(self.nodes))
            and self.entry_outputs.max() < self.n_outputs,
            "its trees' arrays differ in length",
        )
        for tree in range(len(self)):
            require(self._is_sound(tree), f"tree {tree} points outside its arrays")

    def _is_sound(self, tree: int) -> bool:
        nodes = self.nodes[self.node_starts[tree] : self.node_starts[tree + 1]]
        inner = np.flatnonzero(is_split(nodes))
        children = left_child(nodes)[inner].astype(np.int64)
        firsts, sizes = leaf_entries(nodes[~is_split(nodes)].view(LEAF))
        n_entries = self.entry_starts[tree + 1] - self.entry_starts[tree]
        return bool(
            ((inner < children) & (children < len(nodes) - 1)).all()
            and (split_column(nodes)[inner] < self.n_columns).all()
            and (sizes <= self.n_outputs).all()
            and (firsts.astype(np.int64) + sizes <= n_entries).all()
        )


_LAYOUT = {
    "nodes": (SPLIT, 1),
    "node_starts": (np.int64, 1),
    "entry_outputs": (np.uint16, 1),
    "entry_values": (np.float64, 1),
    "entry_starts": (np.int64, 1),
    "level_columns": (np.int64, 1),
    "level_counts": (np.int64, 1),
    "level_ranks": (np.uint16, 2),
    "covers": (np.float32, 1),
}


def _cuts(starts: np.ndarray, length: int) -> bool:
    """Tell whether `starts` cut a whole array into pieces that are not empty."""
    spans_all = len(starts) > 1 and starts[0] == 0 and starts[-1] == length
    return bool(spans_all and (starts[1:] > starts[:-1]).all())


def starts_of(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return where consecutive pieces start, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def level_starts_of(code_counts: np.ndarray) -> np.ndarray:
    """Return where each column's ranks start in a tree's, or -1 if it has none."""
    return np.where(code_counts > 0, starts_of(code_counts)[:-1], -1)


def join_trees(parts: Sequence[Trees]) -> Trees:
    """Copy several sets of trees into one."""
    if len(parts) == 1:
        return parts[0]
    # As plain words: NumPy copies records field by field.
    words = np.concatenate([part.nodes.view(np.uint64) for part in parts])
    covers = np.concatenate([part.covers for part in parts])
    return replace(
        parts[0],
        nodes=words.view(SPLIT),
        covers=covers if all(len(part.covers) for part in parts) else covers[:0],
        node_starts=_join_starts([part.node_starts for part in parts]),
        entry_outputs=np.concatenate([part.entry_outputs for part in parts]),
        entry_values=np.concatenate([part.entry_values for part in parts]),
        entry_starts=_join_starts([part.entry_starts for part in parts]),
        level_ranks=np.concatenate([part.level_ranks for part in parts]),
    )


def _join_starts(parts: list[np.ndarray]) -> np.ndarray:
    return starts_of(np.concatenate([np.diff(starts) for starts in parts]))
