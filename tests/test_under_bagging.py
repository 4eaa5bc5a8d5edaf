"""Bags, samplers, calibration and thresholds of the under-bagging classifier."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import gamma
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import f1_score, make_scorer, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

import skoob
from skoob import UnderBaggingClassifier
from tests.checks import bagged_checks

tolerate_uncovered = pytest.mark.filterwarnings("ignore:.*never out of bag")
STRATEGIES = [
    (0.5, (200, 20), (40, 20)),
    (1, (20, 200), (20, 20)),
    ("majority", (200, 50, 20), (20, 50, 20)),
    ("majority", (50, 50, 20), (20, 50, 20)),
    ("not minority", (200, 50, 20), (20, 20, 20)),
    ("not majority", (200, 50, 20), (200, 20, 20)),
    ("all", (200, 50, 20), (20, 20, 20)),
    ({0: 33, 1: 7}, (200, 50, 20), (33, 7, 20)),
    (lambda y: {0: int((y == 1).sum())}, (200, 50, 20), (50, 50, 20)),
]


def classes_of(*sizes, seed=0):
    """Noise, with classes of these sizes."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(y), 4)), y


def bag_counts(model, y):
    return {tuple(np.bincount(y[rows])) for rows in model.estimators_samples_}


@pytest.fixture(scope="module")
def rare():
    """Training and test rows with 10% positives."""
    X, y = make_classification(8000, weights=[0.9], flip_y=0, random_state=0)
    return X[:3000], y[:3000], X[3000:], y[3000:]


@tolerate_uncovered
@bagged_checks([UnderBaggingClassifier(n_estimators=30, calibration="isotonic")])
def test_the_calibrated_classifier_passes_the_checks(estimator, check):
    check(estimator)


@tolerate_uncovered
@pytest.mark.parametrize(("strategy", "sizes", "expected"), STRATEGIES)
def test_each_strategy_takes_its_rows_of_each_class(strategy, sizes, expected):
    X, y = classes_of(*sizes)
    model = UnderBaggingClassifier(
        None, 5, sampling_strategy=strategy, minority_fraction=1.0
    )
    assert bag_counts(model.fit(X, y), y) == {expected}


@pytest.mark.parametrize(
    ("strategy", "sizes", "message"),
    [
        (0.5, (50, 20, 9), "ratio of two classes, but y has 3"),
        (0.1, (50, 20), "200 rows of the majority, which has 50"),
        ({2: 5}, (50, 20), "names 2, which is not present"),
        ({1: 21}, (50, 20), "from 1 to its 20"),
        (lambda y: {1: 2.5}, (50, 20), "a whole number"),
    ],
)
def test_a_strategy_that_the_classes_cannot_meet_is_refused(strategy, sizes, message):
    with pytest.raises(ValueError, match=message):
        UnderBaggingClassifier(sampling_strategy=strategy).fit(*classes_of(*sizes))


@pytest.mark.parametrize("replacement", [False, True])
def test_a_bag_takes_the_minority_fraction_and_as_many_others(replacement):
    X, y = classes_of(500, 50)
    model = UnderBaggingClassifier(sampling_strategy=1.0, random_state=0)
    model.set_params(replacement=replacement).fit(X, y)
    assert bag_counts(model, y) == {(40, 40)}
    assert any(len(set(rows)) < 80 for rows in model.estimators_samples_) == replacement


def test_a_tiny_class_does_not_starve_the_rest_and_weighs_the_same():
    X, y = classes_of(1000, 100, 5)
    unsplit = skoob.TreeClassifier(min_samples_split=10_000)
    for member in (unsplit, skoob.BaggedClassifier(unsplit, 1, bootstrap=False)):
        model = UnderBaggingClassifier(member, 60, calibration=None, random_state=0)
        model.fit(X, y)
        assert bag_counts(model, y) == {(80, 80, 4)}
        assert_allclose(model.predict_proba(X[:1]), 1 / 3)
    model = UnderBaggingClassifier(KNeighborsClassifier(), 60, random_state=0).fit(X, y)
    assert bag_counts(model, y) == {(80, 80, 80)}


@tolerate_uncovered
@pytest.mark.parametrize("seed", range(5))
def test_with_groups_every_bag_holds_every_class_and_no_judged_group(seed):
    X, y = classes_of(200, 6, 3, seed=seed)
    groups = np.arange(len(y)) % 8
    model = UnderBaggingClassifier(None, 100, minority_fraction=0.3, random_state=seed)
    model.fit(X, y, groups=groups)
    bags = model._ensemble.bags.draw(0, 100)
    for rows, outside in zip(model.estimators_samples_, bags.out_of_bag, strict=True):
        assert set(y[rows]) == {0, 1, 2}
        assert not set(groups[rows]) & set(groups[outside])
    assert bags.out_of_bag.mean() > 0.3


def test_with_groups_two_classes_stay_balanced():
    X, y = classes_of(500, 60)
    model = UnderBaggingClassifier(sampling_strategy=1.0, random_state=0)
    model.fit(X, y, groups=np.arange(560) % 20)
    assert all(first == second for first, second in bag_counts(model, y))


@pytest.mark.parametrize("forest", [skoob.ForestClassifier, RandomForestClassifier])
def test_the_classic_recipe_judges_the_minority_by_inner_trees(forest):
    X, y = classes_of(300, 40)
    model = UnderBaggingClassifier(forest(25), 8, minority_fraction=1.0, random_state=0)
    model.set_params(calibration=None).fit(X, y)
    row = np.flatnonzero(y == 1)[0]
    votes = []
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        pairs = zip(member.estimators_, member.estimators_samples_, strict=True)
        lacking = [tree for tree, inner in pairs if row not in rows[inner]]
        votes.append(
            np.mean([tree.predict_proba(X[[row]])[0] for tree in lacking], axis=0)
        )
    assert_allclose(model.oob_decision_function_[row], np.mean(votes, axis=0))
    assert model.oob_score_ < 0.5 + 3 * 0.042


def test_the_classic_recipe_without_inner_bags_gives_nan_and_the_reason():
    X, y = classes_of(300, 40)
    with pytest.warns(UserWarning, match="40 of class 1.*no bags of its own"):
        model = UnderBaggingClassifier(minority_fraction=1.0, random_state=0).fit(X, y)
    assert_array_equal(np.isnan(model.oob_decision_function_[:, 0]), y == 1)
    assert np.isnan(model.oob_score_)


@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic"])
def test_calibration_gives_the_true_rate_and_balanced_keeps_the_decision(
    rare, calibration
):
    X, y, X_test, y_test = rare
    plain = UnderBaggingClassifier(calibration=None, random_state=0).fit(X, y)
    model = clone(plain).set_params(calibration=calibration, threshold=None).fit(X, y)
    shares = model.predict_proba(X_test)
    assert plain.predict_proba(X_test)[:, 1].mean() > shares[:, 1].mean()
    assert shares[:, 1].mean() == pytest.approx(y_test.mean(), abs=0.015)
    assert_array_equal(model.predict(X_test), shares.argmax(axis=1))
    model.set_params(threshold="balanced", warm_start=True).fit(X, y)
    assert_array_equal(model.predict_proba(X_test), shares)
    assert_array_equal(model.predict(X_test), plain.predict(X_test))
    assert recall_score(y_test, model.predict(X_test)) > 0.8
    assert model.oob_score_ == plain.oob_score_


def test_the_calibration_curves_equal_their_definitions(rare):
    X, y, X_test, _ = rare
    plain = UnderBaggingClassifier(calibration=None, random_state=0).fit(X, y)
    votes, test_votes = (
        plain.oob_decision_function_[:, 1],
        plain.predict_proba(X_test)[:, 1],
    )
    model = UnderBaggingClassifier(calibration="isotonic", random_state=0).fit(X, y)
    twin = IsotonicRegression(out_of_bounds="clip").fit(votes, y)
    assert_allclose(
        model.predict_proba(X_test)[:, 1], twin.predict(test_votes), atol=1e-9
    )
    model.set_params(calibration="sigmoid").fit(X, y)
    half = 0.5 / plain.oob_counts_.mean()  # Half a vote.
    odds, test_odds = (
        np.log((v + half) / (1 + half - v))[:, None] for v in (votes, test_votes)
    )
    soft = np.where(y, 1 - 1 / (y.sum() + 2), 1 / ((1 - y).sum() + 2))

    def loss(curve):
        shares = expit(curve[0] * odds[:, 0] + curve[1])
        prior = gamma(2, scale=2).logpdf(curve[0])
        return -prior - soft @ np.log(shares) - (1 - soft) @ np.log1p(-shares)

    slope, shift = minimize(loss, [1, 0], method="Nelder-Mead", tol=1e-9).x
    assert_allclose(  # The fit pools votes that are all but equal.
        model.predict_proba(X_test)[:, 1:], expit(slope * test_odds + shift), atol=1e-4
    )


def test_many_classes_are_calibrated_to_their_rates():
    X, y = classes_of(1500, 400, 100)
    model = UnderBaggingClassifier(calibration="sigmoid", random_state=0).fit(X, y)
    shares = model.predict_proba(classes_of(500, seed=1)[0])
    assert_allclose(shares.mean(axis=0), [0.75, 0.2, 0.05], atol=0.01)
    assert model.threshold_ is None


def test_a_number_as_threshold_cuts_the_probabilities(rare):
    X, y, X_test, _ = rare
    model = UnderBaggingClassifier(threshold=0.8, random_state=0).fit(X, y)
    assert model.threshold_ == 0.8
    assert_array_equal(model.predict(X_test), model.predict_proba(X_test)[:, 1] >= 0.8)


@pytest.mark.parametrize("scorer", ["f1", make_scorer(f1_score), f1_score])
def test_a_scorer_as_threshold_finds_the_best_cut(scorer):
    X, y = classes_of(600, 45)
    X[:, 0] += 2 * y
    model = UnderBaggingClassifier(calibration=None, random_state=0)
    votes = model.fit(X, y).oob_decision_function_[:, 1]
    model.set_params(threshold=scorer).fit(X, y)
    best = max(f1_score(y, votes >= cut) for cut in votes[y == 1])
    assert f1_score(y, votes >= model.threshold_) == pytest.approx(best)


def test_calibration_and_the_cut_do_not_flatter_the_figures_on_noise():
    scores = []
    for seed in range(10):
        X, y = classes_of(300, 30, seed=seed)
        model = UnderBaggingClassifier(
            calibration="isotonic", threshold="balanced_accuracy", random_state=seed
        ).fit(X, y)
        auc = roc_auc_score(y, model.oob_decision_function_[:, 1])
        scores.append([model.oob_score_, auc])
    assert (np.mean(scores, axis=0) < 0.5 + 2 * 0.017).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"threshold": 0.3}, "cut between two classes"),
        ({"sampling_strategy": {0: 0}}, "Every bag holds every class"),
        ({"estimator": skoob.TreeRegressor()}, "must be a classifier"),
    ],
)
def test_arguments_that_cannot_work_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        UnderBaggingClassifier(**arguments).fit(*classes_of(100, 30, 10))


def test_a_scorer_as_threshold_needs_votes_for_each_class():
    with pytest.raises(ValueError, match="a class has none"):
        UnderBaggingClassifier(threshold="f1", minority_fraction=1.0).fit(
            *classes_of(100, 30)
        )


@pytest.mark.parametrize("member", [None, skoob.ForestClassifier(15)])
def test_the_other_estimators_accept_it(member):
    X, y = classes_of(400, 50)
    X[:, 2] += 3 * y
    fraction, n_members = (0.8, 80) if member is None else (1.0, 8)
    model = UnderBaggingClassifier(
        member, n_members, minority_fraction=fraction, random_state=0
    )
    tracker = skoob.OOBTrackingForest(model).fit(X, y)
    assert_allclose(
        tracker.oob_decision_function_, model.fit(X, y).oob_decision_function_
    )
    assert (
        skoob.OOBPermutationImportance(model).fit(X, y).importances_mean_.argmax() == 2
    )
    model.set_params(sampling_strategy=1.0)
    assert skoob.DataOOBScorer(model).fit(X, y).values_[y == 1].mean() > 0.7


def test_a_grid_reaches_the_default_member(rare):
    grid = {"estimator__max_depth": [1, 6]}
    model = UnderBaggingClassifier(n_estimators=60, random_state=0)
    search = GridSearchCV(model, grid, scoring="average_precision", cv=2).fit(*rare[:2])
    assert (
        search.best_estimator_.estimators_[0].max_depth in grid["estimator__max_depth"]
    )
    assert len(set(search.cv_results_["mean_test_score"])) == 2
