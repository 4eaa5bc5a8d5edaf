"""Tables as they come: the same data gives the same result in any container."""

import datetime
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import skoob
from benchmarks import datasets

pytestmark = pytest.mark.filterwarnings(
    "ignore:X (does not have valid|has) feature names",
    "ignore:.*(never out of bag|exact copies|cannot tell wrong labels)",
    "ignore:.*(index of X in another order|values not seen during fit)",
)

N = 120
RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=N)


def with_gaps(values):
    return [None if RNG.random() < 0.1 else value for value in values]


def leaning(choices):
    """A column that says something about `Y`, so that trees use it."""
    half = len(choices) // 2
    return [choices[at] for at in RNG.integers(len(choices) - half, size=N) + half * Y]


DAY = datetime.datetime(2024, 1, 1)
COLUMNS = {
    "size": with_gaps(leaning([k / 4 for k in range(21)])),
    "count": with_gaps(leaning(range(9))),
    "flag": with_gaps(leaning([False, True, True])),
    "town": with_gaps(leaning(["Oslo", "Zürich", "", "Lima", "東京"])),
    "when": with_gaps(leaning([DAY + datetime.timedelta(k) for k in range(31)])),
    "wait": with_gaps(leaning([datetime.timedelta(hours=k) for k in range(7)])),
    "blank": [None] * N,
    "constant": [1.0] * N,
}
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
FRAME, POLARS = pd.DataFrame(COLUMNS), pl.DataFrame(COLUMNS)
MIXED = {
    "pandas": FRAME,
    "pandas of objects": pd.DataFrame(COLUMNS, dtype=object),
    "pandas nullable": FRAME.convert_dtypes(),
    "pandas arrow": pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas arrow dates": FRAME.astype({"when": pd.ArrowDtype(pa.date32())}),
    "pandas categorical": FRAME.astype({"town": "category"}),
    "pandas time zone": FRAME.assign(
        when=FRAME.when.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "pandas periods": FRAME.assign(when=FRAME.when.dt.to_period("D")),
    "shuffled index": FRAME.set_axis(RNG.permutation(N)),
    "repeated index": FRAME.set_axis(["a", "b"] * (N // 2)),
    "numbered columns": FRAME.set_axis(range(len(COLUMNS)), axis=1),
    "polars": POLARS,
    "polars other types": POLARS.cast(
        {
            "size": pl.Decimal(9, 2),
            "count": pl.UInt8,
            "town": pl.Categorical,
            "when": pl.Date,
            "blank": pl.String,
        }
    ),
    "polars time zone": POLARS.with_columns(
        pl.col("when").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    ),
    "object array": np.array(ROWS, dtype=object),
    "array from pandas": FRAME.to_numpy(),
    "list of rows": ROWS,
}

NUMBERS = RNG.poisson(0.6 + Y[:, None], size=(N, 4)).astype(float)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


NUMERIC = {
    "float32": NUMBERS.astype(np.float32),
    "float16": NUMBERS.astype(np.float16),
    "int64": NUMBERS.astype(np.int64),
    "uint8": NUMBERS.astype(np.uint8),
    "big-endian": NUMBERS.astype(">f8"),
    "column-major": np.asfortranarray(NUMBERS),
    "strided": np.repeat(NUMBERS, 2, axis=1)[:, ::2],
    "read-only": read_only(NUMBERS),
    "masked": np.ma.masked_array(NUMBERS),
    "objects": NUMBERS.astype(object),
    "decimals": [[decimal.Decimal(cell) for cell in row] for row in NUMBERS],
    "tuples": tuple(map(tuple, NUMBERS)),
    "csr matrix": sparse.csr_matrix(NUMBERS),
    "csc array": sparse.csc_array(NUMBERS),
    "coo of integers": sparse.coo_array(NUMBERS.astype(int)),
    "pandas": pd.DataFrame(NUMBERS),
    "pandas sparse": pd.DataFrame(NUMBERS).astype(pd.SparseDtype(float, 0)),
    "polars": pl.DataFrame(NUMBERS),
}


def forest():
    return skoob.ForestClassifier(12, random_state=0)


def figures(X, estimator=None):
    """What each of the estimators makes of a table, as one vector."""
    options = {"n_estimators": 8, "random_state": 0}
    tracker = skoob.OOBTrackingForest(estimator, **options).fit(X, Y)
    under = skoob.UnderBaggingClassifier(estimator, **{**options, "n_estimators": 3})
    results = [
        tracker.oob_decision_function_,
        tracker.predict_proba(X),
        under.fit(X, Y).predict_proba(X),
        skoob.OOBPermutationImportance(estimator, **options)
        .fit(X, Y)
        .importances_mean_,
        skoob.DataOOBScorer(estimator, **options).fit(X, Y).values_,
    ]
    return np.concatenate([np.ravel(result) for result in results])


@pytest.mark.parametrize("name", MIXED)
def test_a_table_of_every_kind_of_column_gives_one_result(name):
    assert_array_equal(figures(MIXED[name]), figures(FRAME))


@pytest.mark.parametrize("name", NUMERIC)
def test_a_table_of_numbers_gives_one_result(name):
    assert_array_equal(figures(NUMERIC[name]), figures(NUMBERS))


@pytest.mark.parametrize("name", ["csr matrix", "pandas", "polars", "tuples"])
def test_a_bagged_estimator_gives_one_result(name):
    expected = figures(NUMBERS, MultinomialNB())
    assert figures(NUMERIC[name], MultinomialNB()) == pytest.approx(
        expected, nan_ok=True
    )


@pytest.mark.parametrize("name", MIXED)
def test_a_model_fitted_on_one_container_predicts_from_another(name):
    fitted = MIXED["pandas time zone"] if "time zone" in name else FRAME
    model, X = forest().fit(fitted, Y), MIXED[name]
    expected = model.predict_proba(fitted)
    assert_array_equal(model.predict_proba(X), expected)
    for row in range(12):  # Alone, a missing cell has no type.
        assert_array_equal(model.predict_proba(X[row : row + 1]), expected[[row]])


def test_every_kind_of_column_is_split_on_unless_it_says_nothing():
    shares = dict(
        zip(COLUMNS, forest().fit(FRAME, Y).feature_importances_, strict=True)
    )
    assert shares.pop("blank") == shares.pop("constant") == 0
    assert min(shares.values()) > 0


def test_a_memory_map_is_read_like_an_array(tmp_path):
    np.save(tmp_path / "X.npy", NUMBERS)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(figures(mapped), figures(NUMBERS))


def test_fit_leaves_the_table_as_it_was():
    array, frame = MIXED["object array"].copy(), FRAME.copy()
    figures(array), figures(frame)
    assert array.tolist() == ROWS
    pd.testing.assert_frame_equal(frame, FRAME)


@pytest.mark.parametrize(
    "labels",
    [
        list,
        np.array,
        lambda names: pd.Series(names, index=RNG.permutation(N)),
        lambda names: pd.Series(names, dtype="category"),
        lambda names: pd.Series(names, dtype=pd.ArrowDtype(pa.string())),
        pl.Series,
        lambda names: pl.Series(names, dtype=pl.Categorical),
        lambda names: pd.Series(names).eq("yes").astype("boolean"),
        lambda names: pl.Series(names) == "yes",
    ],
)
def test_labels_are_matched_to_rows_by_position_in_any_container(labels):
    y = labels([["no", "yes"][label] for label in Y])
    assert_array_equal(
        forest().fit(FRAME, y).oob_decision_function_,
        forest().fit(FRAME, Y).oob_decision_function_,
    )


@pytest.mark.parametrize("levels", [[10, 20, 30], [0.5, 1.0, 1.5], [False, True, True]])
def test_categories_that_are_numbers_are_recognised_without_their_type(levels):
    plain = pd.DataFrame({"code": leaning(levels)})
    typed = plain.astype("category")
    model = forest().fit(typed, Y)
    for X in (plain, plain.to_numpy(), pl.DataFrame(plain.to_dict("list"))):
        assert_array_equal(model.predict_proba(X), model.predict_proba(typed))


def test_the_order_of_a_categorical_type_s_levels_changes_nothing():
    typed = FRAME.astype({"town": "category"})
    towns = typed.town.cat.categories
    other = typed.assign(town=typed.town.cat.set_categories(["Rome", *towns[::-1]]))
    model = forest().fit(typed, Y)
    assert_array_equal(model.predict_proba(other), model.predict_proba(typed))


def test_all_unseen_categories_are_treated_alike():
    model = forest().fit(FRAME, Y)
    rome, bern = (model.predict_proba(FRAME.assign(town=t)) for t in ("Rome", "Bern"))
    assert_array_equal(rome, bern)
    assert (rome.argmax(axis=1) == Y).mean() > 0.9


def test_a_column_that_was_all_missing_may_hold_anything_later():
    model = forest().fit(FRAME, Y)
    for filling in ("text", 3.5, DAY):
        filled = FRAME.assign(blank=filling)
        assert_array_equal(model.predict_proba(filled), model.predict_proba(FRAME))


@pytest.mark.parametrize(
    "values",
    [
        1 + 1e-12 * Y,
        2**40 + Y,
        np.datetime64("2024-01-01") + Y.astype("m8[ms]"),
        [datetime.time(9, minute) for minute in Y],
    ],
)
def test_values_that_float32_cannot_tell_apart_are_split(values):
    X = pd.DataFrame({"x": values})
    assert forest().fit(X, Y).oob_score_ == 1


def test_an_identifier_with_100000_levels_neither_leaks_nor_hides_a_real_column():
    rng = np.random.default_rng(0)
    real = rng.integers(2, size=100_000)
    y = real ^ (rng.random(len(real)) < 0.2)
    X = pd.DataFrame({"id": [f"user{k}" for k in range(len(y))], "real": real})
    model = skoob.ForestClassifier(10, random_state=0).fit(X, y)
    assert model.oob_score_ == pytest.approx(0.8, abs=0.01)


def test_the_user_s_estimator_gets_the_table_unchanged():
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]))
    X = FRAME.assign(town=FRAME.town.fillna("?"), extra=[{"a": 1}] * N)
    tracker = skoob.OOBTrackingForest(make_pipeline(encode, MultinomialNB()), 8)
    assert tracker.set_params(random_state=0).fit(X, Y).oob_score_ > 0.7


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_a_pipeline_may_take_one_column_of_texts(container):
    texts = container([f"a {['poor', 'fine'][label]} film" for label in Y])
    member = make_pipeline(CountVectorizer(), MultinomialNB())
    tracker = skoob.OOBTrackingForest(member, 4, random_state=0).fit(texts, Y)
    assert tracker.oob_score_ == tracker.score(texts, Y) == 1


def test_a_wide_sparse_table_stays_sparse_for_a_forest_that_reads_it_so():
    rng = np.random.default_rng(0)  # A RandomState would shuffle every cell.
    X = sparse.random_array((4000, 100_000), density=1e-5, random_state=rng).tocsr()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    tracker = skoob.OOBTrackingForest(RandomForestClassifier(2, max_depth=2))
    y = np.arange(4000) % 2
    tracker.fit(X[:100], y[:100])  # Compiles, which tracing would slow.
    tracemalloc.start()
    tracker.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 100_000 / 2


def test_a_sparse_table_and_its_dense_twin_are_the_same_to_a_warm_start():
    model = forest().set_params(warm_start=True).fit(NUMERIC["csc array"], Y)
    assert len(model.set_params(n_estimators=14).fit(NUMBERS, Y).estimators_) == 14


@pytest.mark.parametrize(
    ("name", "model", "least"),
    [
        ("ames", skoob.ForestRegressor(20, max_features=0.3), 0.85),
        ("thyroid_sick", skoob.ForestClassifier(20), 0.97),
        ("adult", skoob.ForestClassifier(12), 0.83),
    ],
)
def test_real_files_work_straight_from_either_csv_reader(real_data, name, model, least):
    X, y = real_data(name)
    table = pl.read_csv(datasets.files()[name])
    tracker = skoob.OOBTrackingForest(model, random_state=0)
    from_polars = tracker.fit(table.drop("target"), table["target"]).oob_errors_
    predicted = tracker.predict(X)
    assert_array_equal(tracker.fit(X, y).oob_errors_, from_polars)
    assert_array_equal(tracker.predict(table.drop("target")), predicted)
    assert tracker.oob_score_ > least


def test_a_list_of_dicts_is_read_by_name():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=90), "town": rng.choice([*"abc"], 90)})
    X.loc[::7, "size"] = None
    model = skoob.ForestRegressor(30).fit(X, X["size"].fillna(3) + (X.town == "a"))
    records = X[["town", "size"]].assign(other=1).to_dict("records")
    assert (model.predict(records) == model.predict(X)).all()
    assert model.predict([{"size": None, "town": X.town[0]}]) == model.predict(X[:1])
    with pytest.raises(ValueError, match="no key 'town'"):
        model.predict([{"size": 1.0, "Town": "a"}])
    with pytest.raises(ValueError, match="Column 'size' holds text"):
        model.predict([{"size": "large", "town": "a"}])
    with pytest.raises(TypeError, match="mixes dicts"):
        model.predict([records[0], [1.0, "a"]])
    with pytest.raises(ValueError, match=r"list of dicts.*DataFrame"):
        model.fit(records, np.arange(90.0))
