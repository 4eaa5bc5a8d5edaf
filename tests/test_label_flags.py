"""Flags that can be acted on: few on clean data, and a list of the rows to check."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import f1_score, roc_auc_score

from skoob import DataOOBPruner, DataOOBScorer, ForestRegressor, TreeClassifier
from tests.saved_models.write import HERE
from tests.test_valuation_issues import flipped
from tests.test_values import table

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*cannot tell wrong labels", "error::RuntimeWarning"
)


def columns(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 5)), rng


def regression(seed=0, **arguments):
    return DataOOBScorer(ForestRegressor(**arguments), random_state=seed)


CLEAN_TARGETS = {
    "rare counts": lambda x, rng: rng.poisson(0.1 * np.exp(0.5 * x)),
    "large counts": lambda x, rng: rng.poisson(5 * np.exp(x)),
    "many zeros": lambda x, rng: rng.binomial(1, 0.1, len(x)) * rng.lognormal(x + 5),
    "foreseen zeros": lambda x, rng: rng.binomial(1, expit(4 * x)) * rng.lognormal(x),
    "skew": lambda x, rng: rng.lognormal(x, 1.5),
    "heavy tails": lambda x, rng: x + rng.standard_t(2, len(x)),
    "a cap": lambda x, rng: np.minimum(rng.normal(x, 0.2), 0),
    "ratings": lambda x, rng: np.clip(rng.normal(x + 3, 0.5).round(), 1, 5),
    "no error": lambda x, rng: x,
}


@pytest.mark.parametrize("shape", CLEAN_TARGETS)
def test_pruning_leaves_a_clean_target_of_any_shape_as_it_is(shape):
    X, rng = columns(2000)
    y = CLEAN_TARGETS[shape](X[:, 0], rng)
    kept = DataOOBPruner(regression()).fit_resample(X, y)[1]
    assert len(kept) >= 0.99 * len(y)
    assert kept.mean() == pytest.approx(y.mean(), abs=0.02 * y.std())


@pytest.mark.parametrize("seed", range(3))
def test_classes_that_overlap_are_not_flagged_and_it_says_so(seed):
    X, rng = columns(2000, seed)
    y = rng.binomial(1, expit(0.3 * X[:, 0]))
    with pytest.warns(UserWarning, match="cannot tell.*from 0% to"):
        scorer = DataOOBScorer(random_state=seed).fit(X, y)
    assert scorer.label_issues_.mean() <= 0.02
    assert len(np.unique(scorer.issue_proba_)) > 1000


@pytest.mark.parametrize("seed", range(3))
def test_a_class_that_is_likely_nowhere_is_not_flagged(seed):
    X, rng = columns(2000, seed)
    X[:, 0] = X[:, 0] > 0
    y = rng.binomial(1, 0.05 + 0.25 * X[:, 0])
    scorer = DataOOBScorer(random_state=seed).fit(X, y)
    assert scorer.label_issues_.mean() <= 0.02
    assert scorer.noise_rate_range_[0] == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_sixth_of_the_rows_that_no_column_predicts_is_not_flagged(seed):
    X, rng = columns(1000, seed)
    y = rng.permutation(1000) < 180
    assert DataOOBScorer(random_state=seed).fit(X, y).label_issues_.mean() < 0.02


@pytest.mark.parametrize("n_rows", [500, 2000])
@pytest.mark.parametrize("seed", range(3))
def test_labels_drawn_from_a_logistic_curve_are_not_flagged(seed, n_rows):
    X, rng = columns(n_rows, seed)
    y = rng.binomial(1, expit(X[:, 0]))
    scorer = DataOOBScorer(random_state=seed).fit(X, y)
    assert scorer.label_issues_.mean() <= 0.02
    assert scorer.noise_rate_range_[0] == 0


@pytest.mark.parametrize(("seed", "share"), list(enumerate([0.08, 0.1, 0.12])))
def test_a_random_third_class_is_ranked_but_neither_flagged_nor_pruned(seed, share):
    X, rng = columns(1000, seed)
    y = np.where(rng.random(1000) < share, 2, X[:, 0] > 0)
    pruner = DataOOBPruner(random_state=seed).fit(X, y)
    scorer, third = pruner.scorer_, y == 2
    assert not scorer.label_issues_[third].any()
    assert third[pruner.sample_indices_].sum() == third.sum()
    assert scorer.noise_rate_range_[0] == 0
    assert scorer.noise_rate_range_[1] > third.mean()
    assert roc_auc_score(third, scorer.issue_proba_) > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_a_minority_that_is_predictable_in_part_is_not_flagged(seed):
    X, rng = columns(2000, seed)
    y = rng.binomial(1, expit(X[:, 0] - 2))
    assert DataOOBScorer(random_state=seed).fit(X, y).label_issues_.mean() <= 0.005


@pytest.mark.parametrize("seed", range(3))
def test_overlap_between_two_classes_does_not_blame_a_random_third(seed):
    X, rng = columns(1000, seed)
    y = np.where(rng.random(1000) < 0.03, 2, rng.binomial(1, expit(2 * X[:, 0])))
    scorer = DataOOBScorer(random_state=seed).fit(X, y)
    assert scorer.label_issues_[y == 2].mean() < 0.1


def test_flips_into_a_rare_class_are_found_if_the_other_classes_have_as_many():
    recalls = []
    for seed in range(3):
        X, rng = columns(2000, seed)
        truth = np.where(rng.random(2000) < 0.003, 2, X[:, 0] > 0)
        y = flipped(truth, 0.1, seed + 3)
        flags = DataOOBScorer(random_state=seed).fit(X, y).label_issues_
        recalls.append(flags[(y == 2) & (truth != 2)].mean())
    assert np.mean(recalls) > 0.8


def test_two_classes_that_look_alike_among_clear_ones_are_not_flagged():
    X, rng = columns(1000)
    y = rng.integers(5, size=1000)
    X += 4 * np.minimum(y, 3)[:, None]
    assert DataOOBScorer(random_state=0).fit(X, y).label_issues_.mean() <= 0.02


@pytest.mark.parametrize(("row", "label"), [(7, 2), (20, 1), (60, 0), (120, 0)])
def test_one_wrong_label_in_iris_is_the_likeliest_flag(row, label):
    X, y = load_iris(return_X_y=True)
    truth, y[row] = y[row], label
    scorer = DataOOBScorer(random_state=0).fit(X, y)
    assert scorer.issue_proba_.argmax() == row
    assert scorer.suggested_labels_[row] == truth
    assert scorer.label_issues_.mean() <= 0.02


@pytest.mark.parametrize("leaf", [1, 5])
@pytest.mark.parametrize("signal", [0, 1, 5])
@pytest.mark.parametrize("seed", range(3))
def test_one_wild_target_is_flagged_alone_and_gets_a_sane_suggestion(
    seed, signal, leaf
):
    X, rng = columns(200, seed)
    y = rng.normal(50 + signal * X[:, 0])
    y[0] *= 100
    scorer = regression(seed, min_samples_leaf=leaf).fit(X, y)
    assert np.flatnonzero(scorer.label_issues_).tolist() == [0]
    assert scorer.suggested_labels_[0] == pytest.approx(50 + signal * X[0, 0], abs=5)


def test_a_swapped_target_is_flagged_unless_its_value_is_common():
    X, _ = columns(1000)
    X[:2, 0] = 1, 1.5
    y = np.maximum(np.round(100 * X[:, 0]), -100)
    y[:2] = -100, -90
    scorer = regression().fit(X, y)
    # No tree can predict the greatest target from the others.
    assert np.flatnonzero(scorer.label_issues_ & (y < y.max())).tolist() == [1]
    assert scorer.suggested_labels_[1] in range(140, 161)


def test_targets_without_weight_are_judged_but_judge_no_other():
    X, rng = columns(300)
    y, weights = rng.normal(X[:, 0], 0.3), np.arange(300) >= 5
    before = regression().fit(X, y, weights).issue_proba_
    y[:5] += 1000
    scorer = regression().fit(X, y, weights)
    assert scorer.label_issues_[:5].all()
    assert scorer.issue_proba_[5:] == pytest.approx(before[5:])


QUANTITIES = {
    "even ages": lambda rng: rng.integers(18, 61, 1000),
    "ages from birth": lambda rng: np.abs(rng.normal(35, 15, 1000)).round(),
    "counts": lambda rng: rng.geometric(0.15, 1000) - 1,
}
CODES = {
    "digits": lambda rng: rng.integers(10, size=1000),
    "letters": lambda rng: rng.integers(26, size=1000),
    "uneven letters": lambda rng: rng.choice(26, 1000, p=rng.dirichlet([1] * 26)),
    "codes from one": lambda rng: np.arange(1030) % 100 + 1,
    "ratings": lambda rng: rng.binomial(9, 0.7, 1000) + 1,
    "identifiers": lambda rng: rng.choice(rng.integers(99999, size=40), 1000),
    "ages as text": lambda rng: rng.integers(18, 61, 1000).astype(str),
}


@pytest.mark.parametrize("name", QUANTITIES)
def test_a_quantity_in_whole_numbers_gets_a_warning(name):
    X, rng = columns(1000)
    with pytest.warns(UserWarning, match=r"looks like a quantity.*ForestRegressor\(\)"):
        DataOOBScorer(None, 50, random_state=0).fit(X, QUANTITIES[name](rng))


@pytest.mark.parametrize("name", CODES)
def test_classes_coded_as_whole_numbers_get_none(name):
    y = CODES[name](np.random.default_rng(0))
    with warnings.catch_warnings(action="error"):
        TreeClassifier().fit(np.zeros((len(y), 1)), y)


@pytest.fixture(scope="module")
def noisy():
    X, truth = table(1000, 3)
    return X + truth[:, None], flipped(truth, 0.1), truth


def test_a_flag_means_more_likely_wrong_than_right_and_seeds_agree(noisy):
    X, y, truth = noisy
    with warnings.catch_warnings(action="error"):
        first, second = (DataOOBScorer(random_state=s).fit(X, y) for s in (0, 1))
    flags, (low, high) = first.label_issues_, first.noise_rate_range_
    assert_array_equal(flags, first.issue_proba_ > 0.5)
    assert_array_equal(flags, first.suggested_labels_ != y)
    assert 0 < low < np.mean(y != truth) < high < 0.2
    assert (flags & second.label_issues_).sum() > 0.9 * flags.sum()


@pytest.mark.parametrize("rate", [0.3, 0.5])
def test_heavy_noise_is_found_where_the_classes_are_clear(rate):
    X, truth = load_digits(return_X_y=True)
    y = flipped(truth, rate)
    scorer = DataOOBScorer(random_state=0).fit(X, y)
    assert f1_score(y != truth, scorer.label_issues_) > 0.9
    assert scorer.noise_rate_range_[0] < rate < scorer.noise_rate_range_[1]


def test_flips_are_found_among_many_small_classes():
    (centres, rng), truth = columns(200), np.arange(2000) % 200
    X, y = rng.normal(centres[truth], 0.1), flipped(truth, 0.1)
    scorer = DataOOBScorer(None, 100, random_state=0).fit(X, y)
    assert f1_score(y != truth, scorer.label_issues_) > 0.9


@pytest.mark.parametrize("library", ["numpy", "pandas", "polars"])
def test_the_review_list_has_the_flagged_rows_likeliest_first(noisy, library):
    X, y, _ = noisy
    names, y = np.array([f"row {i}" for i in range(1000)]), np.array(list("abc"))[y]
    X = {"numpy": X, "pandas": pd.DataFrame(X, names), "polars": pl.DataFrame(X)}
    scorer = DataOOBScorer(None, 50, random_state=0).fit(X[library], y)
    frame = scorer.to_frame(flagged=True)
    rows = frame["position"].to_numpy()
    assert_array_equal(np.sort(rows), np.flatnonzero(scorer.label_issues_))
    assert_array_equal(frame["issue_proba"], np.sort(scorer.issue_proba_[rows])[::-1])
    assert_array_equal(frame["label"], y[rows])
    assert_array_equal(frame["suggested_label"], scorer.suggested_labels_[rows])
    if library == "pandas":
        assert_array_equal(frame.index, names[rows])


@pytest.mark.parametrize("name", ["DataOOBScorer", "DataOOBPruner"])
def test_a_model_saved_without_a_range_claims_none(name):
    model = pickle.loads((HERE / "format_1" / f"{name}.pickle").read_bytes())
    scorer = getattr(model, "scorer_", model)
    assert scorer.noise_rate_range_ == (0, 1)
    assert (len(scorer.to_frame()), len(scorer.to_frame(flagged=True))) == (60, 0)
