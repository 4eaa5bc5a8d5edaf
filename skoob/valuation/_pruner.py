"""A sampler that drops the rows that hurt."""

import contextlib
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from .._core.estimator import (
    Estimator,
    adopt_input_tags,
    atomic,
    override,
    public_estimator,
)
from .._data import Table, TrainingSet
from .._utils.arguments import NONE, Rules, check_arguments, instance, one_of
from ._ranks import SHARE, percentiles_within, removal_order
from ._scorer import DataOOBScorer

# Its import tells scikit-learn's metadata routing that `fit_resample` is a method.
with contextlib.suppress(ImportError):
    import imblearn.base  # noqa: F401


@public_estimator
class DataOOBPruner(Estimator):
    """Drops wrong labels, or the least valuable rows, from the training data.

    The values are Data-OOB (Kwon and Zou, 2023). It is a sampler for imbalanced-learn's
    `Pipeline`: it acts in `fit` only, so test rows are never dropped. It keeps rows
    that have no value or a weight of zero, and never empties a class.

    That pipeline hands `groups` or `sample_weight` to a sampler only if metadata
    routing is enabled. Otherwise it drops `step__groups` without a word.

    Parameters
    ----------
    scorer : DataOOBScorer, default=None
        A clone of it judges the rows. None is `DataOOBScorer()`; for regression pass
        `DataOOBScorer(ForestRegressor())`.
    remove : "issues" or float, default="issues"
        "issues" drops the flagged rows, but at most the likelier half of any class.
        A fraction drops that share of each class, from the lowest value up.
    n_jobs : int, default=None
        The number of workers; None leaves the scorer's own.
    random_state : int, RandomState or None, default=None
        Seeds the scorer; None leaves its own seed.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        The positions of the rows that are kept, ascending.
    scorer_ : DataOOBScorer
        The fitted scorer.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skoob import DataOOBPruner
    >>> X, y = load_iris(return_X_y=True)
    >>> y[7] = 2
    >>> pruner = DataOOBPruner(random_state=0)
    >>> X_kept, y_kept = pruner.fit_resample(X, y)
    >>> 7 in pruner.sample_indices_
    False
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__fit_resample: ClassVar = {"groups": True}
    _rules: ClassVar[Rules] = {
        "scorer": (NONE, instance("a DataOOBScorer", DataOOBScorer)),
        "remove": (one_of("issues"), SHARE),
    }

    scorer: DataOOBScorer | None = None
    remove: str | float = "issues"
    _: KW_ONLY
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    def set_params(self, **params: Any) -> Self:
        """Set arguments; a nested one creates the default `scorer` if need be."""
        nested = any(name.startswith("scorer__") for name in params)
        if nested and params.get("scorer", self.scorer) is None:
            params["scorer"] = DataOOBScorer()
        return super().set_params(**params)

    @atomic
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Choose the rows to keep. Weights and groups go to the scorer."""
        check_arguments(self, self._rules)
        scorer = self._new_scorer()
        data = scorer._training_set(X, y, sample_weight, groups)
        self._adopt(data)
        self.scorer_ = scorer._fit(data)
        self.sample_indices_ = np.delete(np.arange(data.n_rows), self._choose(data))
        return self

    def fit_resample(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> tuple[Any, Any]:
        """Return `X` and `y` without the pruned rows, in their own containers."""
        kept = self.fit(X, y, sample_weight, groups).sample_indices_
        return Table(X).take(kept), Table(y).take(kept)

    def _new_scorer(self) -> DataOOBScorer:
        scorer = DataOOBScorer() if self.scorer is None else clone(self.scorer)
        shared = {"n_jobs": self.n_jobs, "random_state": self.random_state}
        return override(scorer, verbose=self.verbose or None, **shared)

    def _choose(self, data: TrainingSet) -> np.ndarray:
        """Return the rows to drop."""
        scorer, strata = self.scorer_, data.target.strata
        counted = data.row_weights > 0
        values = np.where(counted, scorer.values_, np.nan)
        trust = np.where(counted, -scorer.issue_proba_, np.nan)
        if not isinstance(self.remove, str):
            order = removal_order(values, trust, strata, by_stratum=True)
            return order[: round(self.remove * counted.sum())]
        # Flips can outnumber a rare class, which must keep some rows all the same.
        ranks = np.argsort(np.lexsort((values, trust)))
        places = percentiles_within(np.where(np.isnan(values), np.nan, ranks), strata)
        return np.flatnonzero(scorer.label_issues_ & (places < 50))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        inner = DataOOBScorer() if self.scorer is None else self.scorer
        return adopt_input_tags(tags, inner)
