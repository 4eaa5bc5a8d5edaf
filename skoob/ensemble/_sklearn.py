"""scikit-learn's forests and `Bagging*`, read as members and bags."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from .._bags import Bags
from .._data import Table, TrainingSet
from .._members import Batch, Members
from .._members.estimators import EstimatorMembers, as_array, weight_keyword
from .._members.sklearn_trees import (
    count_training_rows,
    fit_more_members,
    is_bagging,
    is_sklearn_class,
    knows_all_bags,
    node_order,
    select_members,
)
from .._members.votes import list_rows
from .._oob import Pool, batch_size, pool_votes, replay
from .._parallel import Progress, spans
from .._random import member_seeds
from .._tree.routing import route_each
from ._warnings import too_few_members, warn_of_copies, warn_of_uncovered_rows

_FORESTS = {
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
}


def is_sklearn_ensemble(estimator: Any) -> bool:
    return is_sklearn_class(estimator, _FORESTS) or is_bagging(estimator)


def not_its_rows() -> ValueError:
    return ValueError(
        "X and y are not the frozen ensemble's training rows, in the order and with the "
        "weights of its fit, or it was warm-started on other rows or settings. Pass "
        "exactly those, or pass the ensemble unfrozen to have it refitted."
    )


class ScikitEnsemble:
    """One of scikit-learn's ensembles, with the same methods as `OwnEnsemble`."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __len__(self) -> int:
        return len(getattr(self.estimator, "estimators_", ()))

    def grow(self, data: TrainingSet, pool: Pool) -> None:
        """Fit the members that are missing, and pool their votes."""
        self._require_bags(data)
        ensemble = self.estimator
        wanted, verbose = ensemble.n_estimators, ensemble.verbose
        stepwise = (pool.may_finish_early or verbose) and isinstance(wanted, Integral)
        if stepwise or ensemble.warm_start:
            # Its own figure would be redone at each step, and `Bagging*` refuses.
            ensemble.set_params(warm_start=True, oob_score=False)
            for stale in [name for name in vars(ensemble) if name.startswith("oob_")]:
                if stale.endswith("_"):
                    delattr(ensemble, stale)
        ensemble.verbose = 0
        with Progress(verbose, type(ensemble).__name__, wanted) as progress:
            while len(self) != wanted and not pool.finished:
                n_before = len(self)
                if stepwise:
                    ensemble.n_estimators = min(
                        wanted, n_before + max(10, n_before // 5)
                    )
                self._fit(data)
                batches = self.batches(data, ensemble.n_jobs, pool.n_members)
                pool_votes(batches, data, pool, ensemble.n_jobs, verbose=0)
                progress.advance(
                    len(self) - n_before, lambda: pool.describe_error(data)
                )
        if pool.finished:
            vars(ensemble).update(vars(select_members(ensemble, 0, pool.n_members)))
        self.warn(data, pool)

    def _fit(self, data: TrainingSet) -> None:
        weights = {} if data.weights is None else {"sample_weight": data.weights}
        # With routing on, `Bagging*` would want its member to request the weights.
        with config_context(enable_metadata_routing=False):
            fit_more_members(self.estimator, data.table.raw, data.labels, **weights)

    def reopen(self) -> "ScikitEnsemble":
        """Return a copy that `grow` extends while this one stays as it is."""
        return ScikitEnsemble(select_members(self.estimator, 0, len(self)))

    def _require_bags(self, data: TrainingSet) -> None:
        ensemble, name = self.estimator, type(self.estimator).__name__
        if data.groups is not None:
            raise ValueError(
                f"{name} draws its own bags by row and cannot honour groups. Use "
                "skoob's ForestClassifier or ForestRegressor, or pass the member "
                "itself as estimator, which skoob bags by group."
            )
        size = ensemble.max_samples
        whole = size in (None, data.n_rows) or (isinstance(size, float) and size == 1)
        if not ensemble.bootstrap and (whole or not is_bagging(ensemble)):
            raise ValueError(
                f"{name} with bootstrap=False fits every member on every row, so no "
                "row is out of bag. Set bootstrap=True."
            )

    def require_training_rows(self, data: TrainingSet, n_jobs: int | None) -> None:
        """Check the rows against what the members learnt from their claimed bags."""
        self._require_bags(data)
        ensemble = self.estimator
        if not knows_all_bags(ensemble):
            raise ValueError(
                f"This {type(ensemble).__name__} was warm-started and has lost the bags "
                "of its earlier members. Pass it unfrozen, or grow it with "
                "OOBTrackingForest(warm_start=True)."
            )
        self.read_rows(data.table.raw)
        same_classes = data.classes is None or np.array_equal(
            data.classes, ensemble.classes_
        )
        if not same_classes or count_training_rows(ensemble) != data.n_rows:
            raise not_its_rows()
        batches = self.batches(data, n_jobs)
        if batches[0].members.compiled:
            silent = Progress(0, "", 0)
            matches = all(list(replay(batches, data, _trees_match, n_jobs, silent)))
        else:
            ends = {0, len(self) - 1}
            parts = (select_members(ensemble, end, end + 1) for end in ends)
            matches = all(_refit_matches(part, data) for part in parts)
        if not matches:
            raise not_its_rows()

    def warn(self, data: TrainingSet, pool: Pool) -> None:
        uncovered = pool.counts == 0
        if uncovered.any():
            warn_of_uncovered_rows(data, uncovered, self._explain(data, uncovered))
        warn_of_copies(data)

    def _explain(self, data: TrainingSet, uncovered: np.ndarray) -> str:
        by_class = getattr(self.estimator, "class_weight", None) is not None
        expected = data.n_rows * (1 - np.exp(-1)) ** len(self)
        by_chance = uncovered.sum() <= expected + 3 * np.sqrt(expected)
        if by_chance or not (by_class or data.weights is not None):
            return too_few_members(len(self))
        return (
            f"scikit-learn draws rows in proportion to "
            f"{'class_weight' if by_class else 'sample_weight'}, so heavy rows are in "
            "every bag. Use skoob's forests, whose weights leave the draw alone, or "
            "UnderBaggingClassifier."
        )

    def batches(
        self, data: TrainingSet, n_jobs: int | None, start: int = 0
    ) -> list[Batch]:
        """Cut the members from `start` on into tasks for `replay`."""
        size = 1
        if self.parts()[0].select(0, 1).compiled:
            size = batch_size(data, len(self) - start, 4, n_jobs)
        batches = []
        for low, high in spans(start, len(self), size):
            part = ScikitEnsemble(select_members(self.estimator, low, high))
            draw = partial(_read_bags, part.estimator, data.n_rows, low)
            batches.append(Batch(part.parts()[0], draw))
        return batches

    def parts(self) -> list[Members]:
        ensemble = self.estimator
        classes = (
            np.arange(len(ensemble.classes_)) if hasattr(ensemble, "classes_") else None
        )
        columns = getattr(ensemble, "estimators_features_", None)
        if columns is None:
            columns = [np.arange(ensemble.n_features_in_)] * len(self)
        return [EstimatorMembers(ensemble.estimators_, classes, columns)]

    def read_rows(self, X: Any) -> Table:
        table = Table(X)
        validate_data(self.estimator, table.raw, skip_check_array=True, reset=False)
        return table


def _read_bags(part: Any, n_rows: int, start: int) -> Bags:
    samples = part.estimators_samples_
    counts = np.array(
        [np.bincount(rows, minlength=n_rows) for rows in samples], np.int32
    )
    return Bags(counts, counts == 0, member_seeds(0, start, start + len(samples)))


def _trees_match(members: Any, bags: Bags, data: TrainingSet) -> bool:
    routes = members.routes(data.table)
    all_rows, starts = list_rows(~bags.out_of_bag)
    reached = routes and route_each(routes, all_rows, starts)["leaf"]
    for member, tree in enumerate(members.fitted):
        span = slice(starts[member], starts[member + 1])
        rows = all_rows[span].astype(np.intp)
        if routes is None:
            X = as_array(data.table.take(rows))[:, members.columns[member]]
            leaves = tree.apply(X)
        else:
            leaves = node_order(tree)[reached[span]]
        if not _leaves_match(tree, leaves, rows, data):
            return False
    return True


def _leaves_match(
    tree: Any, leaves: np.ndarray, rows: np.ndarray, data: TrainingSet
) -> bool:
    """Test whether a tree's leaves hold exactly these rows, with these targets."""
    source = tree.tree_
    n_nodes = source.node_count
    sizes = np.where(source.children_left < 0, source.n_node_samples, 0)
    if not np.array_equal(np.bincount(leaves, minlength=n_nodes), sizes):
        # Before scikit-learn 1.9, a row of weight zero was drawn and then left out.
        kept = data.row_weights[rows] > 0
        leaves, rows = leaves[kept], rows[kept]
        if not np.array_equal(np.bincount(leaves, minlength=n_nodes), sizes):
            return False
    if tree.monotonic_cst is not None:  # Its leaves are clipped.
        return True
    y, values = data.y[rows], source.value[:, 0]
    if data.classes is not None:
        found = np.zeros((n_nodes, data.n_outputs), dtype=bool)
        found[leaves, y] = True
        held = (values > 0) & (sizes > 0)[:, None]
        return np.array_equal(found[:, tree.classes_.astype(np.intp)], held)
    # Whatever the weights and the criterion, a leaf lies within its rows' targets.
    slack = 1e-9 * np.abs(y).max()
    below = np.bincount(leaves, y <= values[leaves, 0] + slack, n_nodes)
    above = np.bincount(leaves, y >= values[leaves, 0] - slack, n_nodes)
    return bool(np.array_equal((below > 0) & (above > 0), sizes > 0))


def _refit_matches(part: Any, data: TrainingSet) -> bool:
    """Test whether the one member of `part` comes out the same from its claimed bag."""
    members: Any = ScikitEnsemble(part).parts()[0]
    rows = part.estimators_samples_[0]
    X = as_array(data.table.raw)[:, members.columns[0]]
    probe = data.table.take(np.arange(0, data.n_rows, -(-data.n_rows // 2000)))
    # `Bagging*` repeats rows or weights them; older releases also pass weights on.
    counts = np.bincount(rows, minlength=data.n_rows)
    trials = [{"X": X[rows], "y": data.y[rows]}]
    if weight_keyword(members.fitted[0]) == "sample_weight":
        weightings = (counts, counts * data.row_weights)
        trials = [{"X": X, "y": data.y, "sample_weight": w} for w in weightings]
    expected = members.predict(0, probe)
    twins = (clone(members.fitted[0]).fit(**trial) for trial in trials)
    return any(
        np.allclose(replace(members, fitted=[twin]).predict(0, probe), expected)
        for twin in twins
    )
