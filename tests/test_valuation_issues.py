"""Wrong labels as the scorer finds them, and the votes that it finds them by."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score, f1_score
from sklearn.neighbors import KNeighborsClassifier

from skoob import (
    BaggedClassifier,
    DataOOBScorer,
    ForestClassifier,
    ForestRegressor,
    UnderBaggingClassifier,
)
from skoob._core.members import vote
from skoob._data import read_training_set
from skoob.valuation._leaf_mates import add_leaf_mate_votes
from tests.test_values import table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def mate_votes(ensemble, data):
    sums = np.zeros((data.n_rows, data.n_outputs))
    for members, draw_bags in ensemble._ensemble.batches(data.n_rows, None):
        add_leaf_mate_votes(vote(members, data.table, draw_bags()), data, sums)
    return sums


def flipped(y, share, seed=0):
    rng, n_classes = np.random.default_rng(seed), y.max() + 1
    steps = rng.integers(1, n_classes, len(y)) * (rng.random(len(y)) < share)
    return (y + steps) % n_classes


@pytest.mark.twin
@given(st.integers(2, 4), st.booleans(), st.booleans(), st.integers(0, 99))
def test_leaf_mate_votes_equal_a_naive_twin(n_classes, weighted, grouped, seed):
    X, y = table(40, n_classes, seed)
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 3, 40) if weighted else None
    groups = rng.integers(12, size=40) if grouped else np.arange(40)
    data = read_training_set(X, y, weights, groups if grouped else None, classify=True)
    forest = ForestClassifier(4, min_samples_leaf=2, random_state=seed)
    forest.fit(X, y, weights, data.groups)
    expected = np.zeros((40, n_classes))
    trees = (
        forest.estimators_,
        forest.apply(X).T,
        forest._ensemble.bags.draw(0, 4).out_of_bag,
    )
    for tree, leaves, out in zip(*trees, strict=True):
        shares = tree.predict_proba(X)
        for row in np.flatnonzero(out):
            near = (
                out & (leaves == leaves[row]) & (groups != groups[row]) & (leaves > 0)
            )
            mates = np.bincount(y[near], data.row_weights[near], n_classes)
            expected[row] += (mates + 0.4 * shares[row]) / np.sqrt(1 + mates.sum())
    assert_allclose(mate_votes(forest, data), expected, atol=1e-12)


@pytest.mark.parametrize("row", range(3))
def test_a_rows_votes_do_not_depend_on_its_label(row):
    (X, y), sums = table(), []
    for labels in (y, np.where(np.arange(120) == row, 1 - y, y)):
        forest = ForestClassifier(20, stratify=False, random_state=0).fit(X, labels)
        data = read_training_set(X, labels, None, None, classify=True)
        sums.append(mate_votes(forest, data))
    assert sums[0][row].any()
    assert_array_equal(sums[0][row], sums[1][row])


def test_a_groups_votes_do_not_depend_on_its_labels():
    (X, y), groups = table(), np.arange(120) % 20
    sums = []
    for labels in (y, np.where(groups == 0, 1 - y, y)):
        forest = ForestClassifier(20, random_state=0).fit(X, labels, groups=groups)
        data = read_training_set(X, labels, None, groups, classify=True)
        sums.append(mate_votes(forest, data))
    assert_array_equal(sums[0][groups == 0], sums[1][groups == 0])
    assert (sums[0] != sums[1]).any()


def test_members_without_leaves_cast_ordinary_votes():
    X, y = table()
    bagged = BaggedClassifier(KNeighborsClassifier(), 20, random_state=0).fit(X, y)
    sums = mate_votes(bagged, read_training_set(X, y, None, None, classify=True))
    assert_allclose(sums / sums.sum(axis=1)[:, None], bagged.oob_decision_function_)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_flipped_labels_are_found_and_mended(n_classes):
    X, truth = table(1000, n_classes)
    X, y = X + truth[:, None], flipped(truth, 0.1)
    scorer = DataOOBScorer(n_estimators=100, random_state=0).fit(X, y)
    assert f1_score(y != truth, scorer.label_issues_) > 0.8
    assert scorer.noise_rate_ == pytest.approx(0.1, abs=0.04)
    assert np.mean(scorer.suggested_labels_ == truth) > 0.95


@pytest.mark.parametrize("rate", [0.1, 0.2])
def test_flips_that_go_one_way_are_found(rate):
    scores = []
    for seed in range(3):
        X, truth = table(2000, 2, seed)
        y = np.minimum(truth, flipped(truth, rate, seed + 1))
        scorer = DataOOBScorer(None, 100, random_state=seed).fit(X + truth[:, None], y)
        scores.append(f1_score(y != truth, scorer.label_issues_))
    assert np.mean(scores) > 0.8


def test_flipped_labels_are_found_with_balanced_bags():
    X, _ = table(1500)
    truth = (np.arange(1500) < 100).astype(int)
    X, y = X + 3 * truth[:, None], flipped(truth, 0.05)
    scorer = DataOOBScorer(UnderBaggingClassifier(), random_state=0).fit(X, y)
    assert f1_score(y != truth, scorer.label_issues_) > 0.8


def test_flipped_labels_are_found_by_members_that_are_not_trees():
    X, truth = table(600, 3)
    X, y = X + truth[:, None], flipped(truth, 0.1)
    scorer = DataOOBScorer(KNeighborsClassifier(), 30, random_state=0).fit(X, y)
    assert f1_score(y != truth, scorer.label_issues_) > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_the_range_holds_a_low_rate_in_many_rows_of_adult(real_data, seed):
    X, labels = real_data("adult")
    rows = np.random.default_rng(seed).permutation(len(X))[:8000]
    truth = np.unique(labels, return_inverse=True)[1][rows]
    y = flipped(truth, 0.05, seed)
    scorer = DataOOBScorer(None, 100, random_state=seed).fit(X.iloc[rows], y)
    low, high = scorer.noise_rate_range_
    assert low <= np.mean(y != truth) <= high < 0.15


def test_issues_rank_flips_in_adult_better_than_values_do(real_data):
    X, labels = real_data("adult")
    truth = np.unique(labels[:2000], return_inverse=True)[1]
    y = flipped(truth, 0.1)
    scorer = DataOOBScorer(random_state=0).fit(X[:2000], y)
    ours, plain = (
        average_precision_score(y != truth, ranking)
        for ranking in (scorer.issue_proba_, -scorer.values_)
    )
    assert ours > plain + 0.03


def test_a_small_clean_class_has_the_lowest_values_but_is_not_blamed():
    X, y = make_classification(1000, weights=[0.9], flip_y=0, random_state=0)
    scorer = DataOOBScorer(random_state=0).fit(X, y)
    assert y[np.argsort(scorer.values_)[:30]].mean() > 0.5
    assert y[np.argsort(scorer.class_percentiles_)[:30]].sum() == 3
    assert scorer.label_issues_[y == 1].mean() < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_labels_that_nothing_predicts_are_not_flagged(seed):
    X, y = table(400, 5, seed)
    with pytest.warns(UserWarning, match="cannot tell"):
        scorer = DataOOBScorer(None, 100, random_state=0).fit(X - y[:, None], y)
    assert not scorer.label_issues_.any()
    assert_array_equal(scorer.suggested_labels_, y)


def test_outlying_targets_are_flagged():
    X, _ = table(500)
    truth = X[:, 0] + X[:, 1]
    y = truth + 15 * (np.arange(500) < 5)
    scorer = DataOOBScorer(ForestRegressor(min_samples_leaf=5), random_state=0)
    scorer.fit(X, y)
    assert scorer.label_issues_[:5].all()
    assert scorer.label_issues_[5:].mean() < 0.05
    assert_allclose(scorer.suggested_labels_[:5], truth[:5], atol=3)
