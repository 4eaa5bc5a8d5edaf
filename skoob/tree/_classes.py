"""What ordinary code expects of any classifier that has probabilities."""

from collections.abc import Callable

import numpy as np
from sklearn.utils.metaestimators import available_if

from .._utils.types import TableLike


class ProbabilityMixin:
    """Adds what follows from `classes_` and `predict_proba`."""

    # Not from `Estimator`, which as a base would get ahead of `ClassifierMixin`.
    classes_: np.ndarray
    predict_proba: Callable[..., np.ndarray]
    _require_fit: Callable[..., None]

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        self._require_fit()
        return len(self.classes_)

    @available_if(lambda self: hasattr(self, "predict_proba"))
    def predict_log_proba(self, X: TableLike) -> np.ndarray:
        """Return the logarithm of `predict_proba`, which is -inf where that is 0."""
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(probabilities)
