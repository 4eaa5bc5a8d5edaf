"""skoob's estimators work inside scikit-learn's tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, recall_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from sklearn.utils import estimator_html_repr

import skoob
from tests.models import ESTIMATORS, assert_same_results, make, results

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

# Only the first column matters, and the second class lies at its high end.
X = np.random.default_rng(0).normal(size=(300, 4))
SIGNAL = X[:, 0] + np.random.default_rng(1).normal(scale=0.2, size=len(X))
y = (SIGNAL > 0.5).astype(int)

PREDICTORS = [
    name
    for name in ESTIMATORS
    if name not in ("DataOOBPruner", "OOBPermutationImportance", "OOBProximity")
]
CLASSIFIERS = [name for name in PREDICTORS if "Regressor" not in name]


def target(model):
    return SIGNAL if is_regressor(model) else y


def in_pipeline(name):
    """Put the estimator after a scaler, and before a classifier if it needs one."""
    steps = [StandardScaler(), make(name)]
    if name == "OOBProximity":  # Its weights are too small for a penalised model.
        steps.append(Normalizer())
    if name == "DataOOBPruner":
        sampling = pytest.importorskip("imblearn.pipeline")
        return sampling.make_pipeline(*steps, LogisticRegression())
    return make_pipeline(
        *steps, *([] if name in PREDICTORS else [LogisticRegression()])
    )


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_clone_is_unfitted_and_fits_the_same_model(name):
    model = make(name)
    twin = clone(model.fit(X, target(model)))
    assert not [attribute for attribute in vars(twin) if attribute.endswith("_")]
    assert_same_results(results(twin.fit(X, target(model)), X), results(model, X))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_estimator_learns_in_a_cross_validated_pipeline(name):
    pipeline = in_pipeline(name)
    scores = cross_val_score(pipeline, X, target(pipeline), cv=2, error_score="raise")
    assert scores.min() > 0.8


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("TreeRegressor", "min_samples_leaf"),
        ("TreeClassifier", "min_samples_leaf"),
        ("ForestRegressor", "min_samples_leaf"),
        ("ForestClassifier", "min_samples_leaf"),
        ("BaggedRegressor", "estimator__min_samples_leaf"),
        ("BaggedClassifier", "estimator__min_samples_leaf"),
        ("OOBTrackingForest", "estimator__min_samples_leaf"),
        ("UnderBaggingClassifier", "estimator__min_samples_leaf"),
        ("DataOOBScorer", "estimator__min_samples_leaf"),
        ("OOBSearchCV", "estimator__min_samples_leaf"),
    ],
)
def test_a_grid_search_reaches_the_trees(name, argument):
    model = make(name)
    search = GridSearchCV(model, {argument: [1000, 2]}, cv=2, error_score="raise")
    assert search.fit(X, target(model)).best_params_ == {argument: 2}


@pytest.mark.parametrize(
    ("name", "argument"),
    [("OOBPermutationImportance", "max_features"), ("DataOOBPruner", "remove")],
)
def test_a_grid_search_reaches_a_step_before_the_classifier(name, argument):
    values = [1, 3] if argument == "max_features" else [0.05, 0.1]
    key = f"{name.lower()}__{argument}"
    search = GridSearchCV(in_pipeline(name), {key: values}, cv=2, error_score="raise")
    step = search.fit(X, y).best_estimator_[1]
    assert getattr(step, argument) == search.best_params_[key]
    assert search.best_score_ > 0.8


@pytest.mark.parametrize("name", ["ForestClassifier", "OOBTrackingForest"])
def test_a_halving_search_can_spend_members(name):
    prefix = "" if name == "ForestClassifier" else "estimator__"
    search = HalvingGridSearchCV(
        make(name),
        {f"{prefix}min_samples_leaf": [1000, 500, 2]},
        resource="n_estimators",
        min_resources=8,
        max_resources=24,
        cv=2,
        error_score="raise",
    ).fit(X, y)
    assert search.best_params_ == {f"{prefix}min_samples_leaf": 2, "n_estimators": 24}


def test_routed_groups_reach_the_bags_in_cross_validation():
    groups = np.arange(len(X)) // 5
    with config_context(enable_metadata_routing=True):
        folds = cross_validate(
            make("ForestClassifier"),
            X,
            y,
            params={"groups": groups},
            cv=GroupKFold(2),
            return_estimator=True,
        )
    counts = folds["estimator"][0].oob_counts_.reshape(-1, 5)
    assert (counts == counts[:, :1]).all()


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_can_be_calibrated(name):
    model = CalibratedClassifierCV(make(name), cv=2).fit(X[:200], y[:200])
    assert brier_score_loss(y[200:], model.predict_proba(X[200:])[:, 1]) < y.var() / 2


@pytest.mark.parametrize("name", ["ForestClassifier", "OOBTrackingForest"])
def test_a_tuned_threshold_finds_more_of_a_rare_class(name):
    X, y = make_classification(1200, 8, weights=[0.93], class_sep=0.7, random_state=0)
    plain = make(name).fit(X[:600], y[:600])
    tuned = TunedThresholdClassifierCV(plain, cv=2).fit(X[:600], y[:600])
    recalls = [recall_score(y[600:], m.predict(X[600:])) for m in (plain, tuned)]
    assert recalls[1] > recalls[0]


def test_classifiers_can_be_stacked_and_can_vote():
    members = [(name, make(name)) for name in CLASSIFIERS]
    labels = np.array(["low", "high"])[y]
    for model in (
        StackingClassifier(members, make("UnderBaggingClassifier"), cv=2),
        VotingClassifier(members, voting="soft"),
    ):
        assert model.fit(X[:200], labels[:200]).score(X[200:], labels[200:]) > 0.8


def test_regressors_can_be_stacked():
    forest = make("ForestRegressor")
    members = [("forest", forest), ("tracker", skoob.OOBTrackingForest(forest))]
    model = StackingRegressor(members, cv=2).fit(X[:200], SIGNAL[:200])
    assert model.score(X[200:], SIGNAL[200:]) > 0.8


@pytest.fixture
def frame():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(X, columns=["real", "<b>b", "c", "d"])
    return frame.assign(town=np.array(["Ayr", "Ely", "Rye"])[np.arange(len(X)) % 3])


def test_the_selector_names_its_columns_in_a_column_transformer(frame):
    selector = make("OOBPermutationImportance", max_features=1)
    columns = make_column_transformer(
        (selector, ["c", "real", "d"]),
        (OneHotEncoder(sparse_output=False), ["town"]),
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    model = make_pipeline(columns, make("ForestClassifier")).fit(frame, y)
    expected = ["real", "town_Ayr", "town_Ely", "town_Rye"]
    assert model[-1].feature_names_in_.tolist() == expected
    assert_array_equal(columns.transform(frame)["real"], frame["real"])


@pytest.mark.parametrize("name", PREDICTORS)
def test_partial_dependence_follows_the_real_column(frame, name):
    model = make(name)
    model.fit(frame, target(model))
    curve = partial_dependence(model, frame, ["real"], grid_resolution=3)["average"][0]
    assert curve[-1] - curve[0] > 0.5


def test_inspection_tools_take_a_text_column(frame):
    model = make("ForestClassifier").fit(frame, y)
    found = partial_dependence(model, frame, ["town"], categorical_features=["town"])
    in_ely = model.predict_proba(frame.assign(town="Ely"))[:, 1]
    assert_allclose(found["average"][0, 1], in_ely.mean())
    drops = permutation_importance(model, frame, y, n_repeats=1, random_state=0)
    assert drops.importances_mean.argmax() == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.filterwarnings("ignore:.*never out of bag")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_html_form_shows_fitted_or_not_and_escapes_column_names(frame, name):
    model = make(name)
    assert "Not fitted" in estimator_html_repr(model)
    fitted = model.fit(frame, target(model))
    shown = estimator_html_repr(fitted)
    assert "Not fitted" not in shown
    assert "<b>b" not in shown
