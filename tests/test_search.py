"""The search, against separate fits and scikit-learn's conventions."""

import pickle

import numpy as np
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import randint
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

from skoob import (
    ForestClassifier,
    ForestRegressor,
    OOBPermutationImportance,
    OOBSearchCV,
    OOBTrackingForest,
    UnderBaggingClassifier,
)
from skoob._core.metrics import Predictions
from skoob._core.scoring import make_metric
from skoob._data import read_training_set
from skoob.model_selection._optimism import make_rescorer
from skoob.tree._learner import TreeLearner
from tests.checks import bagged_checks

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

X, y = make_classification(200, 6, n_informative=4, flip_y=0.1, random_state=0)
DEPTHS = {"max_depth": [1, None]}


@pytest.mark.parametrize(
    ("ensemble", "grid"),
    [
        (ForestClassifier(), {"max_features": [1, 1.0]}),
        (RandomForestClassifier(), DEPTHS),
        (BaggingClassifier(), {"max_features": [0.5, 1.0]}),
    ],
)
def test_each_candidate_scores_as_a_separate_fit_with_the_same_seed(ensemble, grid):
    grid = {**grid, "n_estimators": [12, 3, 7]}
    search = OOBSearchCV(ensemble, grid, scoring="roc_auc", random_state=5).fit(X, y)
    alone = [
        OOBTrackingForest(
            clone(ensemble).set_params(**params), scoring="roc_auc", random_state=5
        ).fit(X, y)
        for params in search.cv_results_["params"]
    ]
    scores = [model.oob_score_ for model in alone]
    assert search.cv_results_["mean_test_score"].tolist() == scores
    assert (search.best_index_, search.best_score_) == (np.argmax(scores), max(scores))
    best = alone[search.best_index_]
    np.testing.assert_allclose(search.predict_proba(X), best.predict_proba(X))
    assert search.best_estimator_.get_params() == best.estimator_.get_params()


def test_member_counts_share_one_fit_and_all_share_one_binning(monkeypatch):
    grown, fit = [], TreeLearner.fit

    def counting_fit(self, data, bags):
        grown.extend([self.binned] * len(bags.seeds))
        return fit(self, data, bags)

    monkeypatch.setattr(TreeLearner, "fit", counting_fit)
    OOBSearchCV(ForestClassifier(), {**DEPTHS, "n_estimators": [30, 10, 20]}).fit(X, y)
    assert len(grown) == 2 * 30
    assert all(binned is grown[0] for binned in grown)


def test_a_smaller_winner_is_not_changed_by_growing_it_further():
    grid = {"n_estimators": [5, 20]}

    def badness(model, rows, labels):
        return -len(labels)  # Fewer members cover fewer rows.

    for ensemble in (ForestClassifier(), RandomForestClassifier()):
        search = OOBSearchCV(ensemble, grid, scoring=badness, random_state=0).fit(X, y)
        assert len(search.best_estimator_.estimators_) == 5


def test_candidates_share_bags_even_without_a_seed():
    search = OOBSearchCV(ForestClassifier(9), {"max_depth": [90, 91, 92]})
    scores = search.set_params(scoring="neg_brier_score").fit(X, y).cv_results_
    assert np.ptp(scores["mean_test_score"]) == 0
    assert search.best_index_ == 0
    assert search.corrected_score_ == search.best_score_


def test_results_are_laid_out_as_by_grid_search():
    grid = [DEPTHS, {"min_samples_leaf": [2, 40]}]
    options = {"scoring": ["accuracy", "neg_brier_score"], "refit": "neg_brier_score"}
    forest, rows = ForestClassifier(20, random_state=0), np.arange(200)
    search = OOBSearchCV(forest, grid, **options).fit(X, y)
    theirs = GridSearchCV(forest, grid, cv=[(rows, rows)], **options).fit(X, y)
    assert list(search.cv_results_) == list(theirs.cv_results_)
    for name in ("param_max_depth", "param_min_samples_leaf"):
        assert search.cv_results_[name].tolist() == theirs.cv_results_[name].tolist()
    assert search.cv_results_["rank_test_neg_brier_score"][search.best_index_] == 1
    assert search.best_score_ < 0


def test_n_iter_draws_repeatably_from_distributions():
    grid = {"min_samples_leaf": randint(1, 99)}
    search = OOBSearchCV(ForestClassifier(5, random_state=0), grid, n_iter=4)
    drawn = search.fit(X, y).cv_results_["params"]
    assert len(drawn) == 4
    assert drawn == clone(search).fit(X, y).cv_results_["params"]
    with pytest.raises(ValueError, match="n_iter"):
        search.set_params(n_iter=None).fit(X, y)


def test_failed_candidates_get_the_error_score():
    search = OOBSearchCV(ForestClassifier(), {"n_estimators": ["many", 9]})
    with pytest.warns(FitFailedWarning, match="(?s)1 fits failed.*n_estimators"):
        search.fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"][0])
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    with pytest.raises(ValueError, match=r"^The 'n_estimators'"):
        search.set_params(error_score="raise").fit(X, y)
    with pytest.raises(ValueError, match="All the 1 fits failed"):
        search.set_params(error_score=0, param_grid={"max_depth": [-1]}).fit(X, y)
    assert search.best_params_ == {"n_estimators": 9}


@pytest.mark.parametrize(
    "step",
    [
        SelectKBest(k=2),
        SelectFromModel(LogisticRegression()),
        make_column_transformer((TargetEncoder(), [0])),
        OOBPermutationImportance(),
    ],
)
@pytest.mark.parametrize("from_grid", [False, True])
def test_a_step_that_would_leak_is_refused_by_name(step, from_grid):
    first = "passthrough" if from_grid else step
    pipeline = Pipeline([("culprit", first), ("forest", ForestClassifier(5))])
    grid = {"culprit": ["passthrough", step]} if from_grid else {}
    with pytest.raises(ValueError, match=r"'culprit'.*inside each bag.*GridSearchCV"):
        OOBSearchCV(pipeline, grid).fit(X, y)


def test_steps_without_labels_are_searched_and_kept_fitted():
    inner = Pipeline([("pca", PCA()), ("forest", ForestClassifier(20, random_state=0))])
    pipeline = Pipeline([("scale", StandardScaler()), ("inner", inner)])
    grid = {"inner__pca__n_components": [1, 4, 99], "inner__forest__max_depth": [1, 9]}
    with pytest.warns(FitFailedWarning, match="n_components"):
        search = OOBSearchCV(pipeline, grid).fit(X, y)
    alone = clone(pipeline).set_params(**search.best_params_).fit(X, y)
    assert search.best_score_ == alone[-1][-1].oob_score_
    np.testing.assert_equal(search.predict_proba(X), alone.predict_proba(X))


def test_groups_and_weights_reach_the_ensemble():
    groups, weights = np.arange(200) // 5, 1 + np.arange(200) % 3
    forest = ForestRegressor(20, random_state=0)
    X, y = make_regression(200, 3, random_state=0)
    search = OOBSearchCV(forest, DEPTHS).fit(X, y, weights, groups)
    forest.set_params(**search.best_params_).fit(X, y, weights, groups)
    assert search.best_score_ == forest.oob_score_
    expected = r2_score(y, forest.predict(X), sample_weight=weights)
    assert search.score(X, y, weights) == pytest.approx(expected)


def test_under_bagging_is_judged_by_its_own_decisions_and_metric():
    X, y = make_classification(400, 6, weights=[0.85], flip_y=0.1, random_state=0)
    model = UnderBaggingClassifier(n_estimators=30, random_state=0)
    grid = {"calibration": [None, "sigmoid"], "threshold": [None, 0.8]}
    results = OOBSearchCV(model, grid).fit(X, y).cv_results_
    alone = [clone(model).set_params(**one).fit(X, y) for one in results["params"]]
    assert results["mean_test_score"].tolist() == [one.oob_score_ for one in alone]


def test_score_judges_the_data_given():
    labels = np.array(["a", "b"])[y]
    search = OOBSearchCV(ForestClassifier(20), DEPTHS, scoring="roc_auc")
    search.fit(X[:150], labels[:150])
    auc = roc_auc_score(labels[150:], search.predict_proba(X[150:])[:, 1])
    assert search.score(X[150:], labels[150:]) == pytest.approx(auc)
    search.set_params(scoring=None).fit(X, labels)
    for given_labels in (["a"] * 200, np.where(X[:, 0] > 0, "A", labels)):
        accuracy = accuracy_score(given_labels, search.predict(X))
        assert search.score(X, given_labels) == pytest.approx(accuracy)


@given(
    st.integers(0, 1000),
    st.sampled_from(
        [
            "accuracy",
            "balanced_accuracy",
            "roc_auc",
            "r2",
            "neg_mean_squared_error",
            "f1",
        ]
    ),
)
def test_quick_rescoring_ranks_as_the_metric_does(seed, scoring):
    rng = np.random.default_rng(seed)
    classify = scoring not in ("r2", "neg_mean_squared_error")
    target, weights = np.arange(40) % 3 == 0, rng.random(40)
    data = read_training_set(X[:40], target, weights, None, classify=classify)
    metric, gaps = make_metric(scoring, data), []
    for _ in range(2):
        shares = rng.integers(5, size=(40, 1)) / 4
        shares[:3] = np.nan
        outputs = np.hstack([1 - shares, shares]) if classify else shares
        predictions = Predictions(data.target, outputs, data.weights)
        quick = make_rescorer(metric, predictions)(np.full(40, 2.0))
        gaps.append(quick - metric(predictions.take(np.arange(3, 40))))
    assert gaps[0] == pytest.approx(gaps[1])


@pytest.mark.parametrize("group_size", [1, 5])
def test_the_corrected_score_sheds_most_optimism_on_noise(group_size):
    scores = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        groups = np.arange(100).repeat(group_size)
        noise, labels = rng.normal(size=(100, 5))[groups], rng.integers(2, size=100)
        search = OOBSearchCV(ForestClassifier(10), {"random_state": range(15)})
        search.set_params(random_state=seed)
        search.fit(noise, labels[groups], groups=groups if group_size > 1 else None)
        typical = search.cv_results_["mean_test_score"].mean()
        scores.append([search.best_score_ - typical, search.corrected_score_ - typical])
    optimism, left = np.mean(scores, axis=0)
    assert abs(left) < optimism / 3


def test_a_search_round_trips_and_shows_progress(capsys):
    search = OOBSearchCV(ForestClassifier(9), DEPTHS, verbose=1).fit(X, y)
    assert "best OOB score" in capsys.readouterr().err
    saved = skops.io.dumps(search)
    types = skops.io.get_untrusted_types(data=saved)
    for twin in (
        skops.io.loads(saved, trusted=types),
        pickle.loads(pickle.dumps(search)),
    ):
        assert twin.score(X, y) == search.score(X, y)
        assert twin.cv_results_["param_max_depth"].tolist() == [1, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": LogisticRegression(), "param_grid": {}}, "BaggedClassifier"),
        ({"param_grid": {"depth": [1]}}, "Invalid parameter 'depth'"),
        ({"param_grid": []}, "empty"),
        (
            {"estimator": FrozenEstimator(Pipeline([("f", ForestClassifier())]))},
            "frozen",
        ),
        ({"refit": False}, "'refit'"),
        ({"scoring": ["f1"], "refit": "recall"}, "not in scoring"),
        ({"scoring": "r3"}, "r3"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        OOBSearchCV(ForestClassifier(), DEPTHS).set_params(**options).fit(X, y)


@pytest.mark.filterwarnings("ignore::UserWarning")
@bagged_checks(
    [OOBSearchCV(ForestClassifier(8), DEPTHS), OOBSearchCV(ForestRegressor(8), DEPTHS)]
)
def test_the_search_passes_the_checks(estimator, check):
    check(estimator)
