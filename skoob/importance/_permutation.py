"""Permutation importance from each member's out-of-bag rows."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from scipy.stats import false_discovery_control
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_array, get_tags

from .._core.estimator import atomic, public_estimator
from .._core.losses import LOSSES
from .._core.metrics import Metric
from .._core.pool import Pool
from .._core.scoring import find_pos_label, make_metric
from .._data import Table, TrainingSet
from .._data.frames import frame_library, make_frame
from .._data.table import is_dataframe
from .._utils.arguments import (
    BOOLEAN,
    CALLABLE,
    FRACTION,
    NONE,
    SCORER,
    Rules,
    check_argument,
    check_arguments,
    instance,
    integer,
    number,
    one_of,
)
from .._utils.random import resolve_seed
from .._utils.types import ColumnLike, FeatureGroups, Frame, Scorer, Seed, TableLike
from ..ensemble._sources import read_ensemble
from ..ensemble._wrapper import EnsembleWrapper
from ._containers import as_columns, pad_columns, take_columns
from ._drops import make_loss
from ._features import find_features
from ._marginal import marginal_pvalues
from ._matching import match_rows
from ._passes import Importances, Passes
from ._selection import (
    RELATIVE_THRESHOLD,
    best_first,
    fewest_to_keep,
    keep_best,
    reaching,
    worth_keeping,
)
from ._shuffles import Shuffle

MOST_ROW_IMPORTANCES = 2**29


@public_estimator
class OOBPermutationImportance(SelectorMixin, EnsembleWrapper):
    """Ranks, tests and selects columns by the out-of-bag loss when each is shuffled.

    This is Breiman's (2001) permutation importance. A feature is one column, or one of
    `feature_groups`. Larger always means more important.

    Parameters
    ----------
    estimator : estimator, default=None
        None is `ForestClassifier(n_estimators=500)`; for regression pass
        `ForestRegressor()`. A bagged ensemble is cloned and fitted, or read as it is
        if frozen. Any other estimator or `Pipeline` is bagged.
    n_estimators : int, default=None
        The number of members; None leaves the ensemble's own.
    scoring : str, callable or None, default=None
        The metric whose drop is measured: a scorer, its name, or one of scikit-learn's
        or imbalanced-learn's metrics. None is balanced accuracy, or mean squared error.
        "accuracy" gives R's mean decrease in accuracy, unscaled.
    n_repeats : int, default=1
        How often each member's rows are shuffled.
    aggregate : {"member", "ensemble"}, default="member"
        Whether to average the members' own drops, as Breiman did, or to take the drop
        of their pooled out-of-bag predictions. A member for which `scoring` is
        undefined is left out; if most are, the pooled drop is taken, with a warning.
    feature_groups : list of lists, dict of lists or "correlated", default=None
        Columns, by name or position, to shuffle, report and select together; a dict
        names the groups. Other columns stay single. "correlated" groups columns whose
        absolute rank correlations average 0.7 or more.
    conditional : bool, default=False
        Whether to measure what a feature adds, given all the others. A row then takes
        the feature's value from a row that is alike in the other columns.
    threshold : "auto", "significant", float, str or None, default="auto"
        "auto" aims to keep the model's score: it drops only features that even
        together look like noise in the plain shuffle, and keeps at least two.
        "significant" keeps the discoveries at `fdr`; if there is none, it keeps the
        best feature and warns. Otherwise, the least importance to keep: a number,
        "mean" (or None), "median", or a multiple such as "1.25*mean".
    fdr : float, default=0.1
        The false discovery rate of `threshold="significant"`.
    max_features : int or callable, default=None
        The most features to keep, or a function of `X` that returns it. A group counts
        once. With `threshold="auto"`, exactly the best so many are kept.
    per_row : bool, default=False
        Whether to compute `row_importances_`, at 8 bytes per row and feature.
    n_jobs : int, default=None
        The number of workers. It never changes a result.
    random_state : int, RandomState or None, default=None
        Seeds the ensemble and the shuffles; None leaves the ensemble's own.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    importances_mean_ : ndarray of shape (n_features,)
        The mean drop in the score.
    importances_std_ : ndarray of shape (n_features,)
        Its standard deviation over members, or over repeats for the pooled drop (NaN
        with one repeat).
    importances_stderr_ : ndarray of shape (n_features,)
        The standard error of that mean: noise that more members, or repeats, remove.
    pvalues_ : ndarray of shape (n_features,)
        One-sided, approximate and conservative, from the variation of the members'
        drops over rows, or over `groups`: noise that only more data removes.
    importances_margin_ : ndarray of shape (n_features,)
        That noise, as half the width of a 90% interval: an importance exceeds it just
        when its p-value is below 0.05. NaN if the p-value tests another figure, as
        with a pooled drop or the metrics under Notes.
    qvalues_ : ndarray of shape (n_features,)
        The least `fdr` at which each feature is significant, by Benjamini and
        Hochberg's procedure. With more columns than rows and a plain shuffle, it also
        draws on a test of each column's correlation with the target.
    plain_importances_, plain_pvalues_, plain_margin_ : ndarray of shape (n_features,)
        What `conditional=False` would give. With `conditional` only.
    class_importances_ : ndarray of shape (n_features, n_classes)
        The drop among each class's rows. For classifiers only.
    row_importances_ : ndarray of shape (n_samples, n_features)
        The rise in each row's loss, or NaN if it was never judged. With `per_row` only.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's importance, or its group's, clipped at 0 for `RFE` and
        `SelectFromModel`.
    feature_names_ : ndarray of shape (n_features,)
        The features' names, in the order of their first columns.
    column_features_ : ndarray of shape (n_columns,)
        The feature that each column belongs to.
    estimator_ : estimator
        The fitted ensemble.

    Notes
    -----
    P-values and the figures by class and by row need a loss per row. Accuracy,
    balanced accuracy, Brier score, log loss, and squared and absolute error have one.
    With any other `scoring`, those three attributes follow the default metric.

    Examples
    --------
    >>> import numpy as np
    >>> from skoob import OOBPermutationImportance
    >>> X = np.random.default_rng(0).normal(size=(500, 6))
    >>> y = X[:, 1] + X[:, 4] > 0
    >>> selector = OOBPermutationImportance(threshold="significant", random_state=0)
    >>> selector.fit(X, y).get_feature_names_out().tolist()
    ['x1', 'x4']
    """

    _rules: ClassVar[Rules] = {
        **EnsembleWrapper._rules,
        "scoring": SCORER,
        "n_repeats": (integer(1, 1_000_000),),
        "aggregate": (one_of("member", "ensemble"),),
        "feature_groups": (
            NONE,
            one_of("correlated"),
            instance("a list or dict of lists", list, tuple, np.ndarray, Mapping),
        ),
        "conditional": (BOOLEAN,),
        "threshold": (
            one_of("auto", "significant"),
            number(),
            RELATIVE_THRESHOLD,
            NONE,
        ),
        "fdr": (FRACTION,),
        "max_features": (NONE, integer(0), CALLABLE),
        "per_row": (BOOLEAN,),
    }

    estimator: BaseEstimator | None = None
    n_estimators: int | None = None
    _: KW_ONLY
    scoring: Scorer | None = None
    n_repeats: int = 1
    aggregate: str = "member"
    feature_groups: FeatureGroups | None = None
    conditional: bool = False
    threshold: float | str | None = "auto"
    fdr: float = 0.1
    max_features: int | Callable[[TableLike], int] | None = None
    per_row: bool = False
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    @atomic
    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Fit the ensemble, and measure each feature on its out-of-bag rows.

        A row of weight zero is left out. With `groups`, whole groups are drawn, and
        are the units of the p-values.
        """
        data = self._training_set(X, y, sample_weight, groups)
        feature_of, names = find_features(self.feature_groups, data.table)
        loss_name, metric = self._read_scoring(data, len(names))
        most = self._call_max_features(X)
        if self.conditional:
            _require_readable(data.table)
        pool = Pool.empty(data)
        ensemble = self._fit_ensemble(data, pool)
        if not pool.counts[data.row_weights > 0].any():
            raise ValueError(
                f"No row is out of bag (n_samples={data.n_rows}), so there is "
                "nothing to shuffle. Use more rows, or smaller bags."
            )
        loss = make_loss(loss_name, data, ensemble.bags, len(names), self.per_row)
        seed, n_jobs = self._shuffle_seed(), self._workers()
        shuffles = [Shuffle(feature_of, seed, at) for at in range(self.n_repeats)]
        batches = ensemble.batches(data.n_rows, n_jobs)
        passes = Passes(batches, pool, data, shuffles, n_jobs, self.verbose)
        pooled = self.aggregate == "ensemble"
        if self.conditional:
            plain = passes.measure(loss._replace(per_row=False), metric, pooled)
            self.plain_importances_, self.plain_pvalues_ = plain.means, plain.pvalues
            self.plain_margin_ = plain.margins
            plan = read_ensemble(self.estimator_).bags  # Matching reads no label.
            matches = match_rows(data, plan, feature_of, seed, n_jobs, self.verbose)
            passes = passes.matched(matches)
        self._publish(passes.measure(loss, metric, pooled))
        self._marginal_pvalues = marginal_pvalues(data, ensemble.bags, feature_of)
        pvalues = self.pvalues_
        if not self.conditional:
            pvalues = np.fmin(pvalues, self._marginal_pvalues)
        self.qvalues_ = false_discovery_control(np.nan_to_num(pvalues, nan=1))
        self._metric_name = metric.name if metric else loss_name
        self._fewest_kept = fewest_to_keep(pool, data)
        self.column_features_ = feature_of
        self.feature_names_ = np.array(names, dtype=object)
        self.feature_importances_ = np.fmax(self.importances_mean_, 0)[feature_of]
        self._called_max_features, self._library = most, frame_library(X)
        if self.threshold == "significant" and self.qvalues_.min() > self.fdr:
            warnings.warn(
                f"No feature is significant at fdr={self.fdr}, so only the best one is "
                "kept. Add rows, raise fdr, or set threshold='auto'.",
                stacklevel=3,
            )
        return self

    def _read_scoring(
        self, data: TrainingSet, n_features: int
    ) -> tuple[str, Metric | None]:
        """Return the name of a loss by row, and the metric if that is not its mean."""
        classify = data.target.classifies
        default = "balanced_accuracy" if classify else "neg_mean_squared_error"
        scoring = default if self.scoring is None else self.scoring
        metric = make_metric(scoring, data, find_pos_label(self.estimator))
        if self.per_row and data.n_rows * n_features > MOST_ROW_IMPORTANCES:
            raise ValueError(
                f"per_row=True would keep over {MOST_ROW_IMPORTANCES:,} figures. "
                "Sample the rows, group the columns, or set per_row=False."
            )
        own_loss = metric.name if metric.name in LOSSES else None
        return own_loss or default, None if own_loss else metric

    def _call_max_features(self, X: TableLike) -> int | None:
        if not callable(self.max_features):
            return None
        most = self.max_features(X)
        check_argument(type(self).__name__, "max_features(X)", most, integer(0))
        return int(most)

    def _shuffle_seed(self) -> int:
        """Return what, beside each member's own seed, decides its shuffles."""
        if self.random_state is not None:
            return resolve_seed(self.random_state)
        inner = self.estimator_.random_state
        return int(inner) if isinstance(inner, Integral) else 0

    def _publish(self, found: Importances) -> None:
        self.importances_mean_, self.importances_std_ = found.means, found.spreads
        self.importances_stderr_ = found.spreads / np.sqrt(found.n_scored)
        self.pvalues_, self.importances_margin_ = found.pvalues, found.margins
        if self._classifies():
            self.class_importances_ = found.by_class
        if self.per_row:
            self.row_importances_ = found.by_row

    @property
    def impurity_importances_(self) -> np.ndarray:
        """Each feature's share of the decrease in impurity; for tree members only."""
        self._require_fit()
        ensemble, feature_of = read_ensemble(self.estimator_), self.column_features_
        columns = getattr(self.estimator_, "estimators_features_", None)
        shares, n_trees = np.zeros(len(self.pvalues_)), 0
        for m, member in enumerate(ensemble.estimators()):
            if (own := getattr(member, "feature_importances_", None)) is not None:
                features = feature_of[columns[m]] if columns else feature_of
                shares += np.bincount(features, own, len(shares))
                n_trees += 1
        if not n_trees:
            raise AttributeError("impurity_importances_ needs members that are trees.")
        return shares / (shares.sum() or 1)

    def _selected_features(self) -> np.ndarray:
        """Apply the arguments as they are now, so that changing one needs no refit."""
        self._require_fit()
        check_arguments(self, self._rules)
        importances, most = self.importances_mean_, self.max_features
        if callable(most) and (most := self._called_max_features) is None:
            raise ValueError(
                "max_features became a function of X after the fit, which keeps no X. "
                "Fit again, or set max_features to a number."
            )
        if self.threshold not in ("auto", "significant"):
            return keep_best(reaching(importances, self.threshold), importances, most)
        kept = self.qvalues_ <= self.fdr
        if self.threshold == "significant":
            kept[best_first(importances)[0]] |= not kept.any()
        elif most is not None:
            kept[:] = True
        else:
            kept |= self._marginal_pvalues < 0.05
            # By the plain shuffle: of two copies neither adds, yet one must stay.
            kept |= worth_keeping(
                getattr(self, "plain_pvalues_", self.pvalues_),
                getattr(self, "plain_importances_", importances),
                self._fewest_kept,
            )
        return keep_best(kept, importances, most)

    def _get_support_mask(self) -> np.ndarray:
        return self._selected_features()[self.column_features_]

    def transform(self, X: TableLike) -> TableLike:
        """Return the selected columns, in the container and types that they came in."""
        X = as_columns(self._table(X).raw)
        if not is_dataframe(X) and not get_tags(self).input_tags.allow_nan:
            check_array(X, dtype=None, accept_sparse=True)
        columns = self.get_support(indices=True)
        if not len(columns):
            warnings.warn(
                "No features were selected. Lower threshold, or raise max_features.",
                stacklevel=2,
            )
        return take_columns(X, columns)

    def inverse_transform(self, X: TableLike) -> TableLike:
        """Return `X` with zeros in place of the columns that were not selected."""
        kept, X = self.get_support(), as_columns(Table(X).raw)
        if X.shape[1] != kept.sum():
            raise ValueError(
                f"X has {X.shape[1]} columns, but {kept.sum()} were selected. Pass "
                "what transform returned."
            )
        unnamed = [f"x{column}" for column in range(len(kept))]
        return pad_columns(X, kept, list(getattr(self, "feature_names_in_", unnamed)))

    def to_frame(self) -> Frame:
        """Return one row per feature, best first, in the library that `X` came in."""
        selected = self._selected_features()
        columns = {
            "feature": self.feature_names_,
            "importance": self.importances_mean_,
            "std": self.importances_std_,
            "stderr": self.importances_stderr_,
            "pvalue": self.pvalues_,
            "qvalue": self.qvalues_,
            "selected": selected,
        }
        if hasattr(self, "plain_importances_"):
            columns["plain importance"] = self.plain_importances_
            columns["plain pvalue"] = self.plain_pvalues_
        if (impurity := getattr(self, "impurity_importances_", None)) is not None:
            columns["impurity"] = impurity
        for position, label in enumerate(getattr(self, "classes_", ())):
            columns[f"class {label}"] = self.class_importances_[:, position]
        order = best_first(self.importances_mean_)
        return make_frame(self._library, {k: v[order] for k, v in columns.items()})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _require_readable(table: Table) -> None:
    try:
        table.values  # noqa: B018
    except (TypeError, ValueError) as error:
        raise ValueError(
            "conditional=True predicts each column from the others, so skoob itself "
            f"must be able to read X, as a dense table. {error} Or set "
            "conditional=False."
        ) from error
