"""Costs as a threshold, their picture, and saving a model that holds a function."""

import copy
import pickle

import cloudpickle
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import make_scorer, precision_score, recall_score

from skoob import (
    ForestClassifier,
    OOBTrackingForest,
    ThresholdDisplay,
    UnderBaggingClassifier,
)
from tests.cases import signal

X, RARE = signal(1000, positives=0.1)
WORDS = np.where(RARE, "bad", "good")
X3, THREE = make_classification(
    600, n_informative=4, n_classes=3, weights=[0.7, 0.2], random_state=0
)


def fitted(threshold, X=X, y=WORDS, **arguments):
    model = UnderBaggingClassifier(threshold=threshold, random_state=0, **arguments)
    return model.fit(X, y)


def misses(y_true, y_pred):
    return np.sum((y_true != y_pred) * np.where(y_true == "bad", 19, 1))


@pytest.mark.parametrize(
    "costs",
    [
        {"bad": 19},
        {("bad", "good"): 38, "good": 2},
        [[0, 19], [1, 0]],
        [[-9, 10], [1, 0]],
    ],
    ids=str,
)
def test_costs_of_two_classes_set_the_cut_where_both_answers_cost_the_same(costs):
    model = fitted(costs)
    assert model.threshold_ == pytest.approx(0.05)
    assert_array_equal(model.predict(X) == "bad", model.predict_proba(X)[:, 0] >= 0.05)


def test_of_many_classes_the_cheapest_is_predicted_also_out_of_bag():
    costs = np.array([[0, 1, 3], [5, 0, 1], [20, 2, 0]])
    model = fitted(costs, X3, THREE, scoring="accuracy")
    assert_array_equal(model.predict(X3), (model.predict_proba(X3) @ costs).argmin(1))
    decided = (model.oob_decision_function_ @ costs).argmin(axis=1)
    assert model.oob_score_ == pytest.approx(np.mean(decided == THREE))
    plain = model.oob_decision_function_.argmax(axis=1)
    assert costs[THREE, decided].sum() < costs[THREE, plain].sum()
    tracker = OOBTrackingForest(model).fit(X3, THREE)
    assert tracker.oob_errors_[-1] == pytest.approx(1 - model.oob_score_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X3), model.predict(X3))


@pytest.mark.parametrize(
    ("costs", "arguments", "message"),
    [
        ({"fraud": 3}, {}, r"classes \['bad', 'good'\]"),
        ({("bad",): 3}, {}, "a dict by true class"),
        ({"bad": "much"}, {}, "must be numbers"),
        ([[0, np.nan], [1, 0]], {}, "must be numbers"),
        (np.ones(1000), {}, "differs by row"),
        ([[5, 0], [0, 1]], {}, "at least as much as the right answer"),
        ({"bad": 3}, {"calibration": None}, "need true probabilities"),
    ],
)
def test_costs_that_cannot_work_are_explained(costs, arguments, message):
    with pytest.raises(ValueError, match=message):
        fitted(costs, **arguments)


@pytest.mark.parametrize(
    ("threshold", "y"),
    [("balanced", THREE > 1), ({2: 9}, THREE), ({True: 9}, THREE > 1)],
    ids=["balanced", "three classes", "two classes"],
)
def test_an_exported_model_decides_alike(threshold, y):
    from tests.test_onnx import assert_alike  # It skips without onnxruntime.

    assert_alike(fitted(threshold, X3[:400], y[:400]), X3[400:])


def test_a_scorer_may_hold_an_amount_for_each_row():
    amounts = np.random.default_rng(0).lognormal(2, 1, len(X))

    def loss(y_true, y_pred, amounts):
        return np.sum((y_true != y_pred) * np.where(y_true == "bad", amounts, 1))

    scorer = make_scorer(loss, greater_is_better=False, amounts=amounts)
    model = fitted(scorer, scoring=scorer)
    shares = model._ensemble.decisions.final.probabilities(model._pool.means())[:, 0]
    cuts = [model.threshold_, *np.linspace(0, 1, 101)]
    losses = [loss(WORDS, np.where(shares >= c, "bad", "good"), amounts) for c in cuts]
    assert losses[0] <= 1.03 * min(losses)  # It tries 50 cuts.
    assert losses[0] < -model.oob_score_ < 1.5 * losses[0]


def test_a_function_of_costs_finds_about_the_cut_that_the_costs_give():
    model = fitted(make_scorer(misses, greater_is_better=False))
    assert 0.025 < model.threshold_ < 0.1


@pytest.mark.parametrize("argument", ["scoring", "threshold"])
def test_a_model_can_be_rid_of_a_lambda_that_pickle_refuses(argument):
    model = UnderBaggingClassifier(
        **{argument: make_scorer(lambda a, b: -misses(a, b))}
    )
    expected = model.fit(X, WORDS).predict(X)
    for twin in (copy.deepcopy(model), pickle.loads(cloudpickle.dumps(model))):
        assert_array_equal(twin.predict(X), expected)
    if argument == "threshold":
        model.set_params(threshold=model.threshold_)
    else:
        model.set_params(scoring=None, warm_start=True).fit(X, WORDS)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


@pytest.mark.parametrize("threshold", [{"bad": 19}, 0.05])
def test_the_picture_shows_the_out_of_bag_figures_and_the_cut(threshold):
    model, weights = fitted(threshold), 1 + np.arange(len(X)) % 3
    display = ThresholdDisplay.from_estimator(
        model, WORDS, sample_weight=weights, ax=Figure().subplots()
    )
    *curves, mark = display.lines_
    assert_allclose(mark.get_xdata(), 0.05)
    for at in (0, 17, -30, -1):
        flagged = model.oob_decision_function_[:, 0] >= curves[0].get_xdata()[at]
        expected = [
            precision_score(RARE, flagged, sample_weight=weights),
            recall_score(RARE, flagged, sample_weight=weights),
            np.average((flagged != RARE) * (1 + 18 * RARE), weights=weights),
        ]
        assert_allclose([curve.get_ydata()[at] for curve in curves], expected)


def test_the_picture_explains_what_it_cannot_draw():
    draw = ThresholdDisplay.from_estimator
    with pytest.raises(TypeError, match="has no threshold"):
        draw(ForestClassifier(), WORDS)
    with pytest.raises(ValueError, match="two classes"):
        draw(fitted(None, X3, THREE), THREE)
    for y in (RARE, WORDS[:500]):
        with pytest.raises(ValueError, match=r"fitted on|one entry per row"):
            draw(fitted(None), y)


@pytest.mark.parametrize("threshold", [0.15, 0.05, 1e-4])
def test_the_pictures_ticks_do_not_overlap(threshold):
    ax = Figure((3.5, 3), layout="constrained").subplots()
    ThresholdDisplay.from_estimator(fitted(threshold), WORDS, ax=ax)
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    labels = [each for each in ax.get_xticklabels(which="both") if each.get_text()]
    boxes = [
        each.get_window_extent()
        for each in labels
        if low <= each.get_position()[0] <= high
    ]
    assert len(boxes) > 1
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
