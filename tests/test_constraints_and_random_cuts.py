"""`monotonic_cst`, `splitter="random"`, and what ordinary code expects of a forest."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skoob import ForestClassifier, ForestRegressor, TreeClassifier, TreeRegressor
from tests.saved_models.write import HERE, training_rows
from tests.test_trees import (
    REGRESSION_CRITERIA,
    goes_right,
    impurity,
    nodes_with_rows,
    problems,
)


def output(model, X):
    classifies = hasattr(model, "classes_")
    return model.predict_proba(X)[:, 1] if classifies else model.predict(X)


@pytest.mark.twin
@settings(max_examples=2 * settings().max_examples)
@given(problems(), st.sampled_from(["best", "random"]), st.integers(0, 2**16))
def test_a_constrained_column_moves_the_prediction_one_way(problem, splitter, seed):
    X, y, weights, criterion = problem
    regresses, rng = criterion in REGRESSION_CRITERIA, np.random.default_rng(seed)
    if criterion == "absolute_error":  # One kernel fewer to compile.
        splitter = "best"
    signs = np.append(rng.choice([-1, 1]), rng.integers(-1, 2, X.shape[1] - 1))
    model = (ForestRegressor if regresses else ForestClassifier)(
        2,
        criterion=criterion,
        splitter=splitter,
        monotonic_cst=signs,
        oob_score=False,
        random_state=seed,
    ).fit(X, y if regresses else y % 2, weights)
    rows = rng.permuted(X, axis=0)[:6]  # The other columns keep their missing values.
    for column in np.flatnonzero(signs):
        grid = np.unique(np.append(np.nan_to_num(X[:, column]), [-1, 1000]))
        swept = rows.repeat(len(grid), axis=0)
        swept[:, column] = np.tile(grid, len(rows))
        steps = np.diff(output(model, swept).reshape(len(rows), -1))
        assert (steps * signs[column] >= 0).all()


@pytest.mark.twin
@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gini", "entropy"])
def test_a_constrained_tree_equals_scikit_learns(criterion):
    X, y = load_diabetes(return_X_y=True)
    X, kinds = X.astype(np.float32), (TreeRegressor, DecisionTreeRegressor)
    if criterion not in REGRESSION_CRITERIA:
        y, kinds = y > 140, (TreeClassifier, DecisionTreeClassifier)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    signs = [1, 0, 1, 1, 0, 1, -1, 0, 1, -1]
    ours, theirs = (
        kind(criterion=criterion, monotonic_cst=signs, min_samples_leaf=20)
        .set_params(random_state=0)
        .fit(X, y, weights)
        for kind in kinds
    )
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-9)


@pytest.mark.parametrize("criterion", REGRESSION_CRITERIA)
@pytest.mark.parametrize("missing", [1.0, 4.5, 20.0])
def test_a_constraint_leaves_missing_values_free(criterion, missing):
    x = np.append(np.arange(2.0, 8), np.nan).repeat(3)
    y = np.nan_to_num(x, nan=missing)
    tree = TreeRegressor(criterion=criterion, monotonic_cst=[1]).fit(x[:, None], y)
    assert_allclose(tree.predict(x[:, None]), y)


@pytest.fixture
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "debt": rng.random(200),
            "city": rng.choice(list("abc"), 200),
            "grade": pd.Categorical(rng.choice(list("ABC"), 200), ordered=True),
        }
    )
    return X, X["debt"] + rng.normal(size=200)


def test_constraints_go_by_name_and_by_the_order_of_categories(loans):
    X, y = loans
    named, listed = (
        ForestRegressor(30, monotonic_cst=signs, random_state=0).fit(X, y)
        for signs in ({"grade": -1, "debt": 1}, [1, 0, -1])
    )
    assert_array_equal(named.predict(X), listed.predict(X))
    steps = np.diff([named.predict(X.assign(grade=grade)) for grade in "ABC"], axis=0)
    assert steps.max() <= 0
    assert steps.min() < 0


@pytest.mark.parametrize(
    ("signs", "message"),
    [
        ([1, 0], "2 entries, but X has 3"),
        ([2, 0, 0], "-1, 0 or 1"),
        (1, "-1, 0 or 1"),
        ({"debt": "up"}, "-1, 0 or 1"),
        ({"dept": 1}, r"names \['dept'\]"),
        ({"city": 1}, "'city', whose categories have no order"),
    ],
)
def test_constraints_that_cannot_hold_are_refused(loans, signs, message):
    with pytest.raises(ValueError, match=message):
        ForestRegressor(monotonic_cst=signs).fit(*loans)


def test_constraints_on_three_classes_are_refused():
    with pytest.raises(ValueError, match="needs two classes"):
        TreeClassifier(monotonic_cst=[1, 0, 0, 0]).fit(*load_iris(return_X_y=True))


@pytest.mark.twin
@settings(max_examples=4 * settings().max_examples)
@given(problems(), st.sampled_from([1, 3]))
def test_a_random_tree_keeps_its_limits(problem, least):
    X, y, weights, criterion = problem
    kind = TreeRegressor if criterion in REGRESSION_CRITERIA else TreeClassifier
    tree = kind(
        criterion=criterion, splitter="random", min_samples_leaf=least, random_state=0
    ).fit(X, y, weights)

    def after(rows, right):
        sides = rows[right], rows[~right]
        if min(map(len, sides)) < least:
            return np.inf
        return sum(impurity(y[side], weights[side], criterion) for side in sides)

    for _, node, rows in nodes_with_rows(tree, X):
        if node["child"] >= 0:
            right = goes_right(node, X[rows])
            assert np.isfinite(after(rows, right))
        elif least == 1 and criterion != "poisson":
            distinct = np.unique(np.nan_to_num(X[rows], nan=-1), axis=0)
            assert len(distinct) == 1 or np.ptp(y[rows]) == 0


def test_a_column_with_gaps_gets_one_random_cut_like_any_other():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    X[rng.random(300) < 0.6, 1] = np.nan
    stump = TreeRegressor(splitter="random", max_depth=1)
    stumps = (stump.set_params(random_state=seed) for seed in range(600))
    wins = [each.fit(X, rng.normal(size=300)).feature_importances_ for each in stumps]
    assert np.mean(wins, axis=0)[1] == pytest.approx(0.5, abs=0.07)


@pytest.mark.twin
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_where_each_column_has_one_cut_a_random_tree_is_the_best_tree(criterion):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(2, size=(300, 6)), rng.uniform(0.5, 2, 300)
    y = X @ np.arange(6) + rng.normal(0, 2, 300) > 7
    kind = TreeRegressor if criterion == "squared_error" else TreeClassifier
    best, random = (
        kind(criterion=criterion, splitter=splitter, max_depth=3).fit(X, y, weights)
        for splitter in ("best", "random")
    )
    assert_allclose(output(random, X), output(best, X))


def test_random_thresholds_are_even_over_the_values_and_not_their_ranks():
    x = np.linspace(0, 1, 1000) ** 3
    forest = ForestRegressor(300, splitter="random", max_depth=1, random_state=0)
    stumps = forest.fit(x[:, None], x).to_sklearn()
    assert isinstance(stumps, ExtraTreesRegressor)
    assert kstest([t.tree_.threshold[0] for t in stumps], "uniform").pvalue > 0.001


def test_random_cuts_learn_from_text(loans):
    X = loans[0]
    forest = ForestRegressor(30, splitter="random", random_state=0)
    assert forest.fit(X, X["city"] == "b").oob_score_ > 0.99


def test_an_exported_forest_keeps_its_constraints(loans):
    X, y = loans[0][["debt"]], loans[1]
    forest = ForestRegressor(30, monotonic_cst={"debt": 1}, random_state=0).fit(X, y)
    exported = forest.to_sklearn()
    assert exported.monotonic_cst.tolist() == [1]
    assert_allclose(exported.predict(X), forest.predict(X))


@pytest.mark.parametrize("change", [{"splitter": "random"}, {"monotonic_cst": {0: 1}}])
def test_a_forest_saved_before_these_arguments_cannot_gain_them_midway(change):
    forest = pickle.loads((HERE / "format_1/ForestRegressor.pickle").read_bytes())
    assert vars(forest.estimators_[0]).keys() >= change.keys()
    forest.set_params(warm_start=True, n_estimators=40, **change)
    with pytest.raises(ValueError, match="Cannot warm-start"):
        forest.fit(*training_rows("ForestRegressor"))


def test_a_tree_and_a_forest_describe_themselves_as_scikit_learns_do():
    X, y = load_iris(return_X_y=True)
    forest = ForestClassifier(30, random_state=0).fit(X, y)
    for ours, theirs in zip(forest.estimators_, forest.to_sklearn(), strict=True):
        assert ours.get_depth() == theirs.tree_.compute_node_depths().max() - 1
        assert ours.get_n_leaves() == theirs.get_n_leaves()
    for model in (forest, forest.estimators_[0]):
        assert model.n_classes_ == 3
        assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.filterwarnings("error")
def test_members_predict_a_frame_or_an_array_and_check_the_names(loans):
    X, y = loans
    forest = ForestRegressor(30, random_state=0).fit(X, y)
    for table in (X, X.to_numpy()):
        votes = [tree.predict(table) for tree in forest.estimators_]
        assert_allclose(np.mean(votes, axis=0), forest.predict(X))
    with pytest.raises(ValueError, match="same order"):
        forest.estimators_[0].predict(X[["debt", "grade", "city"]])
