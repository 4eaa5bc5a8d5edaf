"""Any metric on out-of-bag predictions agrees with that metric applied by hand."""

from functools import cache, partial

import numpy as np
import pytest
from sklearn import config_context, metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier

import skoob

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 3))
SIGNAL = X[:, 0] + RNG.normal(size=len(X))
WEIGHTS = RNG.integers(0, 4, size=len(X)).astype(float)
TARGETS = {
    "two classes": np.where(SIGNAL > 0.5, "yes", "no"),
    "three classes": np.array(["a", "b", "c"])[np.digitize(SIGNAL, [-0.5, 1])],
    "numbers": np.exp(SIGNAL / 3),
}
BINARY = TARGETS["two classes"]


def fit(scoring, y=BINARY, weights=None):
    kind = skoob.ForestRegressor if y.dtype.kind == "f" else skoob.ForestClassifier
    model = kind(30, min_samples_leaf=3, scoring=scoring, random_state=0)
    return model.fit(X, y, sample_weight=weights)


class Classifier(ClassifierMixin, BaseEstimator):
    """Takes its `X` for its probabilities."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return X.argmax(axis=1)


class Regressor(RegressorMixin, BaseEstimator):
    def predict(self, X):
        return X


@cache
def plain_fit(target, weighted):
    return fit(None, TARGETS[target], WEIGHTS if weighted else None)


def by_hand(name, target, weighted):
    """Return scikit-learn's own score, or None if it has none for this target."""
    y, weights = TARGETS[target], WEIGHTS if weighted else None
    model, kept = plain_fit(target, weighted), weights > 0 if weighted else slice(None)
    regression = any(word in name for word in ("error", "deviance", "r2", "variance"))
    if y.dtype.kind == "f":
        echo, outputs = Regressor(), model.oob_prediction_
    else:
        y = np.searchsorted(model.classes_, y)
        echo, outputs = Classifier().fit(X, y), model.oob_decision_function_
    if regression != isinstance(echo, Regressor):
        return None
    unweighted = weights is None or name == "neg_max_error"
    extra = {} if unweighted else {"sample_weight": weights[kept]}
    try:
        return metrics.get_scorer(name)(echo, outputs[kept], y[kept], **extra)
    except TypeError, ValueError:
        return None


@pytest.mark.filterwarnings("ignore:'k' ")
@pytest.mark.parametrize("name", metrics.get_scorer_names())
def test_every_scorer_name_gives_its_score_or_says_why_not(name):
    n_scored = 0
    for target, y in TARGETS.items():
        for weights in (None, WEIGHTS):
            expected = by_hand(name, target, weights is not None)
            if expected is None:
                with pytest.raises(ValueError, match=f"scoring='{name}'"):
                    fit(name, y, weights)
            else:
                assert fit(name, y, weights).oob_score_ == pytest.approx(expected)
                n_scored += 1
    assert n_scored or name.endswith("_samples")


def test_a_name_that_does_not_suit_the_target_fails_before_any_member_is_fitted():
    broken = DummyClassifier(strategy="no such strategy")
    model = skoob.BaggedClassifier(broken, scoring="f1")
    with pytest.raises(ValueError, match=r"scoring='f1'.*multiclass"):
        model.fit(X, TARGETS["three classes"])


recall_of_no = partial(metrics.recall_score, pos_label="no")


def hits(truth, guess, sample_weight=None):
    return np.average(truth == guess, weights=sample_weight)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("scoring", "function"),
    [
        (recall_of_no, recall_of_no),
        (metrics.make_scorer(metrics.recall_score, pos_label="no"), recall_of_no),
        (metrics.cohen_kappa_score, metrics.cohen_kappa_score),
        (metrics.make_scorer(hits), hits),
    ],
)
def test_a_metric_of_labels_gets_labels_and_weights(scoring, function, weights):
    assert_scores_labels(scoring, function, weights)


def assert_scores_labels(scoring, function, weights):
    model = fit(scoring, weights=weights)
    guess = model.classes_[model.oob_decision_function_.argmax(axis=1)]
    rescaled = None if weights is None else weights / weights.mean()
    expected = function(BINARY, guess, sample_weight=rescaled)
    assert model.oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scoring", "name"),
    [
        (metrics.roc_auc_score, "roc_auc"),
        (metrics.average_precision_score, "average_precision"),
        (metrics.log_loss, "neg_log_loss"),
        (metrics.brier_score_loss, "neg_brier_score"),
        (metrics.get_scorer("roc_auc"), "roc_auc"),
        (metrics.f1_score, "f1"),
        (lambda model, X, y, sample_weight: model.score(X, y, sample_weight), None),
    ],
)
def test_a_function_scores_as_its_name_does(scoring, name):
    expected = fit(name, weights=WEIGHTS).oob_score_
    assert fit(scoring, weights=WEIGHTS).oob_score_ == pytest.approx(expected)


def test_a_loss_is_negated():
    y = TARGETS["numbers"]
    model = fit(metrics.mean_absolute_error, y)
    assert model.oob_score_ == pytest.approx(-np.abs(model.oob_prediction_ - y).mean())


def test_ordered_classes_may_be_scored_as_numbers():
    y = np.digitize(SIGNAL, [-0.5, 1]) * 10
    model = fit("neg_mean_absolute_error", y)
    guess = 10 * model.oob_decision_function_.argmax(axis=1)
    assert model.oob_score_ == pytest.approx(-np.abs(guess - y).mean())


def test_a_class_of_weight_zero_is_left_out_of_a_score_of_probabilities():
    y = TARGETS["three classes"]
    model = fit("neg_log_loss", y, y != "b")
    shares = model.oob_decision_function_[y != "b"][:, [0, 2]]
    assert model.oob_score_ == pytest.approx(-metrics.log_loss(y[y != "b"], shares))


def test_weights_reach_a_scorer_while_metadata_routing_is_on():
    expected = fit("f1", weights=WEIGHTS).oob_score_
    with config_context(enable_metadata_routing=True):
        assert fit("f1", weights=WEIGHTS).oob_score_ == expected


@pytest.mark.parametrize(
    ("scoring", "weights", "message"),
    [
        ("acuracy", None, "acuracy"),
        (
            metrics.make_scorer(lambda truth, guess: 0.0),
            WEIGHTS,
            "takes no sample_weight",
        ),
        (metrics.fbeta_score, None, "functools.partial"),
        (metrics.confusion_matrix, None, "one number"),
        (lambda model, X, y: X[:, 0].mean(), None, "cannot read it"),
        (lambda model, X, y: X["amount"].sum(), None, "cannot read it"),
    ],
)
def test_a_metric_that_cannot_work_gets_a_clear_error(scoring, weights, message):
    with pytest.raises(ValueError, match=message):
        fit(scoring, weights=weights)
