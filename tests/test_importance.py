"""What importances and p-values say, for each kind of member and table."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import skoob
from skoob import ForestClassifier, ForestRegressor, OOBPermutationImportance
from skoob._core import members
from tests.checks import bagged_checks

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FIGURES = ("importances_mean_", "importances_std_", "class_importances_", "pvalues_")


def make_data(n_rows=300, n_columns=5, positives=0.5):
    """Only column 1 is real."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    signal = X[:, 1] + rng.normal(size=n_rows) / 2
    return X, (signal > np.quantile(signal, 1 - positives)).astype(int)


def fit(X, y, estimator=None, n_estimators=20, groups=None, **arguments):
    model = OOBPermutationImportance(estimator, n_estimators, random_state=0)
    return model.set_params(**arguments).fit(X, y, groups=groups)


def assert_same(one, other, tolerance=0):
    for name in FIGURES:
        np.testing.assert_allclose(
            getattr(one, name), getattr(other, name), rtol=0, atol=tolerance
        )


@bagged_checks(
    [
        OOBPermutationImportance(ForestRegressor(4), aggregate="ensemble"),
        OOBPermutationImportance(RidgeClassifier(), 2, threshold="median"),
    ]
)
def test_it_passes_the_checks(estimator, check):
    check(estimator)


def test_the_loans_top_three_are_rangers(real_data):
    model = fit(*real_data("loan_data"), ForestClassifier(max_features=4), 60)
    top = ["borrower_score", "grade", "payment_inc_ratio"]
    assert list(model.to_frame().feature[:3]) == top


def test_the_default_metric_sees_a_rare_class_that_accuracy_misses():
    X, y = make_data(2000, positives=0.03)
    forest = ForestClassifier(min_samples_leaf=10)
    model, plain = fit(X, y, forest, 100), fit(X, y, forest, 100, scoring="accuracy")
    assert model.importances_mean_.argmax() == 1
    assert model.importances_mean_[1] > 5 * plain.importances_mean_[1]


@pytest.mark.parametrize("estimator", [None, RandomForestClassifier()], ids=str)
def test_continuous_noise_fools_impurity_but_not_permutation(estimator):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=2000), rng.normal(size=2000)])
    model = fit(X, X[:, 0].astype(bool) ^ (rng.random(2000) < 0.25), estimator)
    assert model.impurity_importances_[1] > 0.6
    assert abs(model.importances_mean_[1]) < 0.02 < 0.1 < model.importances_mean_[0]


@pytest.mark.parametrize(
    "estimator",
    [
        BaggingClassifier(max_features=0.5),
        BaggingClassifier(bootstrap_features=True),
        BaggingClassifier(RidgeClassifier(), max_features=0.5),
        skoob.UnderBaggingClassifier(),
        skoob.UnderBaggingClassifier(ForestClassifier(2)),
        DecisionTreeClassifier(),
    ],
    ids=str,
)
@pytest.mark.parametrize("aggregate", ["member", "ensemble"])
def test_each_kind_of_ensemble_finds_the_real_column(estimator, aggregate):
    model = fit(*make_data(positives=0.3), estimator, aggregate=aggregate)
    assert model.importances_mean_.argmax() == model.pvalues_.argmin() == 1
    assert model.pvalues_[1] < 0.001
    if isinstance(getattr(estimator, "estimator", None), RidgeClassifier):
        assert not hasattr(model, "impurity_importances_")
    else:
        assert model.impurity_importances_.argmax() == 1


@pytest.mark.parametrize("forest", [ForestClassifier, RandomForestClassifier])
def test_a_frozen_forest_gives_the_figures_of_a_fresh_one(forest):
    X, y = make_data()
    frozen = FrozenEstimator(forest(20, random_state=0).fit(X, y))
    assert_same(fit(X, y, frozen), fit(X, y, forest()))
    reseeded = fit(X, y, frozen, random_state=1)
    assert (reseeded.importances_mean_ != fit(X, y, frozen).importances_mean_).all()


@pytest.mark.parametrize("aggregate", ["member", "ensemble"])
def test_batches_and_workers_change_nothing(aggregate, monkeypatch):
    X, y = make_data()
    arguments = {"scoring": "neg_log_loss", "n_repeats": 2, "aggregate": aggregate}
    model = fit(X, y, ForestClassifier(max_depth=5), **arguments)
    monkeypatch.setattr("skoob._core.ensemble._CELLS_PER_BATCH", 4000)
    with joblib.parallel_config(backend="threading"):
        other = fit(X, y, ForestClassifier(max_depth=5), n_jobs=2, **arguments)
    assert_same(model, other)


def test_the_kernel_and_the_trees_own_predict_agree(monkeypatch):
    X, y = make_data()
    X = sparse.csr_array(np.maximum(X, 0))
    compiled = fit(X, y, RandomForestClassifier(max_depth=3), 5)
    monkeypatch.setattr(members, "is_plain_tree", lambda _: False)
    assert_same(compiled, fit(X, y, RandomForestClassifier(max_depth=3), 5), 1e-12)


@pytest.mark.parametrize("estimator", [None, LogisticRegression()], ids=str)
def test_containers_and_labels_change_nothing(estimator):
    X, y = make_data()
    expected = fit(X, y, estimator, 3)
    repeated_index = pd.DataFrame(X, index=np.arange(len(X)) % 7)
    for table in (X.tolist(), repeated_index, pl.DataFrame(X), sparse.csc_matrix(X)):
        assert_same(fit(table, np.array(["no", "yes"])[y], estimator, 3), expected)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_pipeline_is_judged_by_original_column(library):
    X, y = make_data()
    table = library.DataFrame(
        {"noise": X[:, 0], "sign": np.where(X[:, 1] > 0, "+", "-")}
    )
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["sign"]), remainder="passthrough"
    )
    frame = fit(table, y, make_pipeline(encode, RidgeClassifier()), 3).to_frame()
    assert isinstance(frame, library.DataFrame)
    assert list(frame["feature"]) == ["sign", "noise"]
    assert list(frame["qvalue"] < 0.1) == [True, False]


def test_noise_is_seldom_significant():
    assert (fit(*make_data(500, 300), None, 200).pvalues_ < 0.05).mean() < 0.06


def test_with_groups_copying_rows_adds_no_evidence():
    X, y = make_data(40, 60)
    X, y, groups = X.repeat(20, axis=0), y.repeat(20), np.arange(40).repeat(20)
    X = X + np.random.default_rng(0).normal(0, 0.01, X.shape)  # Or skoob would notice.
    assert (fit(X, y, None, 100).pvalues_ < 0.05).mean() > 0.5
    assert (fit(X, y, None, 100, groups).pvalues_ < 0.05).mean() < 0.06


def test_two_copies_as_a_group_count_as_much_as_the_column_alone():
    X, y = make_data(1000)
    twice, forest = np.column_stack([X, X[:, 1]]), ForestClassifier(max_features=None)
    alone = fit(X, y, forest).importances_mean_[1]
    each = fit(twice, y, forest).importances_mean_[[1, 5]]
    both = fit(twice, y, forest, feature_groups=[[1, 5]]).importances_mean_[1]
    assert both > each.max()
    assert both == pytest.approx(alone, rel=0.15)


def test_correlated_columns_are_grouped_by_their_ranks():
    X, y = make_data()
    table = pd.DataFrame(X, columns=list("abcde")).assign(
        falling=-np.exp(3 * X[:, 1]), constant=1, empty=np.nan, text=list("uvw") * 100
    )
    table.loc[::10, "b"] = np.nan
    model = fit(table, y, feature_groups="correlated")
    assert list(model.column_features_) == [0, 1, 2, 3, 4, 1, 5, 6, 7]
    assert model.feature_names_[1] == "b + falling"


def test_a_huge_target_has_finite_figures():
    X, _ = make_data()
    model = fit(X, X[:, 1] * 1e99, ForestRegressor())
    assert np.isfinite(model.importances_std_).all()
    assert model.pvalues_[1] < 0.001


def test_members_that_lack_a_class_are_left_out_of_roc_auc():
    X, y = make_data(100, positives=0.02)
    assert np.isfinite(fit(X, y, scoring="roc_auc").importances_mean_).all()


def test_a_saved_model_is_the_same_and_holds_no_rows():
    X, y = make_data()
    model = fit(X, y, feature_groups={"pair": [0, 1]}, max_features=1)
    saved = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert {name.split(".")[-1] for name in trusted if "skoob" in name} <= {
        *skoob.__all__
    }
    assert X[0].tobytes() not in pickle.dumps(model)
    for loaded in (pickle.loads(pickle.dumps(model)), skops.io.loads(saved, trusted)):
        pd.testing.assert_frame_equal(loaded.to_frame(), model.to_frame())


def test_verbose_shows_a_bar_for_each_pass(capsys):
    fit(*make_data(), aggregate="ensemble", n_repeats=2, verbose=1)
    shown = capsys.readouterr().err
    assert "Permuting: 100%" in shown
    assert "Pooling: 100%" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feature_groups": [0, 1]}, "must be a list of columns"),
        ({"feature_groups": [["age"]]}, "'age', which is not a column"),
        ({"feature_groups": [[0, 5]]}, "5, which is not a column"),
        ({"feature_groups": [[0, 1], [1, 2]]}, "'x1' in two groups"),
        ({"threshold": "2*max"}, "'threshold' parameter"),
        ({"max_features": lambda X: 0.5}, r"max_features\(X\)"),
        ({"scoring": "roc_auc"}, "roc_auc"),
        ({"scoring": lambda model, X, y: np.nan}, "is undefined"),
        ({"estimator": ForestClassifier(bootstrap=False)}, "no row is out of bag"),
    ],
)
def test_a_bad_argument_is_named_and_leaves_the_earlier_model(arguments, message):
    X, y = make_data()
    model = fit(X, y)
    before = model.importances_mean_
    with pytest.raises(ValueError, match=message):
        model.set_params(**arguments).fit(X, np.arange(len(y)) % 3)
    assert model.importances_mean_ is before


def test_a_large_group_gets_a_short_name():
    X = np.random.default_rng(0).normal(size=(60, 200))
    model = fit(X, X[:, 0] > 0, feature_groups=[range(4), range(4, 200)])
    assert list(model.feature_names_) == [
        "x0 + x1 + x2 + x3",
        "x4 + x5 + x6 + 193 more",
    ]
