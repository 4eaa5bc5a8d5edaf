"""A sparse table gives the forest of its dense twin, read from its stored cells."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import skoob
from skoob._data import Table, read_training_set
from skoob._data.table import densify
from skoob._engine.columns.binning import bin_columns
from skoob._engine.routes import tiles
from skoob._engine.splits.sparse import bin_sparse_columns
from skoob.importance._marginal import _test_columns

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


def awkward_table(n_rows=300, n_columns=300):
    """Mostly rare columns, and some that are full, signed, missing or empty."""
    rng = np.random.default_rng(0)
    X = rng.poisson(0.01, (n_rows, n_columns)).astype(float)
    X[:, 0] = rng.normal(size=n_rows)
    X[:, 1] = rng.normal(size=n_rows) * (rng.random(n_rows) < 0.6)
    X[:, 2] = np.where(rng.random(n_rows) < 0.3, np.nan, X[:, 2])
    X[:, 3], X[:, 4], X[:, 5] = 0, np.nan, 7
    X[1:, 6] = rng.integers(1, 4, n_rows - 1)
    signal = X[:, 0] + X[:, 1] + np.isnan(X[:, 2]) + X[:, 10:60].sum(axis=1)
    assert sparse.issparse(Table(sparse.csr_array(X)).matrix)
    return X, signal + rng.normal(size=n_rows) / 2


def assert_same_forest(model, X, y, stored, **fit):
    dense = model.fit(X, y, **fit)
    nodes, score = [tree._trees.nodes for tree in dense.estimators_], dense.oob_score_
    predicted = dense.predict(X)
    model.fit(stored, y, **fit)
    for tree, expected in zip(model.estimators_, nodes, strict=True):
        assert tree._trees.nodes.tobytes() == expected.tobytes()
    assert model.oob_score_ == score
    assert_array_equal(model.predict(stored), predicted)
    assert_array_equal(model.predict(stored[[5]]), predicted[[5]])


@pytest.mark.parametrize("max_bins", [2, 9, 2048])
def test_the_bins_are_those_of_the_dense_table(max_bins):
    X, _ = awkward_table()
    dense = bin_columns(X, max_bins, 1)
    binned, stored = bin_sparse_columns(sparse.csr_array(X), max_bins)
    assert_array_equal(binned.sizes, dense.sizes)
    assert_array_equal(binned.bounds, dense.bounds)
    for column, expected in enumerate(dense.codes):
        cells = slice(*stored.starts[column : column + 2])
        codes = np.full(len(X), stored.zero_codes[column])
        codes[stored.rows[cells]] = stored.codes[cells]
        assert_array_equal(codes, expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "entropy", "class_weight": "balanced"},
        {"splitter": "random"},
        {"min_samples_leaf": 3, "max_features": None},
        {"min_weight_fraction_leaf": 0.02, "max_bins": 9},
    ],
)
@pytest.mark.parametrize("n_classes", [2, 7])
def test_a_classifier_is_that_of_the_dense_table(options, n_classes):
    X, signal = awkward_table()
    y = np.argsort(np.argsort(signal)) * n_classes // len(X)
    model = skoob.ForestClassifier(8, random_state=0, **options)
    assert_same_forest(model, X, y, sparse.csr_array(X))


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
def test_a_regressor_is_that_of_the_dense_table(criterion):
    X, signal = awkward_table()
    model = skoob.ForestRegressor(8, criterion=criterion, random_state=0)
    weights = np.random.default_rng(1).random(len(X))
    y = np.exp(signal / 3)
    assert_same_forest(model, X, y, sparse.csc_matrix(X), sample_weight=weights)


def test_cells_stored_twice_or_as_zero_count_as_scipy_reads_them():
    X, signal = awkward_table()
    halves = sparse.csr_array(X / 2)
    halves.data[::7] = 0
    twice = halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr
    stored = sparse.csr_array(twice, X.shape)
    model = skoob.ForestRegressor(8, random_state=0)
    assert_same_forest(model, stored.toarray(), signal, stored)
    assert stored.nnz == 2 * halves.nnz


def test_what_is_read_from_the_trees_is_that_of_the_dense_table():
    X, y = awkward_table()
    stored, forest = sparse.csr_array(X), skoob.ForestRegressor(20, random_state=0)
    readers = [
        lambda X: forest.fit(X, y).shap_values(X[:40]),
        lambda X: forest.fit(X, y).apply(X),
        lambda X: skoob.OOBTrackingForest(forest).fit(X, y).oob_errors_,
        lambda X: skoob.DataOOBScorer(forest).fit(X, y).values_,
        lambda X: skoob.OOBProximity(forest).fit(X, y).transform(X[:9]).toarray(),
    ]
    for read in readers:
        assert_array_equal(read(stored), read(X))


@pytest.mark.parametrize(
    "tile_rows", [1, pytest.param(70, marks=pytest.mark.twin), 6000]
)
def test_rows_reach_the_leaves_of_their_dense_twins(tile_rows, monkeypatch):
    X, y = awkward_table(tile_rows + 100)
    X[:, 10:200:2] *= -1
    X[:, 10:200:3][X[:, 10:200:3] > 0] = np.nan
    forest = skoob.ForestRegressor(4, max_features=0.1, random_state=0).fit(X, y)
    leaves, votes = forest.apply(X), forest.oob_prediction_
    monkeypatch.setattr(tiles, "_MOST_ROWS", tile_rows)
    assert_array_equal(forest.apply(sparse.csr_array(X)), leaves)
    assert_array_equal(forest.fit(sparse.csr_array(X), y).oob_prediction_, votes)


def assert_same_importances(model, X, y, **fit):
    names = ["importances_mean_", "importances_std_", "importances_margin_", "pvalues_"]
    names += ["class_importances_", "row_importances_"]
    model.fit(X, y, **fit)
    dense = {name: getattr(model, name) for name in names if hasattr(model, name)}
    qvalues, support = model.qvalues_, model.get_support()
    model.fit(sparse.csr_array(X), y, **fit)
    for name, expected in dense.items():
        assert_array_equal(getattr(model, name), expected, err_msg=name)
    assert_allclose(model.qvalues_, qvalues)
    assert_array_equal(model.get_support(), support)


@pytest.mark.parametrize(
    "options",
    [
        {"per_row": True, "n_repeats": 2},
        {"scoring": "roc_auc", "feature_groups": [[1, 3, 20], range(30, 90)]},
        {"aggregate": "ensemble", "per_row": True, "n_jobs": 2},
        {"aggregate": "ensemble", "scoring": "f1", "feature_groups": "correlated"},
        {"conditional": True, "feature_groups": [range(7, 200), range(200, 300)]},
        {"estimator": skoob.ForestClassifier(min_samples_leaf=1000)},
        {"estimator": skoob.UnderBaggingClassifier()},
    ],
    ids=str,
)
def test_importance_is_that_of_the_dense_table(options):
    X, signal = awkward_table(900)  # A tree's rows fill more than one block.
    model = skoob.OOBPermutationImportance(n_estimators=6, random_state=0, **options)
    weights = np.random.default_rng(0).integers(9, size=len(X))
    assert_same_importances(model, X, signal > 2, sample_weight=weights)


@pytest.mark.parametrize(
    "member",
    [None, make_pipeline(FunctionTransformer(densify), DecisionTreeRegressor())],
)
def test_importance_with_other_members_is_that_of_the_dense_table(member):
    X, y = awkward_table(100, 400)
    X = np.nan_to_num(X)
    bagging = BaggingRegressor(member, 3, max_features=0.2, random_state=0)
    frozen = FrozenEstimator(bagging.fit(X, y))
    assert_same_importances(skoob.OOBPermutationImportance(frozen), X, y)


@pytest.mark.twin
@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("group_size", [1, 3])
def test_each_columns_own_test_is_that_of_the_dense_table(n_classes, group_size):
    X, y = awkward_table()
    X[:, 0], X[:, 1] = X[:, 0] + 1e4, X[:, 1] * 1e200
    y = np.argsort(np.argsort(y)) * n_classes // len(y) if n_classes else y
    groups, rows = np.arange(len(y)) // group_size, np.arange(20, len(y))
    data = read_training_set(X, y, None, groups, classify=n_classes > 0)
    found = _test_columns(sparse.csr_array(X), data, rows)
    assert_allclose(found, _test_columns(X, data, rows), rtol=1e-6)


def test_a_table_with_no_stored_cell_predicts_the_majority():
    X, y = sparse.csr_array((40, 5)), np.arange(40) < 30
    assert skoob.ForestClassifier(random_state=0).fit(X, y).predict(X).all()


def test_bad_cells_and_indices_are_refused():
    X = sparse.csr_array(([1.0, np.inf], ([0, 3], [2, 71])), (40, 100))
    with pytest.raises(ValueError, match="Column 71 contains infinity"):
        skoob.ForestRegressor().fit(X, np.arange(40.0))
    X.data[1], X.indices[1] = 1.0, 100
    with pytest.raises(ValueError, match="ind"):
        skoob.ForestRegressor().fit(X, np.arange(40.0))


def words(n_rows, n_columns):
    """One telling word of two in each row, and five of no meaning."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    columns = np.column_stack([y, rng.integers(2, n_columns, (n_rows, 5))]).ravel()
    places = np.array([np.arange(n_rows).repeat(6), columns], dtype=np.int32)
    return sparse.csr_array((np.ones(len(columns)), places), (n_rows, n_columns)), y


FOREST = skoob.ForestClassifier(10, max_features=0.7, max_depth=3, random_state=0)
REGRESSOR = skoob.ForestRegressor(10, max_depth=3, random_state=0)
THEIRS = RandomForestClassifier(3, max_depth=3, random_state=0)
IMPORTANCE = skoob.OOBPermutationImportance
USES = [
    (FOREST, lambda model, X: (model.predict(X), model.shap_values(X[:2]))),
    (skoob.OOBTrackingForest(FOREST), lambda model, X: model.predict(X)),
    (skoob.UnderBaggingClassifier(FOREST, 2), lambda model, X: model.predict(X)),
    (skoob.DataOOBScorer(FOREST), lambda model, X: model.label_issues_),
    (skoob.OOBConformalClassifier(FOREST), lambda model, X: model.predict_set(X)),
    (
        skoob.OOBConformalRegressor(REGRESSOR),
        lambda model, X: model.predict_interval(X),
    ),
    (skoob.OOBProximity(FOREST), lambda model, X: model.transform(X[:2])),
    (skoob.OOBProximity(THEIRS), lambda model, X: model.transform(X[:2])),
    (
        skoob.OOBSearchCV(FOREST, {"max_depth": [1, 2]}),
        lambda model, X: model.predict(X),
    ),
    (IMPORTANCE(FOREST), lambda model, X: model.transform(X)),
    (IMPORTANCE(FOREST, aggregate="ensemble"), lambda model, X: model.transform(X)),
    (IMPORTANCE(THEIRS), lambda model, X: model.impurity_importances_),
]


@pytest.mark.parametrize(
    ("model", "use"), USES, ids=[type(m).__name__ for m, _ in USES]
)
def test_a_table_too_large_to_be_dense_needs_little_memory(model, use):
    X, y = words(100, 1000)
    use(clone(model).fit(X, y), X)  # Compiles, which tracing would slow.
    X, y = words(50_000, 200_000)
    tracemalloc.start()
    use(clone(model).fit(X, y), X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120e6


def test_a_table_too_large_to_be_dense_is_learnt_and_its_telling_words_found():
    model = IMPORTANCE(FOREST, max_features=2).fit(*words(50_000, 200_000))
    assert model.estimator_.oob_score_ > 0.95
    assert model.get_support(indices=True).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("option", "message"),
    [("conditional", "dense.*conditional=False"), ("per_row", "per_row=False")],
)
def test_what_keeps_a_figure_for_each_row_and_column_refuses_such_a_table(
    option, message
):
    with pytest.raises(ValueError, match=message):
        IMPORTANCE(**{option: True}).fit(*words(50_000, 200_000))


def test_shap_values_too_many_to_hold_are_refused():
    X, y = words(50_000, 200_000)
    with pytest.raises(ValueError, match="fewer rows"):
        clone(REGRESSOR).fit(X, y).shap_values(X)
