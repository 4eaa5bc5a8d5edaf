"""Names for the types that recur.

scikit-learn and `help` evaluate signatures but not what an alias stands for, so a class
from an optional library is named in a signature only through an alias.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.typing
    import onnx
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    from scipy import sparse

# A SciPy matrix of either generation.
type Sparse = sparse.sparray | sparse.spmatrix
# Numbers by row and column.
type Matrix = np.ndarray | Sparse
# A result, in the dataframe library that `X` came in.
type Frame = pd.DataFrame | pl.DataFrame
# A table that can be indexed by row and column.
type Rows = Matrix | Frame
# `X` as given, which may be a list of records.
type TableLike = ArrayLike | Sparse | Frame | pa.Table | Sequence[Mapping[str, Any]]
# Labels, weights or groups as given.
type ColumnLike = ArrayLike | pd.Series | pl.Series | pa.Array | pa.ChunkedArray
# A class, or the name of a column.
type Label = Hashable
# One value in a table.
type Cell = str | bytes | float | Decimal | date | timedelta | np.generic | None
# One number in a kernel, or an array of them in Python.
type Numbers = float | np.ndarray
# A scorer, a metric function, or the name of a scorer.
type Scorer = str | Callable[..., float]
# A `scoring` argument that may ask for several scores.
type Scoring = Scorer | Collection[str] | Mapping[str, Scorer]
# A `random_state` argument.
type Seed = int | np.random.RandomState | None
# A `horizon` argument: the farthest step ahead, or the nearest and the farthest.
type Horizon = Cell | tuple[Cell, Cell] | list[Cell]
# A `monotonic_cst` argument: signs by position or by name.
type Constraints = ArrayLike | Mapping[str, int] | None
# A `class_weight` argument.
type ClassWeight = dict[Label, float] | str | None
# What mistakes cost: a matrix, or a dict by true class or by (true, predicted).
type Costs = list | tuple | np.ndarray | dict[Label, float]
# A classifier's `threshold` argument.
type Threshold = float | Costs | Scorer | None
# A `sampling_strategy` argument, as imbalanced-learn reads it.
type Strategy = float | str | dict[Label, int] | Callable[..., Mapping[Label, int]]
# A `feature_groups` argument.
type FeatureGroups = str | Sequence[Sequence[Label]] | Mapping[str, Sequence[Label]]
# An estimator's arguments or attributes, by name.
type Params = dict[str, Any]
# Where a display draws.
type Axes = matplotlib.axes.Axes
# Where a display of several panels draws.
type Panels = Axes | Sequence[Axes] | np.ndarray
# A colour in any of matplotlib's notations.
type Color = matplotlib.typing.ColorType
# What `to_onnx` returns.
type OnnxModel = onnx.ModelProto
