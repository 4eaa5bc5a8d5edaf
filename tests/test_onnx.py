"""Under onnxruntime and ONNX's reference evaluator, a file predicts as skoob does."""

import sys
import tracemalloc
import unicodedata
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import skoob
from benchmarks.studies.explain_and_ship import (
    megabytes_to_run,
    onnx_feed,
    onnx_session,
    upper_case,
)
from skoob._data import Schema
from skoob._data.cells import DATES, DURATIONS, LEVELS, NAIVE, ORDERED, ZONED
from tests.models import make
from tests.test_shap import mixed_table

onnx, reference = pytest.importorskip("onnx"), pytest.importorskip("onnx.reference")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HAS_RUNTIME = find_spec("onnxruntime") is not None
needs_runtime = pytest.mark.skipif(not HAS_RUNTIME, reason="needs onnxruntime")
ML = "ai.onnx.ml"
REFERENCE_ROWS = 40  # It walks the trees in Python.


def runtimes(exported):
    """Return the reference evaluator, and then onnxruntime if it is installed."""
    onnx.checker.check_model(exported, full_check=True)
    evaluator = reference.ReferenceEvaluator(exported)
    return [evaluator, onnx_session(exported)] if HAS_RUNTIME else [evaluator]


def assert_alike(model, X, fed=None, reference_rows=REFERENCE_ROWS):
    exported, predicted = model.to_onnx(), model.predict(X)
    feed = onnx_feed(exported, X if fed is None else fed)
    for runtime, stop in zip(runtimes(exported), [reference_rows, None], strict=False):
        outputs = runtime.run(None, {name: x[:stop] for name, x in feed.items()})
        assert_array_equal(outputs[0], predicted[:stop])
        if hasattr(model, "classes_"):
            assert_allclose(outputs[1], model.predict_proba(X)[:stop], rtol=1e-9)


def reader(kind, levels=None):
    """Return a column's encoder, and the part of a file that stands for it."""
    from skoob._interop.onnx.graph import Graph
    from skoob._interop.onnx.inputs import add_inputs

    schema, graph = Schema(1, [0], [kind], [levels], [1.0]), Graph(["cell"])
    graph.output("value", add_inputs(graph, schema, ["cell"]), np.float64, 1)
    return schema.encoders[0], runtimes(graph.model)


def read(runtime, texts):
    return runtime.run(None, {"cell": np.array(texts, object)[:, None]})[0][:, 0]


def assert_read_alike(texts, kind, levels=None):
    encoder, both = reader(kind, levels)
    expected = encoder.encode(texts, None, "cell")
    for runtime in both:
        found = read(runtime, texts)
        same = (found == expected) | (np.isnan(found) & np.isnan(expected))
        assert not [text for text, ok in zip(texts, same, strict=True) if not ok]


def respellings(text):
    return [
        text,
        text.upper(),
        text.lower(),
        text.title(),
        f"  {text} ",
        f"\t{text}\r\n".replace(" ", "\xa0\u3000 "),
        unicodedata.normalize("NFD", text.upper()),
    ]


def new_rows():
    X = mixed_table(300, seed=1)[0]
    X.loc[:20, "few"], X.loc[10:40, "many"], X.loc[30:60, "x"] = "new", None, np.nan
    return X


@pytest.mark.parametrize(
    "name",
    [
        "TreeClassifier",
        "TreeRegressor",
        "ForestClassifier",
        "ForestRegressor",
        "BaggedRegressor",
        "OOBTrackingForest",
    ],
)
def test_text_unseen_levels_and_missing_values_behave_as_in_predict(name):
    X, y = mixed_table(300)
    model = make(name)
    with pytest.raises(NotFittedError):
        model.to_onnx()
    labels = pd.qcut(y, 3, labels=["low", "mid", "high"]).astype(str)
    assert_alike(model.fit(X, y if "Regressor" in name else labels), new_rows())


@pytest.mark.parametrize(
    ("n_classes", "arguments"),
    [
        (2, {}),
        (2, {"calibration": None, "threshold": None}),
        (2, {"threshold": 0.3, "pos_label": 0}),
        (2, {"calibration": "isotonic", "threshold": "f1"}),
        (2, {"threshold": [[0, 1], [9, 0]]}),
        (3, {}),
        (3, {"calibration": "isotonic", "threshold": None}),
        (3, {"threshold": [[0, 1, 1], [9, 0, 1], [30, 2, 0]]}),
    ],
    ids=str,
)
def test_calibration_and_the_threshold_behave_as_in_predict(n_classes, arguments):
    X, y = mixed_table(400)
    noisy = y + np.random.default_rng(1).normal(size=400)
    model = make("UnderBaggingClassifier", **arguments)
    model.fit(X[["x", "count"]], np.digitize(noisy, [2, 3.5][: n_classes - 1]))
    assert_alike(model, new_rows()[["x", "count"]])


@pytest.mark.parametrize("name", ["adult", "ames", "thyroid_sick"])
@pytest.mark.parametrize("kind", ["ForestClassifier", "UnderBaggingClassifier"])
def test_real_tables_give_skoobs_labels_and_probabilities(real_data, name, kind):
    X, y = real_data(name)
    y = y > y.quantile(0.9) if name == "ames" else y
    model = make(kind, n_estimators=8).fit(X[:1500], y[:1500])
    assert_alike(model, X[1500:3000])


@pytest.mark.parametrize("name", ["adult", "ames"])
def test_real_text_in_upper_case_or_with_a_space_gives_the_same_labels(real_data, name):
    X, y = real_data(name)
    forest = make("ForestClassifier", n_estimators=8)
    forest.fit(X[:1000], y[:1000] > y.median() if name == "ames" else y[:1000])
    X = X[1000:1200]
    spaced = X.map(lambda cell: f"{cell} " if isinstance(cell, str) else cell)
    assert_alike(forest, pd.concat([upper_case(X), spaced]).sort_index())


# Each has levels, and more cells to read than those levels' respellings.
SPELLINGS = {
    "words": (["New York", "new", "a", "A", "na", "x  y", None], ["NewYork", "n ew"]),
    "scripts": (
        ["Straße", "École", "İzmir", "ΟΔΟΣ", "Москва", "서울", "ﬁn", "Ångström", "ǆ"],
        ["STRAẞE", "ecole", "οδοσ", "\u212bngström", "Izmir"],
    ),
    "missing": (["NA", "none", "b"], ["", "None", "NULL", "nan", "NAN", "#N/A"]),
    "missing twice": (["NA", "null", "b"], ["", "N/A"]),
    "numbers": (
        ["10", "1", "01", "0", "2.5", "-7", "0.3", "0.1234567890125", "inf", "1e-300"],
        [
            *["10.0", "+010.", "1e1", ".1E+02", "1.0", "-0", "-0.0", "2.50", "-7.00"],
            *["0.30000000000000004", "0.3001", "10.0000000000001", "0.12345678901250"],
            *["+Infinity", "-inf", "false", "1_0", "0x10"],
        ],
    ),
    "truth": (["True", "False"], ["1", "0.0", "tRUE", "2", "yes"]),
    "long numbers": (
        ["123456789012345678", "1e+20"],
        ["123456789012345678.0", "123456789012345679", "1" + "0" * 20],
    ),
    "bands": (
        ["(0, 10]", "[0, 10)", "(10.0, inf]", "(-inf, -0.5]"],
        ["(0.0,10.0]", "[0,1e1)", "(0, 10)", "(10, inf]", "(0 , 10]", "(-inf,-.5]"],
    ),
    "times": (
        ["2024-01-01 00:00:00", "2024-03-01T08:00Z", "1 day, 2:00:00", "3 Days", "x"],
        [
            *["2024-01-01", "2024Q1", "2024-01", "2023-12-32", "2024-02-30T08:00Z"],
            *["2024-03-01 09:30+01:30", "2024-03-01 08:00", "26:00", "3 days"],
        ],
    ),
}
AWKWARD = [
    *[
        "",
        " ",
        "\n",
        "\uffff",
        "a \uffff",
        "a\0b",
        "😀",
        "٣",
        "\u0131nf",
        ".",
        "-",
        "e",
    ],
    *["(1e999, 2]", "(,]", "1e", "+"],
    *["0000-01-01", "9999-99-99", "00:00:00." + "0" * 400 + "1", "A b " * 300],
]


@pytest.mark.parametrize("case", SPELLINGS)
def test_text_is_the_level_of_its_name_or_else_the_only_one_of_its_meaning(case):
    levels, others = SPELLINGS[case]
    texts = [each for text in levels + others for each in respellings(text or "")]
    assert_read_alike(texts + AWKWARD, LEVELS, levels)


def test_a_numeral_beyond_float64_is_unseen_and_raises_nothing():
    texts = ["1e999", "-1e-999", "4e-320", "9" * 400, "0." + "0" * 400 + "1"]
    assert_read_alike(texts, LEVELS, ["10", "2.5"])


def test_an_unseen_ordered_level_is_missing():
    assert_read_alike(["LOW", " high", "NA", "mid", ""], ORDERED, ["low", "high"])


NAIVE_TEXTS = [
    *["2024-02-29", "1900-03-01", "0001-01-01", "9999-12-31 23:59:59.999999", "NaT"],
    *["1969-12-31T23:59:59,5", " 2024-01-31 08:00\n", "2024-01-31 24:00", "2024-07"],
    *["2024Q4", "2024-Q2", "2024 Q3", "2024-01-31 08:00:00.123456789", ""],
]
ZONED_TEXTS = [
    f"2024-01-31T08:00:05.25{zone}"
    for zone in ["Z", "+00:00", "-03:30", "+0545", "-08", "+00:19:32"]
]


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        (NAIVE, NAIVE_TEXTS),
        (ZONED, [*ZONED_TEXTS, "2024-01-31 08:00 +01:00", "NA"]),
        (DATES, NAIVE_TEXTS + ZONED_TEXTS),
        (DURATIONS, ["8:15", "99:59:59.000001", "1 day", "-2 days +23:00:00", ""]),
    ],
    ids=["naive", "zoned", "both", "durations"],
)
def test_dates_and_durations_are_read_from_text(kind, texts):
    assert_read_alike(texts, kind)


def test_a_malformed_date_that_python_forgives_raises_nothing():
    texts = ["2024-01-31T08:00xZ", "2024-01-31T08:00+010203", "2024-01-31 08:00\0"]
    encoder, both = reader(DATES)
    assert np.isfinite(encoder.encode(texts, None, "cell")).all()
    for runtime in both:
        assert np.isnan(read(runtime, texts)).all()


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (NAIVE, "01/02/2024"),
        (NAIVE, "2024-01-31 08:00Z"),
        (ZONED, "2023-02-29 08:00Z"),
        (ZONED, "2024-01-31 08:00 GMT+01"),
    ],
)
def test_a_date_that_predict_refuses_stops_the_run(kind, text):
    encoder, (evaluator, *sessions) = reader(kind)
    with pytest.raises(ValueError, match="held dates"):
        encoder.encode([text], None, "cell")
    with pytest.raises(IndexError):
        read(evaluator, [text])
    for session in sessions:
        with pytest.raises(Exception, match="Column 'cell' held dates"):
            read(session, [text])


@needs_runtime
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("name", ["letter", "categories"])
def test_memory_for_a_call_does_not_grow_with_the_trees(real_data, name):
    if name == "letter":
        X, y = real_data(name)
    else:
        cells = np.random.default_rng(0).choice([*"abcde"], (5000, 20))
        X = pd.DataFrame(cells).add_prefix("c")
        y = X["c0"]
    few, many = (
        megabytes_to_run(
            make("ForestClassifier", n_estimators=n).fit(X[:200], y[:200]), X[:5000]
        )
        for n in (48, 160)
    )
    assert many < 1.25 * few


def test_trees_use_the_current_operator_even_if_they_are_one_leaf():
    X, y = np.arange(6.0)[:, None], [0, 0, 0, 0, 0, 1]
    forest = make("ForestClassifier").fit(X, y)
    assert {tree.get_n_leaves() for tree in forest.estimators_} == {1, 2}
    exported = forest.to_onnx()
    assert {each.domain: each.version for each in exported.opset_import}[ML] == 5
    used = {node.op_type for node in exported.graph.node if node.domain == ML}
    assert used == {"TreeEnsemble"}
    assert_alike(forest, X)


def test_an_array_is_one_input_whose_missing_values_take_their_own_side():
    rng = np.random.default_rng(0)
    X = 1.7e9 + rng.normal(size=(800, 4))  # float32 tells none of them apart.
    y = X[:, 0] > X[:, 1]
    X[rng.random(X.shape) < 0.2] = np.nan
    forest = make("ForestClassifier", warm_start=True).fit(X[:400], y[:400])
    assert_alike(forest.set_params(n_estimators=40).fit(X[:400], y[:400]), X[400:])


def test_an_array_of_text_is_one_input():
    X, y = mixed_table(200)
    X = X[["few", "many"]].fillna("").to_numpy(object)
    assert_alike(make("ForestRegressor").fit(X, y), X)


def test_ties_between_fractions_fall_as_in_predict():
    rng = np.random.default_rng(0)
    X, y = rng.integers(12, size=(600, 2)).astype(float), rng.integers(2, size=600)
    forest = skoob.ForestClassifier(4, random_state=0).fit(X, y)
    assert np.isclose(forest.predict_proba(X), 0.5).any()
    assert_alike(forest, X, reference_rows=None)


def test_every_kind_of_column_is_read_as_the_manual_says():
    rng = np.random.default_rng(0)
    days = rng.integers(1000, size=300)
    X = pd.DataFrame(
        {
            "label": pd.Categorical(
                rng.choice(["S", "M", "L", None], 300), [*"SML"], True
            ),
            "t0": pd.Categorical(rng.integers(5, size=300)),
            "when": pd.to_datetime(days, unit="D"),
            "wait": pd.to_timedelta(rng.integers(99, size=300), unit="s"),
            "flag": rng.random(300) < 0.5,
            "empty": np.nan,
        }
    )
    forest = make("ForestClassifier").fit(X, rng.integers(2, size=300))
    X["label"] = X["label"].astype(object).mask(X.index < 20, "XL")
    assert_alike(forest, X)


def test_polars_and_numbered_columns_get_an_input_each():
    X, y = mixed_table(100)
    frame = pl.from_pandas(X)
    assert_alike(make("ForestRegressor").fit(frame, y), frame, X)
    X.columns = range(4)
    assert_alike(make("ForestRegressor").fit(X, y), X)


@pytest.mark.parametrize("labels", [[-1, 1], [False, True], [2.0, 7.0], ["é", "b"]])
def test_labels_keep_their_type(labels):
    X, y = np.arange(2.0)[:, None], np.array(labels)
    for runtime in runtimes(skoob.TreeClassifier().fit(X, y).to_onnx()):
        predicted = runtime.run(None, {"X": X})[0].tolist()
        assert list(map(repr, predicted)) == list(map(repr, labels))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([["a", 1.0], ["b", 2.0]], [0, 1], "column 0 holds text or dates beside"),
        (pd.DataFrame({"s": ["", None, "a"]}), [0, 1, 1], "'s' holds both"),
        (pd.DataFrame({"": [1, 2]}), [0, 1], "'' cannot name"),
        ([[1], [2]], np.array([0, 2**63], np.uint64), "no type for labels"),
    ],
)
def test_what_onnx_cannot_express_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        skoob.TreeClassifier().fit(X, y).to_onnx()


def test_many_classes_are_refused_before_their_memory_is_spent():
    y = np.arange(1800).repeat(5)
    forest = skoob.ForestClassifier(splitter="random", oob_score=False, random_state=0)
    forest.fit(y[:, None].astype(float), y)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"values 2,\d\d\d MB.*merge rare classes"):
            forest.to_onnx()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize("bulk", ["splits", "categories", "curves", "labels"])
def test_the_size_guard_counts_the_whole_file(monkeypatch, bulk):
    X, y = mixed_table(600)
    model = make("ForestRegressor")
    if bulk == "categories":
        X["many"] = [f"{'long name ' * 9}{n % 200}" for n in range(600)]
    elif bulk == "curves":
        model, y = make("UnderBaggingClassifier", calibration="isotonic"), X["many"]
    elif bulk == "labels":
        model, y = make("TreeClassifier"), X["many"] * 1000
    size = model.fit(X, y).to_onnx().ByteSize()
    limit = "skoob._interop.onnx.export._MOST_BYTES"
    monkeypatch.setattr(limit, size - 1)
    with pytest.raises(ValueError, match="raise min_samples_leaf"):
        model.to_onnx()
    monkeypatch.setattr(limit, 1.1 * size)
    assert model.to_onnx().ByteSize() == size


def test_a_wrapper_that_calibrates_exports_its_own_probabilities():
    X, y = mixed_table(300)
    model = make("OOBConformalClassifier").fit(X, y > 2)
    assert not np.allclose(model.predict_proba(X), model.estimator_.predict_proba(X))
    assert_alike(model, new_rows())
