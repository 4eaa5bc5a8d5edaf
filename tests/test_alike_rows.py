"""Rows that are alike: ties, copies, levels that are groups, and identifiers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import skoob
from benchmarks import datasets
from tests.cases import above_chance, noise
from tests.models import ESTIMATORS, make
from tests.test_honest_bags import copies_in

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision"])
@pytest.mark.parametrize("chances", [[0.3, 0.7], [0.1, 0.2, 0.5, 0.6]], ids=str)
def test_identical_rows_tie_out_of_bag_as_new_ones_do(chances, scoring):
    rng, errors, n_held = np.random.default_rng(0), [], 0

    def draw(n_rows):
        cells = rng.integers(len(chances), size=n_rows)
        return cells[:, None], rng.random(n_rows) < np.take(chances, cells)

    for seed in range(20):
        forest = skoob.ForestClassifier(50, scoring=scoring, random_state=seed)
        forest.fit(*draw(5000))
        held_out = get_scorer(scoring)(forest, *draw(30_000))
        errors.append(forest.oob_score_ - held_out)
        if scoring == "roc_auc":
            low, high = forest.oob_score_interval()
            n_held += low <= held_out <= high
    assert abs(np.mean(errors)) < 0.01
    assert scoring != "roc_auc" or n_held >= 17


@pytest.mark.parametrize("n_cells", [1, 2, 16, 100, 1000])
def test_noise_in_cells_of_any_size_scores_chance(n_cells):
    rng, forest = (
        np.random.default_rng(0),
        skoob.ForestClassifier(50, scoring="roc_auc"),
    )
    scores = [
        forest.set_params(random_state=seed)
        .fit(rng.integers(n_cells, size=(2000, 1)), rng.integers(2, size=2000))
        .oob_score_
        for seed in range(10)
    ]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.025)


def test_the_tracker_and_the_search_tie_them_too():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3000, 1))
    y = rng.random(3000) < 0.3 + 0.4 * X[:, 0]
    forest = skoob.ForestClassifier(40, scoring="roc_auc", random_state=0)
    tracker = skoob.OOBTrackingForest(forest, scoring="roc_auc").fit(X, y)
    search = skoob.OOBSearchCV(forest, {"max_depth": [1, 2]}).fit(X, y)
    found = tracker.oob_scores_["roc_auc"][-1], search.corrected_score_
    assert found == pytest.approx([get_scorer("roc_auc")(tracker, X, y)] * 2)


@pytest.mark.parametrize("gap", [1e-9, 0.1])
def test_copies_whose_targets_nearly_agree_are_copies(gap):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 10)).repeat(2, axis=0), rng.normal(size=500).repeat(2)
    forest = skoob.ForestRegressor(50, random_state=0)
    assert forest.fit(X, y + gap * rng.normal(size=1000)).oob_score_ < 0.05


@pytest.mark.parametrize(("n_rows", "times"), [(40, 50), (20, 300)])
def test_a_few_rows_copied_many_times_are_copies(n_rows, times):
    X, y = (part.repeat(times, axis=0) for part in noise(n_rows))
    assert not above_chance(
        skoob.ForestClassifier(random_state=0).fit(X, y).oob_score_, n_rows
    )


def test_the_share_of_rows_drawn_together_moves_smoothly():
    X, y = (part.repeat(2, axis=0) for part in noise(400))
    shares = []
    for n_changed in range(201):
        changed = y.copy()
        changed[: 2 * n_changed : 2] ^= 1
        groups = copies_in(X, changed)
        shares.append(0 if groups is None else (800 - len(set(groups))) / 400)
    assert (shares[0], shares[-1]) == (1, 0)
    assert np.abs(np.diff(shares)).max() < 0.05  # of all copies, for one changed label


def sales_by_town():
    rng = np.random.default_rng(0)
    town, month = np.divmod(np.arange(2400), 60)
    X = pd.DataFrame({"city": [f"town {at}" for at in town], "month": month})
    return X, pd.Series(
        rng.normal(size=40)[town] + month / 30 + rng.normal(0, 0.1, 2400)
    )


def texas_housing():
    if "ggplot2-txhousing" not in datasets.wild_index().index:
        pytest.skip("the unprepared tables are not there")
    table = pd.concat(datasets.load_wild("ggplot2-txhousing"), axis=1)
    table = table.dropna(subset="median")
    return table[["city", "year", "month"]], table["median"]


@pytest.mark.parametrize("load", [sales_by_town, texas_housing])
def test_a_column_that_names_the_groups_serves_known_groups(load):
    X, y = load()
    test = np.random.default_rng(0).random(len(y)) < 0.25
    forest, groups = skoob.ForestRegressor(60, random_state=0), X["city"]
    forest.fit(X[~test], y[~test], groups=groups[~test])
    assert forest.score(X[test], y[test]) > 0.76
    new_cities = cross_val_predict(
        forest, X, y, groups=groups, cv=GroupKFold(5), params={"groups": groups}
    )
    assert forest.oob_score_ == pytest.approx(r2_score(y, new_cities), abs=0.1)


@pytest.mark.parametrize("task", [skoob.ForestClassifier, skoob.ForestRegressor])
def test_proximities_show_a_later_step_no_rows_own_label(task):
    X, y = noise()
    steps = skoob.OOBProximity(task(100, random_state=0)), task(50, random_state=0)
    score = make_pipeline(*steps).fit(X, y)[-1].oob_score_
    assert (
        not above_chance(score, 300) if task is skoob.ForestClassifier else score < 0.05
    )


def with_addresses(n_twice):
    X, y = noise(1000)
    owners = np.r_[: 1000 - n_twice, :n_twice]
    mail = [f"{'twice' if at < n_twice else 'once'}{at}@example.com" for at in owners]
    return pd.DataFrame(X, index=mail).add_prefix("x").assign(mail=mail), y


@pytest.mark.parametrize("n_twice", [60, 495])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_address_that_comes_once_is_never_saved(name, n_twice):
    model = make(name).fit(*with_addresses(n_twice))
    assert b"once" not in pickle.dumps(model)


def test_nor_is_it_exported():
    pytest.importorskip("onnx")
    saved = (
        make("ForestClassifier").fit(*with_addresses(60)).to_onnx().SerializeToString()
    )
    assert b"twice59@" in saved
    assert b"once" not in saved


def test_a_lone_spelling_of_a_level_is_that_level_in_fit_as_in_predict():
    towns = np.array(["Oslo", "Lima"] * 20 + [" oslo", "Bern"], dtype=object)[:, None]
    y = np.arange(42) % 2
    forest = skoob.ForestClassifier(9, warm_start=True, random_state=0).fit(towns, y)
    assert (
        forest.set_params(n_estimators=30).fit(towns, y).oob_decision_function_[40, 0]
        == 1
    )
