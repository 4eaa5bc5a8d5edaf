"""imbalanced-learn's samplers, pipelines, metrics and ensembles, where it is there."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

pytest.importorskip("imblearn")

from imblearn import ensemble
from imblearn import metrics as imbalanced
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import NearMiss, RandomUnderSampler, TomekLinks

import skoob
from tests import test_metrics, test_scoring
from tests.cases import WRAPPERS, noise, signal
from tests.test_other_libraries import BLOBS, CODES, NAMES, WEIGHTS, X, Y
from tests.test_under_bagging import STRATEGIES, bag_counts, classes_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(("strategy", "sizes", "expected"), STRATEGIES)
def test_strategies_mean_what_they_do_there(strategy, sizes, expected):
    sampler = RandomUnderSampler(sampling_strategy=strategy)
    assert tuple(np.bincount(sampler.fit_resample(*classes_of(*sizes))[1])) == expected


def test_a_pipeline_with_smote_is_under_bagged_on_three_uneven_classes():
    member = make_sampling_pipeline(SMOTE(), LogisticRegression())
    model = skoob.UnderBaggingClassifier(member, 15, random_state=0).fit(BLOBS, NAMES)
    assert model.oob_score_ > 0.9
    with pytest.raises(ValueError, match="with a sampler takes no sample_weight"):
        model.fit(BLOBS, NAMES, sample_weight=1 + CODES)


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.X_, self.weights_, self.classes_ = X, sample_weight, np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[np.zeros(len(X), dtype=int)]


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_a_member_gets_the_rows_that_the_sampler_moved(container):
    sampler = RandomOverSampler(shrinkage=3)
    model = skoob.UnderBaggingClassifier(Recorder(), 9, sampler=sampler, random_state=0)
    member = model.fit(container(X), Y, WEIGHTS).estimators_[0]
    origins = model.estimators_samples_[0]
    moved = (np.asarray(member.X_) != X[origins]).all(axis=1)
    assert moved.sum() == len(origins) - len(set(origins)) > 0
    assert_allclose(member.weights_, WEIGHTS[origins] / WEIGHTS.mean())


@pytest.mark.parametrize("sampler", [RandomOverSampler(), RandomUnderSampler()])
def test_rows_that_a_sampler_only_selects_keep_their_types(sampler):
    frame = pd.DataFrame(
        {
            "number": np.where(X[:, 0] > 2, np.nan, X[:, 0]),
            "count": np.arange(len(Y)),
            "level": pd.Categorical(np.where(X[:, 1] > 0, "a", "b")),
            "date": pd.date_range("2020-01-01", periods=len(Y)),
        }
    )
    model = skoob.UnderBaggingClassifier(Recorder(), 9, sampler=sampler, random_state=0)
    got = model.fit(frame, Y).estimators_[0].X_.reset_index(drop=True)
    assert got.equals(frame.iloc[model.estimators_samples_[0]].reset_index(drop=True))
    frame = pl.from_pandas(frame)
    got = model.fit(frame, Y).estimators_[0].X_
    assert got.schema == frame.schema
    assert got.equals(frame[model.estimators_samples_[0]])


def test_imbalanced_learn_s_boosting_is_bagged_like_any_estimator():
    boosting = ensemble.RUSBoostClassifier(
        DecisionTreeClassifier(max_depth=1), n_estimators=1
    )
    tracker = skoob.OOBTrackingForest(boosting, 8, random_state=0).fit(*signal())
    assert tracker.oob_score_ > 0.7


@pytest.mark.parametrize(
    "sampler", [SMOTE(), RandomOverSampler(), NearMiss(), TomekLinks()]
)
def test_a_sampler_inside_the_bags_scores_chance_on_noise(sampler):
    X, y = classes_of(500, 100)
    model = skoob.UnderBaggingClassifier(
        None, 50, sampler=sampler, scoring="roc_auc", random_state=0
    )
    assert model.fit(X, y).oob_score_ < 0.5 + 3 * 0.032


def test_a_sampler_does_the_balancing_and_its_rows_are_reported():
    X, y = classes_of(500, 100)
    model = skoob.UnderBaggingClassifier(
        KNeighborsClassifier(), 3, sampler=NearMiss()
    ).fit(X, y)
    assert bag_counts(model, y) == {(80, 80)}
    model.set_params(sampler=SMOTE()).fit(pl.DataFrame(X), y)
    assert {member.n_samples_fit_ for member in model.estimators_} == {800}
    with pytest.raises(ValueError, match="SMOTE makes new rows"):
        model.fit(X, y, sample_weight=1 + y)


def test_a_sampler_in_a_bagged_pipeline_cannot_leak():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 500)), np.arange(200) % 4 == 0
    pipeline = make_sampling_pipeline(SMOTE(), skoob.ForestClassifier(5))
    model = skoob.OOBTrackingForest(pipeline, 15, scoring="roc_auc", random_state=0)
    # Chance, plus two standard errors of an AUC with 50 positives in 200.
    assert model.fit(X, y).oob_score_ < 0.5 + 2 * 0.047


@pytest.mark.parametrize("sampler", [SMOTE(), RandomOverSampler()])
def test_a_search_refuses_a_sampler_before_the_bags(sampler):
    pipeline = make_sampling_pipeline(sampler, skoob.ForestClassifier(5))
    name = pipeline.steps[0][0]
    for grid in ({}, {name: ["passthrough", sampler]}):
        with pytest.raises(ValueError, match=f"'{name}'.*inside each bag"):
            skoob.OOBSearchCV(pipeline, grid).fit(X, Y)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    "bagged",
    [
        ensemble.BalancedRandomForestClassifier(n_estimators=2),
        ensemble.BalancedBaggingClassifier(n_estimators=2),
        ensemble.EasyEnsembleClassifier(1, GaussianNB()),
    ],
)
def test_its_ensembles_are_refused_for_hiding_their_bags(wrapper, bagged):
    for estimator in (bagged, FrozenEstimator(clone(bagged).fit(*noise(60)))):
        with pytest.raises(ValueError, match="UnderBaggingClassifier"):
            wrapper(estimator).fit(*noise(60))


GEOMETRIC = imbalanced.geometric_mean_score
INDEX_BALANCED = imbalanced.make_index_balanced_accuracy()(GEOMETRIC)


@pytest.mark.parametrize("weights", [None, test_metrics.WEIGHTS])
@pytest.mark.parametrize(
    ("scoring", "function"),
    [
        (GEOMETRIC, GEOMETRIC),
        (metrics.make_scorer(GEOMETRIC), GEOMETRIC),
        (INDEX_BALANCED, INDEX_BALANCED),
        (imbalanced.sensitivity_score, partial(metrics.recall_score, pos_label="yes")),
        (imbalanced.specificity_score, partial(metrics.recall_score, pos_label="no")),
    ],
)
def test_its_metrics_get_labels_and_weights(scoring, function, weights):
    test_metrics.assert_scores_labels(scoring, function, weights)


def test_its_losses_are_negated():
    score = partial(test_scoring.from_ensemble, test_scoring.RARE)
    loss = imbalanced.macro_averaged_mean_absolute_error
    assert_allclose(1 + score(loss), score("balanced_accuracy"))
