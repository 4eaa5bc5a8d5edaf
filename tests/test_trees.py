"""The tree engine, against naive twins and against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy
from sklearn.datasets import load_diabetes, load_digits
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skoob import ForestClassifier, ForestRegressor, TreeClassifier, TreeRegressor
from skoob._engine.columns.binning import bin_columns
from skoob._engine.growth import growing

REGRESSION_CRITERIA = ["squared_error", "absolute_error", "poisson"]


def impurity(y, weights, criterion):
    """Impurity times weight, from the definition."""
    if criterion == "absolute_error":
        return (np.abs(y - y[:, None]) @ weights).min()
    if criterion == "poisson":
        mean = np.average(y, weights=weights)
        return weights @ xlogy(y, y / mean) if mean else np.inf
    if criterion == "squared_error":
        return weights @ (y - np.average(y, weights=weights)) ** 2
    shares = np.bincount(y, weights) / weights.sum()
    shares = shares[shares > 0]
    per_unit = 1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares)
    return weights.sum() * per_unit


def lowest_impurity_after_a_split(X, y, weights, criterion, least_rows, least_weight):
    """Try every cut of every column, with missing values on either side."""
    best = np.inf
    for column in X.T:
        for cut in [-np.inf, *np.unique(column[~np.isnan(column)])]:
            for left in (column <= cut, ~(column > cut)):
                sides = left, ~left
                if all(
                    side.sum() >= least_rows and weights[side].sum() >= least_weight
                    for side in sides
                ):
                    after = sum(impurity(y[s], weights[s], criterion) for s in sides)
                    best = min(best, after)
    return best


def goes_right(node, X):
    column = X[:, node["test"] // 2]
    return np.where(np.isnan(column), node["test"] % 2 == 1, column > node["threshold"])


def nodes_with_rows(tree, X):
    """Walk a tree on numeric columns, a node at a time."""
    pending = [(0, np.arange(len(X)))]
    while pending:
        number, rows = pending.pop()
        node = tree._trees.nodes[number]
        yield number, node, rows
        if node["child"] >= 0:
            right = goes_right(node, X[rows])
            pending += [(node["child"], rows[~right]), (node["child"] + 1, rows[right])]


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n_rows, n_columns = draw(st.integers(4, 90)), draw(st.integers(1, 4))
    X = rng.integers(draw(st.sampled_from([2, 6, 1000])), size=(n_rows, n_columns)) / 4
    X[rng.random(X.shape) < draw(st.sampled_from([0, 0.3]))] = np.nan
    # One value in most rows, which the grower skips and then makes up.
    common = draw(st.sampled_from([0, 0.75, np.nan]))
    X[rng.random(X.shape) < draw(st.sampled_from([0, 0.8]))] = common
    criterion = draw(st.sampled_from(["gini", "entropy", *REGRESSION_CRITERIA]))
    if criterion == "poisson":
        y = np.append(rng.poisson(1.0, n_rows - 1), 1.0)
    elif criterion in REGRESSION_CRITERIA:
        y = rng.normal(size=n_rows) + draw(st.sampled_from([0, 1e6]))
    else:
        y = rng.permutation(np.arange(n_rows) % draw(st.sampled_from([2, 3, 7])))
    weights = rng.uniform(0.1, 3, n_rows) if draw(st.booleans()) else np.ones(n_rows)
    return X, y, weights, criterion


@pytest.mark.twin
@settings(max_examples=8 * settings().max_examples)
@given(problems(), st.sampled_from([1, 1, 3]), st.sampled_from([0, 0, 0.13]))
def test_every_split_is_the_best_and_every_leaf_is_final(problem, least_rows, least):
    X, y, weights, criterion = problem
    kind = TreeRegressor if criterion in REGRESSION_CRITERIA else TreeClassifier
    tree = kind(
        criterion=criterion,
        min_samples_leaf=least_rows,
        min_weight_fraction_leaf=least,
        random_state=0,
    ).fit(X, y, weights)
    predicted = tree.predict(X) if kind is TreeRegressor else tree.predict_proba(X)
    leaves = tree.apply(X)
    for number, node, rows in nodes_with_rows(tree, X):
        here = X[rows], y[rows], weights[rows]
        best = lowest_impurity_after_a_split(
            *here, criterion, least_rows, least * weights.sum()
        )
        if node["child"] >= 0:
            right = goes_right(node, X[rows])
            sides = rows[right], rows[~right]
            after = sum(impurity(y[side], weights[side], criterion) for side in sides)
            assert after == pytest.approx(best, rel=1e-7, abs=1e-7)
            continue
        assert best == np.inf or np.ptp(y[rows]) == 0
        assert (leaves[rows] == number).all()
        if criterion == "absolute_error":
            loss = np.abs(y[rows] - predicted[rows[0]]) @ weights[rows]
            assert loss == pytest.approx(impurity(*here[1:], criterion), abs=1e-7)
            continue
        targets = y[rows] if kind is TreeRegressor else np.eye(y.max() + 1)[y[rows]]
        mean = np.average(targets, axis=0, weights=weights[rows])
        assert_allclose(predicted[rows[0]], mean, atol=1e-9)


@pytest.mark.parametrize("n_values", [300, 3000, 9000])
def test_a_column_within_max_bins_is_split_exactly(n_values):
    rng = np.random.default_rng(n_values)
    X = rng.permutation(n_values)[:, None].astype(np.float32)
    y = np.sin(X[:, 0] / n_values * 9) + rng.normal(size=n_values)
    ours = TreeRegressor(max_depth=6, max_bins=n_values).fit(X, y)
    theirs = DecisionTreeRegressor(max_depth=6).fit(X, y)
    assert_allclose(ours.predict(X + 0.25), theirs.predict(X + 0.25))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_classification_tree_equals_scikit_learns(criterion):
    X, y = load_digits(return_X_y=True)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    arguments = {"criterion": criterion, "min_samples_leaf": 40, "max_depth": 4}
    ours = TreeClassifier(**arguments).fit(X, y, weights)
    theirs = DecisionTreeClassifier(**arguments).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)


@pytest.mark.parametrize(
    "arguments",
    [
        {"min_impurity_decrease": 40},
        {"min_samples_split": 0.2},
        {"min_samples_leaf": 0.05},
        {"min_weight_fraction_leaf": 0.07},
        {"criterion": "poisson", "min_impurity_decrease": 0.3},
        {"criterion": "absolute_error", "min_impurity_decrease": 0.8},
    ],
)
def test_a_regression_tree_stops_where_scikit_learns_does(arguments):
    X, y = load_diabetes(return_X_y=True)
    ours = TreeRegressor(**arguments).fit(X, y)
    theirs = DecisionTreeRegressor(**arguments).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.twin
@given(
    st.lists(st.floats(allow_infinity=False), min_size=1, max_size=300),
    st.sampled_from([2, 7, 64, 2048]),
)
def test_bins_keep_the_order_and_are_exact_when_they_can_be(cells, max_bins):
    column = np.array(cells)
    binned = bin_columns(column[:, None], max_bins, 1)
    codes, present = binned.codes[0], ~np.isnan(column)
    assert_array_equal(codes > 0, present)
    distinct, ranks = np.unique(column[present], return_inverse=True)
    if len(distinct) <= max_bins:
        assert_array_equal(codes[present], ranks + 1)
    assert codes.max() <= max_bins
    assert (np.diff(codes[present][np.argsort(ranks)].astype(int)) >= 0).all()
    for code in np.unique(codes[present]):
        inside = column[codes == code]
        assert_array_equal(binned.bounds[code], [inside.min(), inside.max()])


def test_a_few_rows_far_in_a_tail_get_a_bin_of_their_own():
    x = np.append(np.random.default_rng(0).normal(size=100_000), [9.0, 9.1, 9.2])
    tree = TreeClassifier(max_bins=64).fit(x[:, None], x > 8)
    assert_array_equal(tree.predict(x[:, None]), x > 8)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_routing_across_tiles_equals_a_plain_walk(order, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 3)).astype(dtype, order=order)
    X[rng.random(X.shape) < 0.1] = np.nan
    forest = ForestRegressor(2, oob_score=False, random_state=0)
    forest.fit(X[:500], rng.normal(size=500))
    for tree, leaves in zip(forest.estimators_, forest.apply(X).T, strict=True):
        for number, node, rows in nodes_with_rows(tree, X):
            assert node["child"] >= 0 or (leaves[rows] == number).all()


def test_growth_that_pauses_for_python_gives_the_same_trees(monkeypatch):
    X, y = load_digits(return_X_y=True)
    whole = ForestClassifier(20, random_state=0).fit(X, y)
    monkeypatch.setattr(growing, "_CELLS_PER_CALL", 1000)
    paused = ForestClassifier(20, random_state=0).fit(X, y)
    assert_array_equal(whole.apply(X), paused.apply(X))


def test_one_split_finds_the_best_set_of_levels():
    rng = np.random.default_rng(0)
    means = np.array([5.0, 0, 4, 1, 6, 0.5])
    codes = rng.integers(6, size=600)
    X = np.array(list("abcdef"))[codes][:, None]
    y = means[codes] + rng.normal(0, 0.1, 600)
    leaves = TreeRegressor(max_depth=1).fit(X, y).apply(X)
    assert_array_equal(leaves == leaves[codes == 0][0], means[codes] > 3)


def test_levels_are_routed_across_tiles_as_in_small_pieces():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=40_000), "s": rng.choice(list("abc"), 40_000)}
    )
    y = X["x"] * (X["s"] == "b")
    forest = ForestRegressor(3, max_samples=300, random_state=0).fit(X, y)
    pieces = [
        forest.predict(X[start : start + 5000]) for start in range(0, 40_000, 5000)
    ]
    assert_array_equal(forest.predict(X), np.concatenate(pieces))
    unseen = forest.oob_counts_ == 3
    assert_allclose(forest.oob_prediction_[unseen], forest.predict(X)[unseen])


@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_spelling_of_levels_changes_nothing(n_classes):
    rng = np.random.default_rng(0)
    codes = rng.integers(40, size=(500, 2))
    y = (codes[:, 0] + rng.integers(2, size=500)) % n_classes
    spellings = [np.array([f"v{n}" for n in rng.permutation(40)]) for _ in range(2)]
    first, second = (
        ForestClassifier(30, random_state=0).fit(names[codes], y).oob_decision_function_
        for names in spellings
    )
    assert_array_equal(first, second)


def test_a_column_of_identifiers_does_no_more_harm_than_noise():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=2000), "id": [f"r{n}" for n in range(2000)]})
    forest = ForestRegressor(30, random_state=0).fit(
        X, X["x"] + rng.normal(0, 0.1, 2000)
    )
    assert forest.oob_score_ > 0.97


def test_a_missing_value_unseen_in_training_goes_with_most_rows():
    X = np.arange(10.0)[:, None]
    for y in (X[:, 0] > 1, X[:, 0] < 8):
        assert TreeClassifier().fit(X, y).predict([[np.nan]])[0]


@pytest.mark.parametrize("scale", [1e-90, 1, 1e90])
def test_the_scale_of_the_target_changes_no_split(scale):
    X, y = load_diabetes(return_X_y=True)
    plain, scaled = (
        TreeRegressor(min_samples_leaf=5, random_state=0).fit(X, target).predict(X)
        for target in (y, y * scale)
    )
    assert_allclose(scaled / scale, plain)


@pytest.mark.parametrize("kind", [TreeClassifier, ForestClassifier])
def test_importances_describe_the_fit_and_not_later_arguments(kind):
    model = kind(max_depth=4, random_state=0).fit(*load_digits(return_X_y=True))
    before = model.feature_importances_
    assert_array_equal(
        model.set_params(criterion="entropy").feature_importances_, before
    )


@pytest.mark.parametrize("least_rows", [1, 3])
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [("entropy", 2), ("entropy", 3), ("entropy", 10), ("gini", 10)],
)
def test_scans_of_whole_counts_find_the_cuts_of_scans_of_weights(
    criterion, n_classes, least_rows
):
    X, y = load_digits(return_X_y=True)
    rng, y = np.random.default_rng(0), y % n_classes
    X[:, ::2] += rng.random((len(X), 32))
    X[rng.random(X.shape) < 0.05] = np.nan
    model = ForestClassifier(
        30, criterion=criterion, min_samples_leaf=least_rows, random_state=0
    )
    counted = model.fit(X, y).apply(X)
    model.set_params(class_weight=dict.fromkeys(range(n_classes), 1 + 2**-30))
    assert_array_equal(model.fit(X, y).apply(X), counted)
