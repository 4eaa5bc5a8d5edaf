"""Copies, folded counts, small tables and class weights leave scores honest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import false_discovery_control
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, recall_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import skoob
from skoob._data import read_training_set
from tests.cases import MEMBERS, above_chance, noise, signal

pytestmark = pytest.mark.filterwarnings("ignore:.*(never out of bag|than chance)")
TWICE = np.tile(np.arange(300), 2)


def copies_in(X, y):
    return read_training_set(X, y, None, None, classify=False).groups


@pytest.mark.parametrize("member", MEMBERS)
def test_nothing_is_learnt_from_noise_that_was_entered_twice(member):
    X, y = (part[TWICE] for part in noise())
    tracker = skoob.OOBTrackingForest(MEMBERS[member], 40, random_state=0).fit(X, y)
    assert not above_chance(tracker.oob_score_, 300)
    scorer = skoob.DataOOBScorer(MEMBERS[member], 40, random_state=0).fit(X, y)
    assert not above_chance(np.nanmean(scorer.values_), 300)


@pytest.mark.parametrize("forest", [skoob.ForestClassifier, RandomForestClassifier])
def test_copies_give_nothing_away_to_a_frozen_forest_or_inside_a_bag(forest):
    X, y = (part[TWICE] for part in noise(positives=0.3))
    frozen = FrozenEstimator(forest(60, random_state=0).fit(X, y))
    inside = skoob.UnderBaggingClassifier(forest(20), 4, minority_fraction=1.0)
    for model in (skoob.OOBTrackingForest(frozen), inside):
        model.set_params(scoring="roc_auc", random_state=0).fit(X, y)
        assert not above_chance(model.oob_score_, 200)


def test_a_numeric_target_that_was_entered_twice_is_not_predicted():
    X, y = noise()[0], np.random.default_rng(1).normal(size=300)
    assert (
        skoob.ForestRegressor(random_state=0).fit(X[TWICE], y[TWICE]).oob_score_ < 0.05
    )


@pytest.mark.parametrize(
    "member", ["skoob forest", "skoob under-bagging", "random forest"]
)
def test_fifty_repeated_rows_make_no_noise_column_significant(member):
    rng = np.random.default_rng(0)
    X, y, rows = (
        rng.normal(size=(1000, 10)),
        rng.integers(2, size=1000),
        np.r_[:1000, :50],
    )
    model = skoob.OOBPermutationImportance(MEMBERS[member], 100, random_state=0)
    model.set_params(threshold=0.0).fit(X[rows], y[rows])
    assert false_discovery_control(model.pvalues_).min() > model.fdr


def test_a_search_does_not_reward_a_model_for_remembering_copies():
    X, y = (part[TWICE] for part in noise())
    grid = {"max_depth": [1, None]}
    search = skoob.OOBSearchCV(skoob.ForestClassifier(40), grid, random_state=0)
    assert not above_chance(search.fit(X, y).best_score_, 300)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("n_columns", [2, 10, 500])
def test_copies_are_found_in_any_container(container, n_columns):
    rng, rows = np.random.default_rng(0), np.r_[:200, 5, 5, 17]
    X, y = rng.normal(size=(200, n_columns)), rng.integers(2, size=200)
    assert_array_equal(copies_in(container(X[rows]), y[rows]), rows)


def test_a_copy_with_a_text_id_of_its_own_is_still_a_copy():
    X, y = (part[TWICE] for part in noise())
    X = pd.DataFrame(X).add_prefix("x").assign(id=[f"r{k}" for k in range(600)])
    assert_array_equal(copies_in(X, y), TWICE)


def test_repeats_that_are_no_copies_are_drawn_by_row():
    rng = np.random.default_rng(0)
    X, y = noise(1000)
    assert copies_in(rng.integers(5, size=(1000, 4)), y) is None
    assert copies_in(np.sign(X), X[:, 0] > 0) is None
    assert copies_in(X[np.arange(1000) // 10], y) is None  # Ten pupils a school.
    X[:300], y[:300] = 0, 0
    assert copies_in(X, y) is None


def test_a_count_of_rows_as_max_samples_ignores_that_some_are_copies():
    X, y = (part[TWICE] for part in noise())
    forest = skoob.ForestClassifier(3, bootstrap=False, max_samples=400).fit(X, y)
    assert {len(rows) for rows in forest.estimators_samples_} == {400}


@pytest.mark.parametrize(
    "model",
    [
        skoob.ForestClassifier(),
        skoob.BaggedClassifier(MEMBERS["tree"]),
        skoob.UnderBaggingClassifier(),
        skoob.OOBTrackingForest(n_estimators=100),
    ],
    ids=lambda model: type(model).__name__,
)
def test_rows_folded_into_counts_are_scored_as_new_rows_would_be(model):
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(40_000, 3))
    y = rng.logistic(size=len(X)) < X @ [0.4, 0.2, 0] - 1.2
    folded, counts = np.unique(np.c_[X, y][:20_000], axis=0, return_counts=True)
    model = clone(model).set_params(scoring="roc_auc", random_state=0)
    model.fit(folded[:, :3], folded[:, 3], counts)
    held_out = roc_auc_score(y[20_000:], model.predict_proba(X[20_000:])[:, 1])
    assert model.oob_score_ == pytest.approx(held_out, abs=0.05)


def small_table(rng, grouped, n_columns, gap):
    """34 groups of 3 near-identical rows, half positive; or 10 positives in 40 rows."""
    y = np.arange(34) % 2 if grouped else np.arange(40) < 10
    X = rng.normal(size=(len(y), n_columns))
    X[:, :3] += gap * y[:, None]
    rows = np.repeat(np.arange(len(y)), 3 if grouped else 1)
    jitter = rng.normal(0, 0.01, (len(rows), n_columns))
    return X[rows] + jitter, y[rows], None, rows if grouped else None


@pytest.mark.parametrize("n_columns", [5, 100])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("kind", [skoob.ForestClassifier, skoob.UnderBaggingClassifier])
def test_a_small_table_is_not_scored_far_too_low(kind, grouped, n_columns):
    rng, on_noise, errors = np.random.default_rng(0), [], []
    for seed in range(100):
        model = kind(n_estimators=100, scoring="roc_auc", random_state=seed)
        on_noise.append(model.fit(*small_table(rng, grouped, n_columns, 0)).oob_score_)
        model.fit(*small_table(rng, grouped, n_columns, 1.1))
        X, y, _, _ = small_table(rng, grouped, n_columns, 1.1)
        errors.append(model.oob_score_ - roc_auc_score(y, model.predict_proba(X)[:, 1]))
    assert 0.45 <= np.mean(on_noise) <= 0.55
    assert abs(np.mean(errors)) < 0.1


def test_default_bags_hold_the_same_of_each_class_and_favour_no_row():
    X, y = noise(20, positives=0.25)
    forest = skoob.ForestClassifier(3000, max_depth=1, random_state=0).fit(X, y)
    counts = np.array(
        [np.bincount(b, minlength=20) for b in forest.estimators_samples_]
    )
    assert set(counts @ y) == {5}
    assert set((counts > 0) @ y) == {3}
    assert set((counts > 0) @ (1 - y)) == {9}
    assert_allclose(counts.mean(axis=0), 1, atol=4 / np.sqrt(3000))


def test_a_class_of_one_row_is_judged_unless_every_bag_must_hold_it():
    X, y = signal(40)
    y[0] = 2
    forest = skoob.ForestClassifier(random_state=0)
    assert 0 < forest.fit(X, y).oob_counts_[0] < 100
    with pytest.warns(UserWarning, match="stratify='auto'"):
        assert forest.set_params(stratify=True).fit(X, y).oob_counts_[0] == 0


def test_balanced_class_weights_find_more_of_a_rare_class(real_data):
    X, y = real_data("yeast_me2")
    y = y == y.value_counts().idxmin()

    def recall(class_weight):
        forest = skoob.ForestClassifier(class_weight=class_weight, random_state=0)
        folds = StratifiedKFold(10, shuffle=True, random_state=0)
        return recall_score(y, cross_val_predict(forest, X, y, cv=folds))

    assert recall("balanced") > recall(None) + 0.15


@pytest.mark.parametrize("class_weight", ["balanced", {1: 19}])
def test_class_weights_raise_recall_and_keep_it_honest(class_weight):
    X, y = signal(24_000, positives=0.05, gap=1.5)
    forest = skoob.ForestClassifier(scoring="recall", random_state=0)
    recalls = []
    for weights in (None, class_weight):
        forest.set_params(class_weight=weights).fit(X[:8000], y[:8000])
        recalls.append(recall_score(y[8000:], forest.predict(X[8000:])))
    assert recalls[1] > recalls[0] + 0.08
    assert forest.oob_score_ == pytest.approx(recalls[1], abs=0.07)  # 2.5 SE


def test_a_class_of_weight_zero_is_never_predicted():
    X, y = signal()
    y[:60] = 2
    for model in (skoob.ForestClassifier(20), skoob.TreeClassifier()):
        model.set_params(class_weight={2: 0}, random_state=0).fit(X, y)
        assert not model.predict_proba(X)[:, 2].any()


@pytest.mark.parametrize("max_samples", [1.5, 300])
def test_a_bootstrap_may_be_larger_than_the_table(max_samples):
    forest = skoob.ForestClassifier(2, max_samples=max_samples, oob_score=False)
    assert len(forest.fit(*signal()).estimators_samples_[0]) == 300
    with pytest.raises(ValueError, match="set bootstrap=True"):
        forest.set_params(bootstrap=False).fit(*signal())


def test_oob_score_may_be_a_metric_as_in_scikit_learn():
    X, y = signal()
    forest = skoob.ForestClassifier(oob_score=f1_score, random_state=0).fit(X, y)
    assert forest.oob_score_ == f1_score(
        y, forest.oob_decision_function_.argmax(axis=1)
    )
    with pytest.raises(ValueError, match="both name a metric"):
        forest.set_params(scoring="recall").fit(X, y)
