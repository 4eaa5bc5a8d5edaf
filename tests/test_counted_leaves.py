"""The default members of under-bagging, and its probabilities on the true scale."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB

import skoob
from skoob import UnderBaggingClassifier
from skoob._engine.trees.statistics import node_statistics
from skoob.tree._counted import RATIOS, thin_majority
from tests.cases import noise, signal
from tests.saved_models.write import HERE, training_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")
seeds = st.integers(0, 2**16)


@pytest.mark.twin
@given(seeds, st.booleans())
def test_a_tree_grows_on_its_minority_and_a_multiple_of_it(seed, flipped):
    X, y = noise(200, positives=0.05)
    labels = y ^ flipped
    model = UnderBaggingClassifier(None, 6, random_state=seed).fit(X, labels)
    bags = model._ensemble.bags.draw(0, 6)
    grown, rest, _ = thin_majority(bags, labels)
    assert_array_equal(grown + rest, bags.counts)
    assert_array_equal(bags.counts == 0, bags.out_of_bag)
    assert set(bags.counts @ y) == set(grown @ y) == {8}
    assert set(bags.counts @ (1 - y)) == {152}
    assert set(grown @ (1 - y)) <= set(np.minimum(8 * RATIOS, 152))


def test_a_large_table_is_counted_in_part_and_evenly():
    X, y = noise(200_000, positives=0.005)
    bags = (
        UnderBaggingClassifier(None, 1, random_state=0)
        .fit(X, y)
        ._ensemble.bags.draw(0, 20)
    )
    grown, rest, _ = thin_majority(bags, y)
    assert (grown + rest <= bags.counts).all()
    assert set(grown @ (1 - y)) == {800, 4800, 2**14}
    assert 2**15 < rest.sum(axis=1).min() <= rest.sum(axis=1).max() <= 2**16
    by_place = rest.reshape(20, 10, -1).mean(axis=(0, 2))
    assert_allclose(by_place, by_place.mean(), rtol=0.02)


def test_every_row_of_a_class_is_as_likely_to_be_left_out_or_grown_on():
    X, y = noise(40, positives=0.125)
    bags = UnderBaggingClassifier(random_state=0).fit(X, y)._ensemble.bags.draw(0, 4000)
    assert_allclose(bags.out_of_bag.mean(axis=0), 0.2, atol=4 * 0.4 / np.sqrt(4000))
    grown = thin_majority(bags, y)[0].mean(axis=0)[y == 0]
    assert_allclose(grown, grown.mean(), atol=4 * 0.5 / np.sqrt(4000))


@pytest.mark.twin
@given(seeds, st.sampled_from(["gini", "entropy"]), st.booleans())
def test_a_leaf_counts_the_rows_of_its_bag_halfway_to_equal_classes(
    seed, criterion, flipped
):
    X, y = signal(120, positives=0.1, gap=1)
    y, weights = y ^ flipped, np.random.default_rng(seed).integers(4, size=120) + y
    model = UnderBaggingClassifier(None, 3, random_state=seed)
    model.set_params(estimator__criterion=criterion).fit(X, y, weights)
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        leaves = tree.apply(X[rows])
        totals = np.zeros((leaves.max() + 1, 2))
        np.add.at(totals, (leaves, y[rows]), weights[rows])
        totals = (totals / np.sqrt(totals.sum(axis=0).clip(1)))[leaves]
        shares = totals / totals.sum(axis=1, keepdims=True)
        assert_allclose(tree.predict_proba(X[rows]), shares, rtol=1e-5)
        impurities = 1 - (shares**2).sum(axis=1)
        if criterion == "entropy":
            impurities = entropy(shares, base=2, axis=1)
        found = node_statistics(tree._trees, 0).impurities[leaves]
        assert_allclose(found, impurities, atol=1e-5)


@pytest.mark.parametrize("kind", ["rows", "groups", "copies", "counts"])
def test_no_member_that_judges_a_row_has_used_its_label(kind):
    X, y = noise(240, positives=0.1)
    units, weights = np.arange(240) // (1 if kind == "rows" else 3), None
    if kind == "copies":
        X, y = X[units], y[units]
    elif kind == "counts":
        units, y = np.arange(240) // 2, np.arange(240) % 2 * (np.arange(240) < 40)
        units[40:] = np.arange(40, 240)
        X, weights = X[units], 1 + np.arange(240) % 5
    data = weights, units if kind == "groups" else None
    before = UnderBaggingClassifier(None, 30, calibration=None, random_state=0)
    before.fit(X, y, *data)
    for unit in [*units[y == 1][:3], *units[y == 0][-3:]]:
        own, after = units == unit, clone(before)
        after._plan_bags = lambda data, seed: before._ensemble.bags
        after.fit(X, y ^ own, *data)
        votes = before.oob_decision_function_, after.oob_decision_function_
        assert_array_equal(votes[0][own], votes[1][own])
        # Importance and data values read the same members, on the same rows.
        members = before.estimators_, after.estimators_, before.estimators_samples_
        for old, new, rows in zip(*members, strict=True):
            if not own[rows].any():
                assert_array_equal(old.predict_proba(X), new.predict_proba(X))
        assert not np.array_equal(*votes, equal_nan=True)


def test_counted_leaves_give_nothing_away_to_importance_or_data_values():
    X, y = noise(2000, positives=0.05)
    model = FrozenEstimator(UnderBaggingClassifier(random_state=0).fit(X, y))
    importance = skoob.OOBPermutationImportance(model, threshold=0.0).fit(X, y)
    assert importance.pvalues_.min() > 0.05 / 4
    values = skoob.DataOOBScorer(model, point_score="probability").fit(X, y).values_
    assert roc_auc_score(y, np.where(y, values, 1 - values)) < 0.5 + 3 * 0.03


@pytest.mark.parametrize(
    "arguments",
    [
        {"sampling_strategy": 1.0},
        {"estimator": GaussianNB()},
        {"estimator": skoob.TreeClassifier(class_weight={1: 2})},
        {"estimator": skoob.TreeClassifier(monotonic_cst=[1, 0, 0, 0])},
    ],
    ids=str,
)
def test_bags_hold_equal_classes_where_leaves_are_not_counted(arguments):
    X, y = noise(500, positives=0.1)
    model = UnderBaggingClassifier(**arguments).fit(X, y)
    assert {tuple(np.bincount(y[r])) for r in model.estimators_samples_} == {(40, 40)}


def test_the_default_ranks_better_than_equal_classes():
    X, y = signal(24_000, positives=0.02, gap=2.5)
    X[:, 1] *= 1 - 0.9 * y
    scores = [
        average_precision_score(y[4000:], model.predict_proba(X[4000:])[:, 1])
        for strategy in ("auto", 1.0)
        for model in [
            UnderBaggingClassifier(sampling_strategy=strategy, random_state=0)
        ]
        if model.fit(X[:4000], y[:4000])
    ]
    assert scores[0] > scores[1]


@pytest.mark.parametrize("member", [None, GaussianNB()])
def test_by_default_probabilities_are_true_and_the_minority_is_found(member):
    X, y = signal(8000, positives=0.1)
    model = UnderBaggingClassifier(member, random_state=0).fit(X[:3000], y[:3000])
    shares, predicted = model.predict_proba(X[3000:])[:, 1], model.predict(X[3000:])
    assert shares.mean() == pytest.approx(0.1, abs=0.015)
    assert recall_score(y[3000:], predicted, average=None).min() > 0.78  # at best 0.84
    assert_array_equal(predicted, shares >= model.threshold_)


@pytest.mark.parametrize("gap", [0, 2, 50])
@pytest.mark.parametrize("strategy", ["auto", 1.0])
def test_three_positives_keep_the_ranking_and_about_their_rate(strategy, gap):
    rng, y, rates = np.random.default_rng(0), np.arange(300) < 3, []
    for seed in range(10):
        X, new = rng.normal(size=(2, 300, 2)) + gap * y[:, None]
        model = UnderBaggingClassifier(sampling_strategy=strategy, random_state=seed)
        shares = model.fit(X, y).predict_proba(new)[:, 1]
        votes = model._mean_outputs(new)[:, 1]
        assert_allclose(roc_auc_score(y, shares), roc_auc_score(y, votes))
        assert 0 < shares.min() <= shares.max() < 1
        assert gap < 50 or (model.predict(new) == y).mean() > 0.98
        assert gap < 50 or (shares[y].min() > 0.5 and model.predict(new)[y].all())
        rates.append(shares.mean())
    assert 0.005 < np.mean(rates) < 0.02


@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic"])
@pytest.mark.parametrize(
    ("sizes", "arguments"),
    [
        ((1, 1), {}),
        ((300, 1), {}),
        ((300, 30, 1), {}),
        ((300, 30), {"n_estimators": 1}),
        ((300, 30), {"n_estimators": 2, "sampling_strategy": 1.0}),
        ((300, 30), {"minority_fraction": 1.0}),
        ((30, 30), {"minority_fraction": 1.0}),
        ((300, *[8] * 30), {}),
    ],
    ids=str,
)
def test_calibration_copes_with_few_votes_or_none(sizes, arguments, calibration):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X, new = np.random.default_rng(0).normal(size=(2, len(y), 4))
    model = UnderBaggingClassifier(calibration=calibration, random_state=0, **arguments)
    shares = model.fit(X, y).predict_proba(new)
    assert_allclose(shares.sum(axis=1), 1)
    assert len(y) == 2 or shares[:, 0].mean() == pytest.approx((y == 0).mean(), abs=0.1)


def test_a_class_of_weight_zero_is_never_predicted():
    X, y = signal(100, positives=0.2)
    model = UnderBaggingClassifier(random_state=0).fit(X, y, 1 - y)
    assert not model.predict(X).any()
    assert model.predict_proba(X)[:, 1].max() < 1e-6


def test_it_selects_columns_as_a_balanced_forest_does():
    X, y = signal(600, positives=0.1)
    model = UnderBaggingClassifier(None, 60, random_state=0)
    for selector in (RFE(model, n_features_to_select=1), SelectFromModel(model)):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [0]
    assert model.fit(X, y).apply(X).shape == (600, 60)
    other = UnderBaggingClassifier(GaussianNB()).fit(X, y)
    assert not hasattr(other, "apply")
    assert not hasattr(other, "feature_importances_")


def test_shap_values_add_up_to_the_counted_votes():
    X, y = signal(300, positives=0.1)
    model = UnderBaggingClassifier(calibration=None, random_state=0).fit(X, y)
    totals = model.shap_values(X[:20]).sum(axis=1) + model.expected_value_
    assert_allclose(totals, model.predict_proba(X[:20]), atol=1e-9)


@pytest.mark.parametrize("text", [False, True])
def test_proximities_give_the_counted_votes(text):
    X, y = signal(600, positives=0.07)
    if text:
        X = pd.DataFrame(X).add_prefix("x").assign(k=(np.arange(600) % 40).astype(str))
    model = UnderBaggingClassifier(calibration=None, random_state=0)
    fitted = skoob.OOBProximity(model).fit(X, y)
    votes = fitted.estimator_.oob_decision_function_[:, 1]
    assert_allclose(fitted.oob_proximities_ @ y, votes, atol=1e-6)


def test_a_released_model_grows_more_members_of_its_own_kind():
    X, y = training_rows("UnderBaggingClassifier")
    model = pickle.loads((HERE / "format_1/UnderBaggingClassifier.pickle").read_bytes())
    model.set_params(warm_start=True, n_estimators=model.n_estimators + 5).fit(X, y)
    assert (model.estimator, model.calibration, model.threshold) == (None, None, None)
    settings = {(tree.criterion, tree.max_features) for tree in model.estimators_}
    assert settings == {("gini", "sqrt")}
    assert all(2 * (y[r] == "yes").sum() == len(r) for r in model.estimators_samples_)
