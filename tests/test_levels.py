"""Categories pay where they inform, and cost nothing where they do not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

import skoob
from benchmarks import datasets
from skoob._data import read_training_set
from skoob._engine.columns import levels
from skoob._utils.jit import kernel

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")
FOLDS = KFold(3, shuffle=True, random_state=0)


def names(codes):
    return np.char.add("level ", np.asarray(codes).astype(str)).astype(object)


def stores(n_stores, rows_each=8, seed=0):
    rng = np.random.default_rng(seed)
    store = rng.permutation(np.arange(n_stores * rows_each) % n_stores)
    y = rng.normal(size=n_stores)[store] + rng.normal(0, 0.3, len(store))
    return pd.DataFrame({"store": names(store)}), y


@kernel
def _rank_first_column(table, bag, rows, state, scratch, ranks):
    levels.rank_column(table, 0, bag, rows, state, scratch, ranks)


def scores_by_hand(codes, groups, targets, coding_rows):
    """Return each row's and each level's score, given the order of the coding rows."""
    by_row, by_level = {}, np.zeros(codes.max() + 1)
    for code in set(codes):
        own = coding_rows[codes[coding_rows] == code]
        by_level[code] = targets[own].sum() / (len(own) + 1)
        for row in own:
            earlier = own[: list(groups[own]).index(groups[row])]
            by_row[row] = targets[earlier].sum() / (len(earlier) + 1)
    return [by_row.get(row, by_level[code]) for row, code in enumerate(codes)], by_level


@pytest.mark.twin
@settings(max_examples=2 * settings().max_examples)
@given(st.integers(0, 2**16), st.sampled_from([20, 40]), st.sampled_from([1, 4]))
def test_ranks_follow_scores_that_only_other_groups_made(seed, n_levels, group_size):
    rng = np.random.default_rng(seed)
    X, targets = names(rng.integers(n_levels, size=(120, 1))), rng.normal(size=120)
    groups = rng.permutation(120) // group_size
    table = levels.list_levels(
        read_training_set(X, targets, None, groups, classify=False)
    )
    bag = levels.Bag(rng.integers(3, size=120, dtype=np.int32), targets, np.ones(120))
    rows, codes = np.flatnonzero(bag.counts).astype(np.uint32), table.codes[0]
    scratch, ranks = (
        levels.new_level_scratch(table),
        np.empty(codes.max() + 1, np.uint16),
    )
    scratch.coding_rows[:] = 120
    _rank_first_column(table, bag, rows, np.array([seed], np.uint64), scratch, ranks)
    coding = scratch.coding_rows[scratch.coding_rows < 120]
    # A level whose rows are several, all of one group, has no coding rows.
    owners = {code: groups[rows[codes[rows] == code]] for code in set(codes[rows])}
    alone = {
        code for code, own in owners.items() if len(own) > 1 and len(set(own)) == 1
    }
    alone = alone if len(ranks) > 17 else set()
    coding = coding[~np.isin(codes[coding], list(alone))]
    assert set(coding) <= set(rows)
    assert set(codes[coding]) == set(codes[rows]) - alone
    others = np.setdiff1d(rows, coding)
    pairs = [
        set(zip(codes[part], groups[part], strict=True)) for part in (coding, others)
    ]
    assert not pairs[0] & pairs[1]
    by_row, by_level = scores_by_hand(codes, groups, targets, coding)
    scores = np.append(np.take(by_row, rows), by_level)
    found = np.append(scratch.ranked[0, rows], ranks).astype(int)
    assert (found[:, None] >= found)[scores[:, None] > scores + 1e-9].all()
    # A level that has more than coding rows shares its rank with no other.
    for code in set(codes[others]):
        assert_array_equal(np.flatnonzero(ranks == ranks[code]), [code])


@pytest.mark.parametrize("group_size", [1, 10])
def test_a_few_levels_are_ordered_by_target_only_where_no_row_decides(group_size):
    codes, y = np.arange(300) // 100, np.repeat([0.0, 0.0, 10.0], 100)
    y[:group_size] = 1  # All that sets the first level above the second.
    groups = np.arange(300) // group_size
    forest = skoob.ForestRegressor(
        400, bootstrap=False, oob_score=False, random_state=0
    )
    forest.fit(names(codes)[:, None], y, groups=groups)
    ranks = np.array([tree._trees.level_ranks[0, 1:] for tree in forest.estimators_])
    assert (ranks.argmax(axis=1) == 2).all()
    assert np.mean(ranks[:, 0] > ranks[:, 1]) == pytest.approx(0.5, abs=0.1)  # 4 SE


def test_rows_folded_by_their_gaps_leave_names_harmless():
    if "tidyr-who" not in datasets.wild_index().index:
        pytest.skip("the wild tables are not here")
    X, y = datasets.load_wild("tidyr-who")
    forest = skoob.ForestRegressor(15, random_state=0)
    named, plain = (
        cross_val_score(forest, table, y, cv=FOLDS).mean()
        for table in (X, X.select_dtypes("number"))
    )
    assert named > plain - 0.03


def test_a_column_of_car_names_costs_nothing():
    if "ISLR-Auto" not in datasets.wild_index().index:
        pytest.skip("the wild tables are not here")
    X, y = datasets.load_wild("ISLR-Auto")
    X[y.name] = y
    y, forest = X.pop("mpg"), skoob.ForestRegressor(random_state=0)
    scores = [
        cross_val_score(forest, table, y, cv=FOLDS).mean()
        for table in (X, X.drop(columns="name"))
    ]
    assert scores[0] > scores[1] - 0.03
    importance = skoob.OOBPermutationImportance(forest).fit(X, y)
    assert X.columns[importance.importances_mean_.argmax()] != "name"


def test_an_identifier_with_a_few_repeats_costs_nothing(real_data):
    X, y = real_data("california_housing")
    X = X.sample(6000, random_state=0)
    train, test = [*X.index[:4000], *X.index[:5]], X.index[4000:]
    forest = skoob.ForestRegressor(30, random_state=0)
    plain, marked = (
        forest.fit(table.loc[train], y[train]).score(table.loc[test], y[test])
        for table in (X, X.assign(id=names(X.index)))
    )
    assert marked == pytest.approx(plain, abs=0.01)


@pytest.mark.parametrize("n_stores", [4094, 4095, 50_000, 70_000])
def test_informative_levels_pay_at_any_number_of_them(n_stores):
    X, y = stores(n_stores)
    train = np.arange(len(y)) % 8 > 0
    forest = skoob.ForestRegressor(20, random_state=0).fit(X[train], y[train])
    assert forest.score(X[~train], y[~train]) > 0.87  # The noise alone leaves 0.917.
    assert forest.oob_score_ > 0.83


@pytest.mark.parametrize(
    "model",
    [
        skoob.ForestClassifier(50, max_features=None),
        skoob.UnderBaggingClassifier(n_estimators=50),
        skoob.OOBTrackingForest(n_estimators=50),
        skoob.BaggedClassifier(n_estimators=50),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("rows_each", [1, 2, 3, 10])
def test_levels_that_say_nothing_hide_no_real_column(model, rows_each):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["u", "v"])
    y = X.u * X.v + rng.normal(0, 0.2, 1500) > 0
    model = clone(model).set_params(random_state=0)
    plain = model.fit(X, y).oob_score_
    X["level"] = names(np.arange(1500) // rows_each)
    assert model.fit(X, y).oob_score_ > plain - 0.03


def test_a_column_that_names_the_group_does_no_harm_to_new_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(2000) // 10
    x = rng.normal(size=200)
    X = pd.DataFrame({"x": x[groups] + rng.normal(0, 0.1, 2000), "who": names(groups)})
    y = (x + rng.normal(0, 0.5, 200))[groups]
    forest = skoob.ForestRegressor(30, random_state=0).fit(X, y, groups=groups)
    without = clone(forest).fit(X[["x"]], y, groups=groups)
    assert forest.oob_score_ > max(without.oob_score_ - 0.02, 0.6)


@pytest.mark.twin
def test_a_tree_learns_a_small_table_of_few_levels_by_heart():
    X = names(np.indices((3, 3, 2)).reshape(3, -1).T)
    y = np.random.default_rng(0).integers(2, size=len(X))
    assert skoob.TreeClassifier(random_state=0).fit(X, y).score(X, y) == 1


@settings(max_examples=8)
@given(st.integers(0, 2**16), st.booleans(), st.booleans())
def test_an_identifier_or_a_few_repeats_barely_move_the_results(seed, regress, with_id):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(2800, 5)), columns=list("abcde"))
    X["town"] = names(rng.integers(5, size=len(X)))
    y = X.a + X.b + 2 * (X.town == "level 0") + rng.normal(0, 0.7, len(X))
    forest = skoob.ForestRegressor() if regress else skoob.ForestClassifier()
    y, test = y if regress else y > 0, np.arange(800, len(X))

    def results(X, train):
        model = skoob.OOBPermutationImportance(forest, 200, random_state=seed)
        fitted = model.fit(X.loc[train], y[train]).estimator_
        held_out = fitted.score(X.loc[test], y[test])
        return held_out, fitted.oob_score_, set(model.get_feature_names_out())

    before = results(X, np.arange(800))
    changed = X.assign(id=names(X.index)) if with_id else X
    after = results(changed, [*range(800), *rng.choice(800, 24)])
    # Two seeds alone can differ by 0.015 out of bag.
    assert after[:2] == pytest.approx(before[:2], abs=0.025)
    assert after[2] & before[2] >= {"a", "b", "town"}
    assert len(after[2] ^ before[2]) <= 1
    assert "id" not in after[2]
