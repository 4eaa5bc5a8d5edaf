"""Names for the types that recur.

scikit-learn and `help` evaluate signatures but not what an alias stands for, so a class
from an optional library is named in a signature only through an alias.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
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
# `X` as given, which may be a list of records.
type TableLike = ArrayLike | Sparse | Frame | pa.Table | Sequence[Mapping[str, Any]]
# Labels, weights or groups as given.
type ColumnLike = ArrayLike | pd.Series | pl.Series | pa.Array | pa.ChunkedArray
# A class, or the name of a column.
type Label = Hashable
# A scorer, a metric function, or the name of a scorer.
type Scorer = str | Callable[..., float]
# A `scoring` argument that may ask for several scores.
type Scoring = Scorer | Collection[str] | Mapping[str, Scorer]
# A `random_state` argument.
type Seed = int | np.random.RandomState | None
# A `monotonic_cst` argument: signs by position or by name.
type Constraints = ArrayLike | Mapping[str, int] | None
# An estimator's arguments or attributes, by name.
type Params = dict[str, Any]
# Where a display draws.
type Axes = matplotlib.axes.Axes
# A colour in any of matplotlib's notations.
type Color = matplotlib.typing.ColorType
# What `to_onnx` returns.
type OnnxModel = onnx.ModelProto
