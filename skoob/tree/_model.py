"""What every model made of skoob's trees can do, be it one tree or many."""

import numpy as np
from sklearn.utils.metaestimators import available_if

from .._core.decision import Decision
from .._core.estimator import Estimator
from .._data import Schema
from .._engine.routes.attributing import expected_outputs, shap_values
from .._engine.routes.tiles import Routes
from .._engine.trees.nodes import Trees
from .._engine.trees.statistics import impurity_importances
from .._utils.types import OnnxModel, TableLike

if_trees = available_if(lambda self: self._grows_trees())


class TreeModelMixin(Estimator):
    """For an `Estimator`; if it has other members, these attributes do not exist."""

    def _fitted_trees(self) -> tuple[list[Trees], Schema, Decision]:
        """Return the trees, how they read a table, and what becomes of their votes."""
        raise NotImplementedError

    def _routes(self, X: TableLike) -> list[Routes]:
        parts, schema, _ = self._fitted_trees()
        table = self._table(X, schema)
        return [Routes(trees, table.matrix, table.has_missing) for trees in parts]

    def _column_names(self) -> list[str]:
        """Return the names of a frame's columns, as text; none for an array."""
        known = vars(self)
        return list(known.get("feature_names_in_", known.get("_column_labels", ())))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the decrease in impurity.

        It favours columns with many values; `OOBPermutationImportance` does not.
        """
        return impurity_importances(self._fitted_trees()[0])

    @if_trees
    def shap_values(self, X: TableLike) -> np.ndarray:
        """Return how much each column adds to each row's prediction.

        These are exact path-dependent SHAP values. With `expected_value_`, those of a
        row add up to the trees' mean prediction: that of `predict` or `predict_proba`,
        before any calibration.

        Returns
        -------
        ndarray of shape (n_samples, n_columns) or (n_samples, n_columns, n_classes)
        """
        values = shap_values(self._routes(X), getattr(self, "n_jobs", 1))
        return values if hasattr(self, "classes_") else values[..., 0]

    @property
    def expected_value_(self) -> np.ndarray | float:
        """The trees' mean prediction for training rows: a float, or one per class."""
        means = expected_outputs(self._fitted_trees()[0])
        return means if hasattr(self, "classes_") else float(means[0])

    @if_trees
    def to_onnx(self) -> OnnxModel:
        """Return the model as an `onnx.ModelProto`. This needs the `onnx` extra.

        A model fitted on a frame has an input of shape (rows, 1) for each column.
        Numbers are float64. Categories, dates and durations are strings, which the file
        reads as `predict` does, with "" for missing. One fitted on an array has the one
        input `X`. The outputs are `label` and `probabilities`, or `prediction`.

        Raises
        ------
        ValueError
            If ONNX cannot express a column or the labels, or the model exceeds 2 GB.
        """
        return self._export_onnx(None)

    def _export_onnx(self, decision: Decision | None) -> OnnxModel:
        """Export the trees with a wrapper's `decision`, or else with their own."""
        parts, schema, own = self._fitted_trees()
        from .._interop.onnx.export import export_onnx

        classes = getattr(self, "classes_", None)
        return export_onnx(
            parts, schema, self._column_names(), classes, decision or own
        )
