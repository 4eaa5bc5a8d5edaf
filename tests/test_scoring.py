"""`scoring` and `threshold` mean the same in every estimator that takes them."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB

import skoob
from skoob import ForestClassifier, ForestRegressor, UnderBaggingClassifier

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*never out of bag", "ignore:No feature"
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
SIGNAL = X[:, 0] + RNG.normal(size=len(X))
RARE = (np.quantile(SIGNAL, 0.9) < SIGNAL).astype(int)
WORDS = np.array(["good", "bad"])[RARE]
POISSON = "neg_mean_poisson_deviance"


def ensemble_for(y, **options):
    kind = ForestRegressor if y.dtype.kind == "f" else UnderBaggingClassifier
    return kind(n_estimators=24, random_state=0, **options)


def from_ensemble(y, scoring, **options):
    return ensemble_for(y, scoring=scoring, **options).fit(X, y).oob_score_


def from_tracker(y, scoring, **options):
    model = skoob.OOBTrackingForest(ensemble_for(y, **options), 12, scoring=scoring)
    return list(model.fit(X, y).oob_scores_.values())[1][-3:]


def from_importance(y, scoring, **options):
    model = skoob.OOBPermutationImportance(
        ensemble_for(y, **options), 4, scoring=scoring
    )
    return model.fit(X, y).importances_mean_


def from_search(y, scoring, **options):
    grid = {"n_estimators": [24]}
    search = skoob.OOBSearchCV(ensemble_for(y, **options), grid, scoring=scoring)
    # In these rows the rare class is the more frequent.
    rows = np.argsort(-SIGNAL)[:60]
    return search.fit(X, y).best_score_, search.score(X[rows] / 2, y[rows])


def from_removal_curve(y, scoring, **options):
    return skoob.removal_curve(
        *(ensemble_for(y, **options), X, y, SIGNAL, X / 2, y),
        fractions=[0.2],
        n_runs=1,
        scoring=scoring,
        random_state=0,
    ).random


everywhere = pytest.mark.parametrize(
    "figures",
    [from_ensemble, from_tracker, from_importance, from_search, from_removal_curve],
)


def of_class(label, function=metrics.f1_score, **options):
    return metrics.make_scorer(function, pos_label=label, **options)


@everywhere
@pytest.mark.parametrize(
    ("scoring", "explicit"),
    [
        ("f1", of_class("bad")),
        (metrics.make_scorer(metrics.f1_score), of_class("bad")),
        (metrics.recall_score, of_class("bad", metrics.recall_score)),
        (
            "average_precision",
            of_class(
                "bad", metrics.average_precision_score, response_method="predict_proba"
            ),
        ),
    ],
)
def test_the_rarer_of_two_words_is_positive(figures, scoring, explicit):
    assert_allclose(figures(WORDS, scoring), figures(WORDS, explicit))


@everywhere
def test_pos_label_reaches_whatever_wraps_the_classifier(figures):
    assert_allclose(
        figures(WORDS, "f1", pos_label="good"), figures(WORDS, of_class("good"))
    )


@pytest.mark.parametrize(
    ("labels", "positive"),
    [((1, 0), 1), ((1, -1), 1), ((True, False), True), ((1, 2), 1), ((3, 2), 2)],
)
def test_one_is_positive_as_in_scikit_learn_even_if_common(labels, positive):
    y = np.array(labels)[RARE]
    assert ensemble_for(y).fit(X, y).pos_label_ == positive
    one, other = (
        ForestClassifier(24, scoring=scoring, random_state=0).fit(X, y).oob_score_
        for scoring in ("f1", of_class(positive))
    )
    assert one == other


def test_weights_that_favour_the_rare_class_leave_it_positive():
    assert ensemble_for(WORDS).fit(X, WORDS, 1 + 99 * RARE).pos_label_ == "bad"


@pytest.mark.parametrize("calibration", [None, "sigmoid", "isotonic"])
@pytest.mark.parametrize("threshold", [0.1, "f1", "balanced"])
def test_a_threshold_cuts_the_positive_class(threshold, calibration):
    model = ensemble_for(WORDS, threshold=threshold, calibration=calibration)
    shares = model.fit(X, WORDS).predict_proba(X)[:, 0]
    flagged = model.predict(X) == "bad"
    assert shares[~flagged].max() <= model.threshold_ <= shares[flagged].min()
    assert flagged[RARE == 1].mean() > 0.5
    if threshold == "f1" and calibration is None:
        votes, covered = model.oob_decision_function_[:, 0], model.oob_counts_ > 0
        f1 = partial(metrics.f1_score, RARE, sample_weight=covered)
        best = max(f1(votes >= cut) for cut in votes[(RARE == 1) & covered])
        assert f1(votes >= model.threshold_) == pytest.approx(best)


@pytest.mark.parametrize(("y", "label"), [(WORDS, "Bad"), (np.arange(400) % 3, 1)])
def test_a_pos_label_that_is_not_one_of_two_classes_is_refused(y, label):
    with pytest.raises(ValueError, match="must be one of two classes"):
        UnderBaggingClassifier(pos_label=label).fit(X, y)


def test_removing_rows_does_not_change_the_positive_class():
    y = np.where(SIGNAL > 0.3, "bad", "good")
    curve = skoob.removal_curve(
        *(ensemble_for(y, threshold=0.3), X, y, SIGNAL, X, y),
        fractions=[0.4],
        n_runs=1,
        by_class=False,
        scoring=lambda model, X, y: float(model.pos_label_ == "bad"),
    )
    assert curve.lowest_first == 1


@pytest.mark.parametrize("model", [RidgeClassifier(), GaussianNB()])
def test_a_removal_curve_ranks_the_rare_class_by_any_response(model):
    one, other = (
        skoob.removal_curve(
            model, X, y, SIGNAL, X, y, fractions=[0], scoring="average_precision"
        )
        for y in (WORDS, RARE)
    )
    assert_allclose(one.random, other.random)


def rmse(y_true, y_pred):
    return np.sqrt(np.mean((y_true - y_pred) ** 2))


def mean_squared_error(y_true, y_pred, sample_weight=None):
    """Only the name is scikit-learn's."""


@everywhere
@pytest.mark.parametrize(
    "function", [rmse, partial(rmse), mean_squared_error, lambda a, b: 0.0]
)
def test_a_function_of_ones_own_is_shown_the_line_that_it_needs(figures, function):
    with pytest.raises(ValueError, match=r"make_scorer\(\w+, greater_is_better=False"):
        figures(SIGNAL, function)


def test_a_function_of_ones_own_is_no_threshold_either():
    with pytest.raises(ValueError, match=r"make_scorer\(rmse"):
        UnderBaggingClassifier(threshold=rmse).fit(X, RARE)


@everywhere
def test_a_librarys_metric_knows_its_direction_and_input(figures):
    pinball = partial(metrics.mean_pinball_loss, alpha=0.5)
    assert_allclose(
        2 * np.array(figures(SIGNAL, pinball)),
        figures(SIGNAL, "neg_mean_absolute_error"),
    )
    assert_allclose(figures(WORDS, metrics.roc_auc_score), figures(WORDS, "roc_auc"))


@pytest.fixture(scope="module")
def counts():
    """A forest on counts, mostly zeros, in which most trees have a leaf of zeros."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    y = rng.poisson(0.18 * np.exp(0.8 * X[:, 0]))
    forest = ForestRegressor(60, min_samples_leaf=30, scoring=POISSON, random_state=0)
    return forest.fit(X, y), X, y


def test_a_curve_starts_where_its_metric_is_defined(counts):
    forest, X, y = counts
    model = skoob.OOBTrackingForest(forest, scoring=POISSON).fit(X, y)
    curve = model.oob_scores_[POISSON]
    assert np.isnan(curve[0])
    assert curve[-1] == model.oob_score_ == forest.oob_score_ < 0


def test_importance_pools_members_that_have_no_score_alone(counts):
    forest, X, y = counts
    model = skoob.OOBPermutationImportance(FrozenEstimator(forest), scoring=POISSON)
    pooled = model.set_params(aggregate="ensemble").fit(X, y).importances_mean_
    with pytest.warns(UserWarning, match="undefined for .* members alone"):
        model.set_params(aggregate="member").fit(X, y)
    assert_array_equal(model.importances_mean_, pooled)
    assert pooled[0] > 10 * np.abs(pooled[1:]).max()


def test_a_member_whose_score_a_shuffle_undoes_is_left_out():
    calls = []

    def fails_once(model, X, y):
        calls.append(None)
        if len(calls) == 2:
            raise ValueError("undefined")
        return model.score(X, y)

    model = skoob.OOBPermutationImportance(ensemble_for(SIGNAL), scoring=fails_once)
    model.fit(X, SIGNAL)
    assert_allclose((model.importances_std_ / model.importances_stderr_) ** 2, 23)


def test_a_forest_whose_score_is_undefined_is_kept(counts):
    _, X, y = counts
    with pytest.warns(UserWarning, match="undefined.*strictly positive"):
        forest = ForestRegressor(3, scoring=POISSON, random_state=0).fit(X, y)
    assert np.isnan(forest.oob_score_)
