"""With groups, a row is out of bag only if its whole group is."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import skoob
from tests.cases import (
    BAGGED_BY_SKOOB,
    MEMBERS,
    NEAREST,
    SCIKIT_ENSEMBLES,
    WRAPPERS,
    above_chance,
    noise,
    result,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Groups of five nearly equal rows, with one random label each.
N_GROUPS = 100
GROUPS = np.random.default_rng(0).permutation(np.arange(5 * N_GROUPS) // 5)
X, Y = (part[GROUPS] for part in noise(N_GROUPS, positives=0.4))
X += np.random.default_rng(1).normal(0, 1e-3, X.shape)
WEIGHTS = 1.0 + GROUPS % 3

ENSEMBLES = [
    skoob.ForestClassifier(20),
    skoob.ForestClassifier(20, stratify=True),
    skoob.ForestClassifier(20, bootstrap=False, max_samples=0.5),
    skoob.BaggedClassifier(NEAREST, 12),
    skoob.UnderBaggingClassifier(n_estimators=20),
    skoob.UnderBaggingClassifier(NEAREST, 12, replacement=True),
]
EVERY_ESTIMATOR = [
    skoob.ForestClassifier(5, random_state=0),
    skoob.ForestRegressor(5, random_state=0),
    skoob.UnderBaggingClassifier(n_estimators=5, random_state=0),
    *(wrapper(n_estimators=5, random_state=0) for wrapper in WRAPPERS),
]


@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_near_copies_leak_unless_they_share_a_group(ensemble):
    model = clone(ensemble).set_params(random_state=0, scoring="balanced_accuracy")
    assert model.fit(X, Y).oob_score_ > 0.9
    assert not above_chance(model.fit(X, Y, groups=GROUPS).oob_score_, N_GROUPS)
    unseen = [~np.isin(GROUPS, GROUPS[bag]) for bag in model.estimators_samples_]
    assert (model.oob_counts_ <= np.sum(unseen, axis=0)).all()
    assert model.oob_counts_.mean() > 2


@pytest.mark.parametrize("member", BAGGED_BY_SKOOB)
def test_values_and_importances_do_not_leak_within_groups(member):
    def fit(wrapper):
        model = wrapper(BAGGED_BY_SKOOB[member], 12, random_state=0)
        return model.fit(X, Y, groups=GROUPS)

    assert not above_chance(1 - fit(skoob.OOBTrackingForest).oob_errors_[-1], N_GROUPS)
    assert not above_chance(np.nanmean(fit(skoob.DataOOBScorer).values_), N_GROUPS)
    # Without the groups, each column seems to be worth over 0.15.
    assert fit(skoob.OOBPermutationImportance).importances_mean_.mean() < 0.06


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", SCIKIT_ENSEMBLES)
def test_an_ensemble_that_draws_by_row_says_what_to_use(wrapper, name):
    ensemble = clone(SCIKIT_ENSEMBLES[name]).set_params(n_estimators=2)
    for estimator in (ensemble, FrozenEstimator(clone(ensemble).fit(X, Y))):
        with pytest.raises(ValueError, match=r"groups.*ForestClassifier"):
            wrapper(estimator).fit(X, Y, groups=GROUPS)


def test_a_frozen_forest_must_have_been_fitted_with_the_groups():
    forest = skoob.ForestClassifier(20, random_state=0)
    tracker = skoob.OOBTrackingForest(FrozenEstimator(forest.fit(X, Y)))
    with pytest.raises(ValueError, match="not drawn by these groups"):
        tracker.fit(X, Y, groups=GROUPS)
    forest.fit(X, Y, groups=GROUPS)
    assert tracker.fit(X, Y, groups=GROUPS).oob_score_ == forest.oob_score_
    assert tracker.fit(X, Y).oob_score_ == forest.oob_score_


@pytest.mark.parametrize(
    "groups",
    [
        [f"site {group}" for group in GROUPS],
        pd.Series(-GROUPS, dtype="category"),
        pd.Series(np.datetime64("2024-01-01") + GROUPS),
        pd.Series([(group // 10, group % 10) for group in GROUPS]),
        pd.DataFrame({"site": GROUPS / 7}),
        pl.Series(GROUPS).cast(pl.String),
    ],
)
def test_the_names_of_groups_change_nothing(groups):
    forest = skoob.ForestClassifier(5, random_state=0)
    expected = result(forest.fit(X, Y, groups=GROUPS))
    assert_array_equal(result(forest.fit(X, Y, groups=groups)), expected)


def behind_a_scaler(model):
    idle = StandardScaler(with_mean=False, with_std=False)
    return Pipeline([("scale", idle), ("model", clone(model))])


@pytest.mark.parametrize("model", EVERY_ESTIMATOR)
def test_groups_and_weights_pass_through_a_pipeline(model):
    expected = result(clone(model).fit(X, Y, sample_weight=WEIGHTS, groups=GROUPS))
    pipeline = behind_a_scaler(model)
    pipeline.fit(X, Y, model__groups=GROUPS, model__sample_weight=WEIGHTS)
    assert_array_equal(result(pipeline[-1]), expected)
    with config_context(enable_metadata_routing=True):
        pipeline = behind_a_scaler(model)
        pipeline[0].set_fit_request(sample_weight=False)
        pipeline[-1].set_fit_request(sample_weight=True)
        pipeline.fit(X, Y, groups=GROUPS, sample_weight=WEIGHTS)
    assert_array_equal(result(pipeline[-1]), expected)


@pytest.mark.parametrize("name", ["tree", "random forest", "bagged trees"])
def test_weights_reach_members_that_did_not_request_them(name):
    member = MEMBERS[name]
    tracker = skoob.OOBTrackingForest(member, 3, random_state=0)
    expected = result(tracker.fit(X, Y, sample_weight=WEIGHTS))
    with config_context(enable_metadata_routing=True):
        assert_array_equal(result(tracker.fit(X, Y, sample_weight=WEIGHTS)), expected)


def test_a_step_in_the_middle_of_a_pipeline_gets_the_groups():
    importance = skoob.OOBPermutationImportance(None, 5, random_state=0)
    expected = result(clone(importance).fit(X, Y, groups=GROUPS))
    importance.set_params(threshold=-1.0)
    pipeline = Pipeline([("select", importance), ("model", clone(NEAREST))])
    pipeline.fit(X, Y, select__groups=GROUPS)
    assert_array_equal(result(pipeline[0]), expected)
    with config_context(enable_metadata_routing=True):
        assert_array_equal(
            result(clone(pipeline).fit(X, Y, groups=GROUPS)[0]), expected
        )


@pytest.mark.parametrize("routing", [False, True])
def test_a_grid_search_hands_on_the_groups_only_with_routing(routing):
    forest = skoob.ForestClassifier(20, random_state=0)
    search = GridSearchCV(forest, {"max_depth": [None]}, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=routing):
        search.fit(X, Y, groups=GROUPS)
    expected = forest.fit(X, Y, groups=GROUPS if routing else None)
    assert_array_equal(result(search.best_estimator_), result(expected))


def test_cross_validation_hands_on_each_fold_s_groups():
    forest = skoob.ForestClassifier(20, random_state=0)
    options = {"params": {"groups": GROUPS}, "return_estimator": True}
    folds = cross_validate(forest, X, Y, groups=GROUPS, cv=GroupKFold(2), **options)
    assert not any(above_chance(fold.oob_score_, 50) for fold in folds["estimator"])


def test_speakers_out_of_bag_score_as_speakers_held_out(real_data):
    X, y = real_data("vowel")
    speakers, forest = X.pop("speaker"), skoob.ForestClassifier(300, random_state=0)
    held_out = cross_val_predict(forest, X, y, groups=speakers, cv=GroupKFold(5))
    score = forest.fit(X, y, groups=speakers).oob_score_
    assert score == pytest.approx((held_out == y).mean(), abs=0.05)


def test_patients_out_of_bag_show_that_nothing_carries_over(real_data):
    X, y = real_data("parkinsons_telemonitoring")
    patients, forest = X.pop("subject"), skoob.ForestRegressor(30, random_state=0)
    assert forest.fit(X, y).oob_score_ > 0.9
    assert forest.fit(X, y, groups=patients).oob_score_ < 0.1
