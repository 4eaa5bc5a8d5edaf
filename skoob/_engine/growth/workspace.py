"""What the grower's kernel is given: its settings, its data and its scratch space."""

from typing import NamedTuple

import numpy as np

from ..._bags import Bags
from ..._data import TrainingSet
from ..._utils.jit import read_only, record
from ..._utils.random import substream
from ..columns.binning import Binned
from ..columns.levels import Levels, LevelScratch, new_level_scratch


class Limits(NamedTuple):
    """A tree's arguments, resolved for one table."""

    criterion: int
    max_depth: int
    max_features: int
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_fraction: float
    min_decrease: float
    balance_classes: bool


class Splitter(NamedTuple):
    """Which cuts a tree tries. Each kind compiles a kernel of its own."""

    at_random: bool
    signs: np.ndarray | None  # each column's monotonic constraint, if any has one


class Problem(NamedTuple):
    binned: Binned  # the ordered columns
    levels: Levels  # the categorical ones
    labels: np.ndarray  # all 0 for regression
    targets: np.ndarray  # empty for classification
    weights: np.ndarray
    counts: np.ndarray  # by tree and row
    states: np.ndarray  # each tree's random generator
    slots: np.ndarray  # each column's place in `binned`, or inverted, in `levels`
    n_outputs: int


class Scratch(NamedTuple):
    rows: np.ndarray  # the bag's distinct rows; each node owns a span, in row order
    spare_rows: np.ndarray
    weights: np.ndarray  # by row of the table: fixed-point, with the class in low bits
    floats: np.ndarray  # one per row of the bag
    class_sums: np.ndarray
    class_floats: np.ndarray
    present: np.ndarray  # the classes in the node
    columns: np.ndarray  # those known to be constant in the node come first
    levels: LevelScratch
    pending: np.ndarray


_PENDING = record(
    **dict.fromkeys(["node", "start", "stop", "depth", "n_constant"], "i8"),
    **dict.fromkeys(["lowest", "highest"], "f8"),  # under monotonic constraints
)

# Where the work stands between calls of the kernel, and facts about the node in hand.
PROGRESS = record(
    **dict.fromkeys(["tree", "n_pending", "n_nodes", "n_entries"], "i8"),
    **dict.fromkeys(["weight_unit", "min_gain", "prediction", "impurity_unit"], "f8"),
)


def new_problem(
    data: TrainingSet, binned: Binned, levels: Levels, weights: np.ndarray, bags: Bags
) -> Problem:
    is_level = data.table.schema.code_counts > 0
    return Problem(
        binned=Binned(*map(read_only, binned)),
        levels=Levels._make([*map(read_only, levels[:-1]), levels.has_given_groups]),
        labels=read_only(data.target.strata),
        targets=read_only(data.target.numbers),
        weights=read_only(weights),
        counts=bags.counts,
        states=substream(bags.seeds, purpose=2),
        slots=np.where(is_level, -is_level.cumsum(dtype=int), np.cumsum(~is_level) - 1),
        n_outputs=data.n_outputs,
    )


def new_scratch(data: TrainingSet, n_rows: int, levels: Levels) -> Scratch:
    return Scratch(
        rows=np.empty(n_rows + 1, dtype=np.uint32),
        spare_rows=np.empty(n_rows, dtype=np.uint32),
        weights=np.empty(data.n_rows, dtype=np.int64),
        floats=np.empty(n_rows),
        class_sums=np.zeros(data.n_outputs, dtype=np.int64),
        class_floats=np.empty(data.n_outputs),
        present=np.empty(data.n_outputs, dtype=np.int64),
        columns=np.empty(data.table.schema.n_columns, dtype=np.int64),
        levels=new_level_scratch(levels),
        pending=np.empty(n_rows + 1, dtype=_PENDING),
    )
