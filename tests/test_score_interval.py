"""The interval of the out-of-bag score, and the report that prints it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import confusion_matrix, f1_score, make_scorer

import skoob
from tests.cases import noise, signal
from tests.models import make
from tests.saved_models.write import HERE, training_rows

REPORTERS = [
    "BaggedClassifier",
    "BaggedRegressor",
    "ForestClassifier",
    "ForestRegressor",
    "OOBTrackingForest",
    "UnderBaggingClassifier",
]


def width(model, level=0.95):
    return np.ptp(model.oob_score_interval(level))


def numbers(rng, n_rows):
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 0] + rng.normal(size=n_rows)


def test_the_interval_holds_the_score_on_new_rows_at_about_its_level():
    rng = np.random.default_rng(0)
    new, held = numbers(rng, 4000), []
    for seed in range(100):
        forest = skoob.ForestRegressor(40, random_state=seed).fit(*numbers(rng, 100))
        low, high = forest.oob_score_interval(0.7)
        held.append(low <= forest.score(*new) <= high)
    assert abs(np.mean(held) - 0.7) < 3 * np.sqrt(0.7 * 0.3 / 100)


@pytest.mark.parametrize(
    ("scoring", "positives"), [("accuracy", 0.5), ("roc_auc", 0.2)]
)
def test_on_noise_the_interval_holds_chance_at_about_its_level(scoring, positives):
    rng, held = np.random.default_rng(0), []
    for seed in range(200):
        forest = skoob.ForestClassifier(50, scoring=scoring, random_state=seed)
        forest.fit(rng.normal(size=(150, 4)), rng.random(150) < positives)
        low, high = forest.oob_score_interval(0.8)
        held.append(low <= 0.5 <= high)
    assert abs(np.mean(held) - 0.8) < 3 * np.sqrt(0.8 * 0.2 / 200)


@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_it_allows_for_new_rows_hearing_from_more_members():
    rng = np.random.default_rng(0)
    forest = skoob.ForestRegressor(15, random_state=0).fit(*numbers(rng, 20_000))
    low, high = forest.oob_score_interval()
    truth = forest.score(*numbers(rng, 50_000))
    assert forest.oob_score_ + 2 * (forest.oob_score_ - low) < truth < high
    assert high - truth < truth - forest.oob_score_


def test_accuracy_has_the_binomial_interval_of_fewer_rows():
    forest = skoob.ForestClassifier(500, random_state=0).fit(
        *signal(round(600 * 2**0.5))
    )
    twin = stats.binomtest(round(600 * forest.oob_score_), 600).proportion_ci(
        method="wilson"
    )
    assert_allclose(forest.oob_score_interval(), twin, atol=0.005)


@pytest.mark.parametrize("scoring", ["balanced_accuracy", "recall", "roc_auc", "f1"])
def test_five_rows_that_are_all_right_do_not_prove_a_perfect_score(scoring):
    forest = make("ForestClassifier", scoring=scoring, max_features=None)
    low, high = forest.fit(*signal(500, 0.01, gap=50)).oob_score_interval()
    assert forest.oob_score_ == high == 1
    assert 0.4 < low < 0.95


def test_five_rows_that_are_all_missed_do_not_prove_a_recall_of_zero():
    forest = make("ForestClassifier", scoring="recall", max_depth=1)
    forest.fit(*noise(500, 0.01))
    assert_allclose(forest.oob_score_interval(), (0, 1 - 0.025 ** (1 / 5)))


def count_errors(y, predicted):
    return np.sum(y != predicted)


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_log_loss",
        "matthews_corrcoef",
        f1_score,
        make_scorer(count_errors, greater_is_better=False),
    ],
)
def test_any_scoring_has_an_interval_that_widens_with_the_level(scoring):
    X, y = signal(positives=0.3)
    forest = make("ForestClassifier", scoring=scoring, min_samples_leaf=10)
    forest.fit(X, np.array(["b", "a"])[y])
    inner, outer = forest.oob_score_interval(0.5), forest.oob_score_interval(0.99)
    assert outer[0] < inner[0] < forest.oob_score_ < inner[1] < outer[1] < np.inf


def test_groups_and_copies_count_once_and_weightless_rows_not_at_all():
    X, y = signal(100)
    plain = width(make("ForestClassifier", n_estimators=100).fit(X, y))
    many, labels = np.repeat(X, 9, axis=0), np.repeat(y, 9)
    blurred = many + np.random.default_rng(0).normal(0, 1e-6, many.shape)
    for rows, extra in [
        (many, {}),
        (blurred, {"groups": np.arange(900) // 9}),
        (blurred, {"sample_weight": np.arange(900) % 9 == 0}),
    ]:
        forest = make("ForestClassifier", n_estimators=100).fit(rows, labels, **extra)
        assert 0.75 < width(forest) / plain < 1.33


@pytest.mark.parametrize("name", REPORTERS)
def test_the_summary_prints_the_interval_also_after_a_reload(name):
    model = make(name).fit(*training_rows(name))
    low, high = model.oob_score_interval()
    assert low < model.oob_score_ <= high
    assert f"{low:.4g} to {high:.4g}" in model.summary()
    reloaded = pickle.loads(pickle.dumps(model)).set_params(scoring="f1")
    assert reloaded.oob_score_interval() == (low, high)
    assert reloaded.summary() == model.summary()


@pytest.mark.parametrize("name", REPORTERS)
def test_a_model_of_the_first_format_asks_for_a_refit_with_no_new_members(name):
    model = pickle.loads((HERE / "format_1" / f"{name}.pickle").read_bytes())
    assert f"{model.oob_score_:.4g}" in model.summary()
    assert "Refit" in model.summary()
    with pytest.raises(ValueError, match=r"Refit.*warm_start"):
        model.oob_score_interval()
    model.set_params(warm_start=True).fit(*training_rows(name))
    assert width(model) > 0


def test_an_ensemble_reports_as_its_tracker_does():
    X, y = signal(positives=0.2)
    model = make("UnderBaggingClassifier", calibration="sigmoid", threshold=0.3)
    tracker = skoob.OOBTrackingForest(model, scoring="balanced_accuracy").fit(X, y)
    lines = [line for line in tracker.summary().splitlines() if "seeds" not in line]
    assert model.fit(X, y).summary().splitlines() == lines
    counts = confusion_matrix(y, model.oob_decision_function_[:, 1] >= 0.3)
    assert lines[-1].split()[1:3] == list(map(str, counts[1]))


def test_a_tracker_of_scikit_learns_forest_has_an_interval():
    tracker = make("OOBTrackingForest", estimator=RandomForestClassifier())
    assert 0.05 < width(tracker.fit(*signal())) < 0.25


def test_without_a_score_there_is_no_interval():
    forest = make("ForestClassifier")
    with pytest.raises(NotFittedError):
        forest.oob_score_interval()
    for level in (95, 0, 1, None, np.nan):
        with pytest.raises(ValueError, match=r"'level'.*above 0 and below 1"):
            forest.fit(*signal()).oob_score_interval(level)
    forest.set_params(oob_score=False).fit(*signal())
    assert "oob_score=False" in forest.summary()
    with pytest.raises(ValueError, match="oob_score=True"):
        forest.oob_score_interval()
    with pytest.warns(UserWarning, match="never out of bag"):
        forest.set_params(oob_score=True, bootstrap=False).fit(*signal())
    assert np.isnan(forest.oob_score_interval()).all()
    assert "0 of 200" in forest.summary()
