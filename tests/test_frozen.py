"""What a fitted ensemble knows goes with it into any wrapper, and stays there."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.ensemble import (
    BaggingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator

import skoob
from tests.cases import signal
from tests.models import assert_same_results, results
from tests.saved_models.write import HERE, training_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y = signal(120, positives=0.3)
ENSEMBLES = {
    "forest": skoob.ForestClassifier(),
    "regression": skoob.ForestRegressor(oob_score=False),
    "under-bagging": skoob.UnderBaggingClassifier(),
    "random forest": RandomForestClassifier(class_weight={0: 1, 1: 2}),
    "bagged trees": BaggingRegressor(),
}


def wrappers_of(ensemble):
    classes = is_classifier(ensemble)
    return [
        skoob.OOBTrackingForest,
        skoob.OOBPermutationImportance,
        skoob.DataOOBScorer,
        skoob.OOBProximity,
        skoob.OOBConformalClassifier if classes else skoob.OOBConformalRegressor,
    ]


def figures(model):
    found = results(model, X)
    for name in ("predict_set", "predict_interval"):
        if hasattr(model, name):
            found[name] = getattr(model, name)(X)
    if hasattr(model, "oob_score_interval"):
        found["interval"] = np.array(model.oob_score_interval())
    return found


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "grouped"),
    [(name, False) for name in ENSEMBLES] + [(name, True) for name in [*ENSEMBLES][:3]],
)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**31))
def test_a_frozen_ensemble_gives_the_figures_of_a_fresh_one(
    name, grouped, weighted, seed
):
    rng, given = np.random.default_rng(seed), {}
    ensemble = clone(ENSEMBLES[name]).set_params(n_estimators=12, random_state=seed)
    y = Y if is_classifier(ensemble) else X[:, 0] + Y
    if grouped:
        given["groups"] = rng.integers(40, size=len(y))
    if weighted:
        given["sample_weight"] = rng.integers(4, size=len(y))
    frozen = FrozenEstimator(clone(ensemble).fit(X, y, **given))
    for wrapper in wrappers_of(ensemble):
        expected = figures(wrapper(ensemble).fit(X, y, **given))
        for passed in ({}, given):
            found = figures(wrapper(frozen).fit(X, y, **passed))
            assert_same_results(found, expected, rtol=1e-9)


@pytest.mark.parametrize(("n_groups", "size"), [(30, 30), (60, 8)])
def test_a_frozen_forests_groups_keep_noise_from_looking_like_signal(n_groups, size):
    rng, covered, significant = np.random.default_rng(0), [], []

    def draw(n_groups, size):
        groups = np.arange(n_groups).repeat(size)
        X = rng.normal(size=(n_groups, 10))[groups]
        return (
            X + rng.normal(0, 0.01, X.shape),
            rng.normal(size=n_groups)[groups],
            groups,
        )

    for seed in range(6):
        X, y, groups = draw(n_groups, size)
        forest = skoob.ForestRegressor(50, random_state=seed).fit(X, y, groups=groups)
        frozen, (X_new, y_new, _) = FrozenEstimator(forest), draw(300, 1)
        low, high = (
            skoob.OOBConformalRegressor(frozen).fit(X, y).predict_interval(X_new).T
        )
        covered.append(np.mean((low <= y_new) & (y_new <= high)))
        pvalues = skoob.OOBPermutationImportance(frozen).fit(X, y).pvalues_
        significant.append(np.sum(pvalues < 0.05))
    assert np.mean(covered) > 0.86
    assert np.mean(significant) <= 1


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("kind", [skoob.ForestRegressor, RandomForestRegressor])
def test_refitting_the_frozen_forest_changes_no_wrapper(kind, warm):
    y = X[:, 0] + Y
    forest = kind(20, random_state=0, warm_start=warm).fit(X, y)
    models = [each(FrozenEstimator(forest)).fit(X, y) for each in wrappers_of(forest)]
    before = list(map(figures, models))
    forest.set_params(n_estimators=25).fit(X, y if warm else -y)
    for model, expected in zip(models, before, strict=True):
        assert_same_results(figures(model), expected)


def test_weights_that_a_forest_has_balanced_away_are_asked_for():
    forest, weights = (
        RandomForestClassifier(9, class_weight="balanced"),
        1 + np.abs(X[:, 1]),
    )
    tracker = skoob.OOBTrackingForest(FrozenEstimator(forest.fit(X, Y)))
    assert tracker.fit(X, Y).oob_confusion_matrix_.dtype.kind == "i"
    forest.fit(X, Y, weights)
    with pytest.raises(ValueError, match="Pass that sample_weight"):
        tracker.fit(X, Y)
    assert tracker.fit(X, Y, weights).oob_confusion_matrix_.dtype.kind == "f"


@pytest.mark.parametrize("name", ["ForestClassifier", "UnderBaggingClassifier"])
def test_a_model_of_format_2_brings_its_groups_and_weights(name):
    X, y = training_rows(name)
    model = pickle.loads((HERE / f"weighted_in_format_2/{name}.pickle").read_bytes())
    given = {"sample_weight": 1 + np.arange(60) % 3, "groups": np.arange(60) // 4}
    bare, told = (
        skoob.OOBPermutationImportance(FrozenEstimator(model)).fit(X, y, **passed)
        for passed in ({}, given)
    )
    assert_same_results(results(bare, X), results(told, X))
