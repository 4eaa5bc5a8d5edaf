"""`to_sklearn` gives the same forest to tools that know only scikit-learn's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris, load_wine
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier, export_text, plot_tree

from skoob import DataOOBScorer, ForestClassifier, ForestRegressor
from skoob._core.sklearn_trees import import_tree, node_order
from skoob._engine.trees.statistics import node_statistics

TASKS = [
    (ForestClassifier, load_breast_cancer),
    (ForestClassifier, load_wine),
    (ForestRegressor, load_diabetes),
]


def fit(kind, X, y, **arguments):
    return kind(12, oob_score=False, random_state=0, **arguments).fit(X, y)


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def with_gaps(X, y):
    """Blank some cells at random, and one column according to the target."""
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    X[y > np.median(y) - 0.5, 0] = np.nan
    return X


@pytest.mark.parametrize(("kind", "load"), TASKS)
@pytest.mark.parametrize("gaps", [False, True])
def test_every_row_ends_in_the_same_leaf(kind, load, gaps):
    X, y = load(return_X_y=True)
    X = X.round(4)
    X = with_gaps(X, y) if gaps else X
    forest = fit(kind, X[::2], y[::2])
    exported = forest.to_sklearn()
    assert type(exported) in (RandomForestClassifier, RandomForestRegressor)
    assert_array_equal(exported.apply(X), forest.apply(X))
    assert_allclose(outputs(exported, X), outputs(forest, X), rtol=1e-12)
    assert_allclose(exported.feature_importances_, forest.feature_importances_)


def test_standardised_whole_numbers_take_the_same_side():
    # Evenly spaced, so that many lie on a threshold but for float64's rounding.
    X, y = load_diabetes(return_X_y=True)
    forest = fit(ForestRegressor, X, y)
    assert_array_equal(forest.to_sklearn().apply(X), forest.apply(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_that_lie_on_a_threshold_take_the_same_side(dtype):
    X = (np.arange(-2000, 2001) / 100).astype(dtype)[:, None]
    y = np.random.default_rng(0).normal(size=len(X))
    forest = fit(ForestRegressor, X[::2], y[::2])
    assert_array_equal(forest.to_sklearn().apply(X), forest.apply(X))


def test_missing_values_that_training_never_saw_take_the_same_side():
    X, y = load_wine(return_X_y=True)
    forest, holed = fit(ForestClassifier, X, y), with_gaps(X, y)
    assert_array_equal(forest.to_sklearn().apply(holed), forest.apply(holed))


def test_labels_column_names_and_warm_started_trees_carry_over():
    pytest.importorskip("pandas")
    iris = load_iris(as_frame=True)
    X, y = iris.data, iris.target_names[iris.target]
    forest = fit(ForestClassifier, X, y, warm_start=True, max_depth=3)
    forest.set_params(n_estimators=15).fit(X, y)
    exported = pickle.loads(pickle.dumps(forest.to_sklearn()))
    assert (len(exported.estimators_), exported.max_depth) == (15, 3)
    assert_array_equal(exported.feature_names_in_, X.columns)
    assert_array_equal(exported.predict(X), forest.predict(X))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_inner_nodes_describe_the_rows_that_pass_through_them(criterion):
    X, y = load_wine(return_X_y=True)
    forest = fit(ForestClassifier, X, y, criterion=criterion)
    tree, rows = forest.to_sklearn().estimators_[0], forest.estimators_samples_[0]
    paths = tree.decision_path(X[rows]).toarray()
    counts = paths.T @ np.eye(3)[y[rows]]
    shares = counts / counts.sum(axis=1, keepdims=True)
    terms = 1 - shares if criterion == "gini" else -np.log2(np.maximum(shares, 1e-99))
    assert tree.get_depth() == paths.sum(axis=1).max() - 1
    assert_array_equal(tree.tree_.n_node_samples, counts.sum(axis=1))
    assert_allclose(tree.tree_.value[:, 0], shares, atol=1e-12)
    assert_allclose(tree.tree_.impurity, (shares * terms).sum(axis=1), atol=1e-6)


def test_an_imported_tree_keeps_its_weights_and_impurities():
    X, y = load_wine(return_X_y=True)
    tree = DecisionTreeClassifier(max_depth=2).fit(X, y, sample_weight=1.0 + y)
    trees = import_tree(tree, np.arange(13), 13, np.arange(3), 3)
    statistics, order = node_statistics(trees, 0), node_order(tree)
    assert_allclose(statistics.weights, tree.tree_.weighted_n_node_samples[order])
    assert_allclose(statistics.impurities, tree.tree_.impurity[order], atol=1e-6)


@pytest.mark.parametrize(("kind", "load"), TASKS)
@pytest.mark.parametrize("gaps", [False, True])
def test_shap_values_add_up_to_skoobs_predictions(kind, load, gaps):
    shap = pytest.importorskip("shap")
    X, y = load(return_X_y=True)
    X = X.round(4)
    X = with_gaps(X, y) if gaps else X
    forest = fit(kind, X, y)
    explainer = shap.TreeExplainer(forest.to_sklearn())
    totals = explainer.shap_values(X[::5]).sum(axis=1) + explainer.expected_value
    assert_allclose(totals, outputs(forest, X[::5]), atol=1e-9)


def test_a_tree_can_be_drawn_and_printed():
    pytest.importorskip("matplotlib")
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    X, y = load_iris(return_X_y=True)
    tree = fit(ForestClassifier, with_gaps(X, y), y, max_depth=2).to_sklearn()[0]
    axes = FigureCanvasAgg(Figure()).figure.subplots()
    boxes = plot_tree(tree, class_names=["a", "b", "c"], filled=True, ax=axes)
    assert "samples = 150" in boxes[0].get_text()
    assert export_text(tree).count("class:") == tree.get_n_leaves()


def test_a_forest_without_a_split_is_exported():
    forest = fit(ForestRegressor, np.ones((9, 2)), np.arange(9.0))
    assert_allclose(forest.to_sklearn().predict([[1, 1]]), forest.predict([[1, 1]]))


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (np.array(list("abcd") * 25), "column 0 holds text.*OrdinalEncoder"),
        (np.arange(100).astype("M8[D]"), "column 0 holds dates"),
        (1.7e9 + np.arange(100), "float32.*column 0.*StandardScaler"),
        (1e40 * np.arange(100), "float32.*column 0"),
    ],
)
def test_a_column_that_scikit_learn_cannot_split_is_named(column, cause):
    forest = fit(ForestRegressor, column[:, None], np.arange(100) % 4)
    with pytest.raises(ValueError, match=cause):
        forest.to_sklearn()


def test_an_unfitted_forest_is_not_exported():
    with pytest.raises(NotFittedError):
        ForestClassifier().to_sklearn()


def test_an_exported_forest_gives_no_out_of_bag_figures():
    X, y = load_iris(return_X_y=True)
    exported = fit(ForestClassifier, X, y).to_sklearn()
    with pytest.raises(ValueError, match="unfrozen"):
        DataOOBScorer(FrozenEstimator(exported)).fit(X, y)
