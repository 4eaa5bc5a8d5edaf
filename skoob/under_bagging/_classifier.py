"""Bagging with balanced bags, for rare classes."""

from dataclasses import KW_ONLY, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags

from .._bags import BagPlan
from .._bags.holding_out import HoldingOut, plan_holding_out
from .._bags.under_sampling import bag_sizes, class_sizes, plan_under_sampling
from .._core.clones import weight_keyword
from .._core.costs import COST_TYPES
from .._core.coverage import explain_uncovered
from .._core.decision import DecisionLearner, FoldDecisions, half_a_vote
from .._core.ensemble import Ensemble
from .._core.estimator import DefaultEstimatorMixin, adopt_input_tags, public_estimator
from .._core.members import Learner
from .._core.metrics import Metric, Predictions
from .._core.pool import Pool
from .._core.scoring import make_metric
from .._data import TrainingSet
from .._data.fingerprint import refuse_changed
from .._utils.arguments import (
    BOOLEAN,
    CALLABLE,
    ESTIMATOR,
    FRACTION,
    NONE,
    Rules,
    having,
    instance,
    integer,
    number,
    one_of,
)
from .._utils.types import Horizon, Label, Scorer, Seed, Strategy, Threshold
from ..ensemble._bagged import require_task
from ..ensemble._base import (
    FREE_ARGUMENTS,
    RULES,
    BaseEnsemble,
    EnsembleClassifierMixin,
)
from ..ensemble._of_trees import TreeEnsembleMixin
from ..tree._counted import CountingLearner, even_vote
from ..tree._learner import make_tree_learner, weigh_classes
from ..tree._trees import TreeClassifier
from ._members import MembersWithRows, UnderBagLearner, has_inner_bags

_N_FOLDS = 5


@public_estimator
class UnderBaggingClassifier(
    EnsembleClassifierMixin, TreeEnsembleMixin, DefaultEstimatorMixin, BaseEnsemble
):
    """A classifier for rare classes, whose members learn from under-sampled bags.

    This is under-bagging (Wallace et al., 2011). `predict_proba` is on the true scale,
    learnt out of bag. `predict` treats the classes as equally important, so it names a
    rare class at a probability far below a half: see `threshold`.

    Parameters
    ----------
    estimator : classifier, default=None
        The member, which may be a whole forest. None is
        `TreeClassifier(criterion="entropy", max_features=0.4)`; to change one of its
        settings, use `set_params(estimator__max_depth=8)`.
    n_estimators : int, default=500
        The number of members. A row is out of bag for only a fifth of them.
    sampling_strategy : float, str, dict or callable, default="auto"
        The classes' sizes, as imbalanced-learn's under-samplers read it; 1.0 is the
        published method. With "auto" and two classes, one of skoob's trees is grown on
        1, 6 (with random thresholds) or 25 majority rows per minority row, and its
        leaves are counted on the rest of the bag too. For other members, "auto" cuts
        the larger class to the smaller. More classes are each cut to the median size
        and weigh the same.
    minority_fraction : float, default=0.8
        The share of those sizes that a bag takes, so that some rows of every class
        stay out of bag. A count given in a dict is taken exactly. With `groups`, it
        is the share of the groups.
    replacement : bool, default=False
        Whether rows are drawn with replacement.
    sampler : imbalanced-learn sampler, default=None
        Applied inside each bag. With `sampling_strategy="auto"` it does all the
        balancing, on `minority_fraction` of every class.
    calibration : {"sigmoid", "isotonic"} or None, default="sigmoid"
        Maps the members' mean vote to true probabilities, learnt from out-of-bag
        votes. None gives the plain votes, which overstate a rare class.
    threshold : "balanced", float, costs, scorer or None, default="balanced"
        "balanced" predicts as if the classes were equally frequent, whatever the
        calibration. None predicts the most probable class. Costs give the class of
        least expected cost: a matrix by true and predicted class, or a dict by true
        class or by `(true, predicted)`, in which other mistakes cost 1. For two
        classes, a number is the least probability at which the positive one is
        predicted, and a scorer or its name picks the one that scores best out of bag.
    pos_label : label, default=None
        The positive one of two classes, for `threshold` and `scoring`. None is 1 or
        True if that is a class, and otherwise the rarer.
    scoring : str or callable, default="balanced_accuracy"
        The metric of `oob_score_`.
    warm_start, time, horizon, n_jobs, random_state, verbose
        As for :class:`ForestClassifier`.

    Attributes
    ----------
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Each row's probabilities from the members that never saw it, or NaN. Any
        calibration of a row is learnt from other rows.
    oob_counts_ : ndarray of shape (n_samples,)
        How many members that is.
    oob_score_ : float
        `scoring` out of bag. Any cut for a row is chosen on other rows.
    threshold_ : float or None
        For two classes, the positive one's probability at which `predict` turns.
    counts_leaves_ : bool
        Whether "auto" took the way with counted leaves. `summary()` says why not.
    pos_label_ : label or None
        For two classes, the positive one.
    feature_importances_ : ndarray of shape (n_features,)
        If the members are skoob's trees and there is no `sampler`; so too `apply`.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from skoob import UnderBaggingClassifier
    >>> X, y = make_classification(2000, weights=[0.9], flip_y=0, random_state=0)
    >>> model = UnderBaggingClassifier(random_state=0).fit(X, y)
    >>> round(float(model.oob_decision_function_[:, 1].mean()), 2)
    0.1
    """

    _rules: ClassVar[Rules] = {
        **RULES,
        "estimator": (NONE, ESTIMATOR),
        "sampling_strategy": (
            one_of("auto", "majority", "not minority", "not majority", "all"),
            FRACTION,
            integer(1, 1),
            instance("a dict of counts by class", dict),
            CALLABLE,
        ),
        "minority_fraction": (FRACTION, integer(1, 1)),
        "replacement": (BOOLEAN,),
        "sampler": (NONE, having("a sampler", "fit_resample", "get_params")),
        "calibration": (NONE, one_of("sigmoid", "isotonic")),
        "threshold": (
            NONE,
            number(0, 1),
            instance("'balanced' or a scorer's name", str),
            instance("costs as a matrix or a dict", *COST_TYPES),
            CALLABLE,
        ),
        "pos_label": (NONE, instance("a label", str, Real, np.bool_)),
    }
    _free_arguments = (*FREE_ARGUMENTS, "calibration", "threshold", "pos_label")

    estimator: BaseEstimator | None = None
    n_estimators: int = 500
    _: KW_ONLY
    sampling_strategy: Strategy = "auto"
    minority_fraction: float = 0.8
    replacement: bool = False
    sampler: BaseEstimator | None = None
    calibration: str | None = "sigmoid"
    threshold: Threshold = "balanced"
    pos_label: Label | None = None
    scoring: Scorer | None = "balanced_accuracy"
    warm_start: bool = False
    time: Label | None = None
    horizon: Horizon = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member saw; after SMOTE, those that the sampler saw."""
        self._require_fit()
        parts: list[Any] = self._ensemble.parts
        if isinstance(parts[0], MembersWithRows):
            return [rows.astype(np.intp) for part in parts for rows in part.seen]
        return super().estimators_samples_

    def _default_estimator(self) -> BaseEstimator:
        return TreeClassifier(criterion="entropy", max_features=0.4)

    @property
    def counts_leaves_(self) -> bool:
        """Whether leaves count the bag's whole majority; `summary()` says why not."""
        self._require_fit()
        return isinstance(self._ensemble.bags, HoldingOut)

    def _obstacle_to_counting(self, n_classes: int) -> str | None:
        """Name what asks for plain under-sampling, if anything does."""
        member = self._member()
        obstacles = {
            "sampling_strategy": self.sampling_strategy != "auto",
            "sampler": self.sampler is not None,
            "estimator": not self._grows_trees(),
            "more than two classes": n_classes > 2,
            "minority_fraction": self.minority_fraction == 1,
            "replacement": self.replacement,
            "class_weight": getattr(member, "class_weight", None) is not None,
            "monotonic_cst": getattr(member, "monotonic_cst", None) is not None,
        }
        return next((name for name, holds in obstacles.items() if holds), None)

    def _facts(self) -> dict[str, str]:
        cause = self._obstacle_to_counting(self.n_classes_)
        plain = "under-sampled bags" + (f", because of {cause}" if cause else "")
        facts = {"Method": "counted leaves" if self.counts_leaves_ else plain}
        if self.threshold_ is not None:
            facts["Threshold"] = f"P({self.pos_label_}) = {self.threshold_:.4g}"
        return facts

    def _class_weights(self, sizes: np.ndarray) -> np.ndarray | None:
        """Return the weights that even out a bag's classes, where "auto" needs them."""
        is_even = np.ptp(sizes[sizes > 0]) == 0
        if self.sampling_strategy != "auto" or self.sampler is not None or is_even:
            return None
        return sizes.max() / np.maximum(sizes, 1)

    def _plan_bags(self, data: TrainingSet, seed: int) -> BagPlan:
        member, has_sampler = self._member(), self.sampler is not None
        require_task(member, data)
        if not self._obstacle_to_counting(data.n_outputs):
            return plan_holding_out(data, seed, self.minority_fraction)
        sizes = bag_sizes(
            data, self.sampling_strategy, self.minority_fraction, has_sampler
        )
        weights, repeats = self._class_weights(sizes), np.ones_like(sizes)
        if weights is not None and weight_keyword(member) is None:
            repeats = weights.round().astype(int)
        return plan_under_sampling(
            data,
            seed,
            sizes,
            fraction=self.minority_fraction,
            replace=self.replacement,
            repeats=repeats,
            members_have_bags=has_inner_bags(member) and not has_sampler,
        )

    def _grows_trees(self) -> bool:
        return self.sampler is None and super()._grows_trees()

    def _learner(self, data: TrainingSet, bags: Any) -> Learner:
        member = self._member()
        if self.estimator is None and self._resumes():
            # A saved model may be from a release with another default.
            (member,) = self._ensemble.parts[0].select(0, 1).estimators(None)
            member = clone(member).set_params(class_weight=None)
        if isinstance(bags, HoldingOut):
            return CountingLearner(make_tree_learner(member, data, self.n_jobs))
        weights = self._class_weights(bags.classes.sizes)
        if self._grows_trees():
            if weights is not None:
                member = weigh_classes(member, weights, data)
            learner = make_tree_learner(member, data, self.n_jobs)
            return replace(learner, reweighs_classes=True)
        if weights is not None and weight_keyword(member) is None:
            weights = None  # The plan repeats rows instead.
        remembers_rows = self.sampler is not None or bool(bags.judged_inside.any())
        return UnderBagLearner(member, self.sampler, weights, remembers_rows)

    def _metric(self, data: TrainingSet) -> Metric:
        self._decision_learner(data)  # Refuses a bad threshold before any fit.
        return make_metric(self.scoring, data, self.pos_label)

    def _decision_learner(self, data: TrainingSet) -> DecisionLearner:
        return DecisionLearner.read(
            self.calibration, self.threshold, self.pos_label, data
        )

    def _decide(self, data: TrainingSet, pool: Pool) -> FoldDecisions:
        learner = replace(
            self._decision_learner(data),
            even_vote=even_vote if self.counts_leaves_ else None,
            smoothing=half_a_vote(pool.counts),
        )
        votes = Predictions(data.target, pool.means(), data.weights)
        if learner.needs_labels:
            plan = self._ensemble.judging.bags
            judged = (pool.counts > 0) & (data.row_weights > 0)
            folds = plan.folds(data, _N_FOLDS, plan.seed, judged, stratify=True)
            if isinstance(learner.threshold, Metric):
                self._require_votes(data, pool, folds.count)
            decisions = learner.cross_fit(votes, folds)
        else:
            decisions = FoldDecisions(learner.learn(votes), [], None)
        self.threshold_ = self.pos_label_ = None
        if data.n_outputs == 2:
            self.threshold_ = decisions.final.threshold()
            self.pos_label_ = self.classes_.tolist()[learner.positive]
        return decisions

    def _require_votes(self, data: TrainingSet, pool: Pool, n_folds: int) -> None:
        n_votes = np.bincount(data.y, pool.counts * data.row_weights, data.n_outputs)
        if (n_votes[class_sizes(data) > 1] == 0).any() or n_folds < 2:
            cause = explain_uncovered(self._ensemble.judging, pool, data)
            raise ValueError(
                "A scorer as threshold picks its cut from out-of-bag votes, but a "
                f"class has none. {cause}"
            )

    def _kept_members(self, data: TrainingSet) -> Ensemble:
        kept: Any = super()._kept_members(data)
        if callable(self.sampling_strategy):  # Its name may be all that is the same.
            wanted: Any = self._plan_bags(data, kept.bags.seed)
            if not np.array_equal(wanted.classes.sizes, kept.bags.classes.sizes):
                refuse_changed(["sampling_strategy"])
        return kept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.sampler is not None:
            nan, sparse = tags.input_tags.allow_nan, tags.input_tags.sparse
            adopt_input_tags(tags, self.sampler)
            tags.input_tags.allow_nan &= nan
            tags.input_tags.sparse &= sparse
        return tags
