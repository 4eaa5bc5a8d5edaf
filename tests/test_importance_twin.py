"""The permuting kernel and every reported figure, against slow and plain twins."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import ensemble, metrics
from sklearn.linear_model import LogisticRegression

import skoob
from skoob._data import Table, read_training_set
from skoob._engine.routes import permuting
from skoob._engine.routes.routing import find_leaves
from skoob.ensemble._sources import read_ensemble
from skoob.importance import _passes
from skoob.importance._matching import Matches, match_rows
from skoob.importance._shuffles import Shuffle, matched_donors, shuffled_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make_table(rng, n_rows, n_columns, *, text=False, missing=False):
    X = pd.DataFrame(rng.normal(size=(n_rows, n_columns)).round(1)).add_prefix("x")
    signal = X.iloc[:, :3].sum(axis=1).to_numpy() + rng.normal(size=n_rows)
    if missing:
        X = X.mask(rng.random(X.shape) < 0.2)
    if text:
        X["x0"] = [f"level {value}" for value in X["x0"].round()]
    return X, signal


def classes_of(signal, n_classes):
    return np.argsort(np.argsort(signal)) ** 2 * n_classes // len(signal) ** 2


@pytest.mark.twin
@given(
    seed=st.integers(0, 2**16),
    n_rows=st.sampled_from([2, 30, 256, 257, 700]),
    n_columns=st.integers(1, 40),
    text=st.booleans(),
    missing=st.booleans(),
    room=st.sampled_from([1, 24]),
)
def test_the_kernel_finds_every_leaf_that_a_donor_changes(
    seed, n_rows, n_columns, text, missing, room
):
    rng = np.random.default_rng(seed)
    X, y = make_table(rng, n_rows, n_columns, text=text, missing=missing)
    forest = skoob.ForestRegressor(3, oob_score=False, random_state=seed).fit(X, y)
    routes = forest._ensemble.parts[0].routes(Table(X, forest._ensemble.schema))
    lists = [rng.permutation(n_rows)[:size] for size in (n_rows, 0, n_rows // 2)]
    rows = np.concatenate(lists).astype(np.uint32)
    starts = np.cumsum([0, *map(len, lists)])
    feature_of = rng.integers(-1, n_columns, n_columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(permuting, "_LIKELY_FORKS", room)
        changes = permuting.route_with_donors(routes, rows, starts, feature_of)

    for tree in (0, 2):
        own = np.ascontiguousarray(routes.values[lists[tree]])
        before = find_leaves(routes._replace(values=own))[tree]
        assert (
            changes.before.leaves["node"][starts[tree] : starts[tree + 1]] == before
        ).all()
        expected = []
        for feature in range(n_columns):
            mixed = np.where(feature_of == feature, np.roll(own, -1, axis=0), own)
            after = find_leaves(routes._replace(values=mixed))[tree]
            expected += [
                (feature, at, after[at]) for at in np.flatnonzero(after != before)
            ]
        found = zip(
            changes.features,
            changes.after.rows,
            changes.after.leaves["node"],
            strict=True,
        )
        assert (
            sorted(list(found)[slice(*changes.after.starts[tree : tree + 2])])
            == expected
        )


@pytest.mark.twin
@given(
    seed=st.integers(0, 2**16),
    n_rows=st.sampled_from([2, 256, 257, 600]),
    n_columns=st.integers(1, 12),
    text=st.booleans(),
)
def test_the_kernel_takes_each_features_own_donors(seed, n_rows, n_columns, text):
    rng = np.random.default_rng(seed)
    X, y = make_table(rng, n_rows, n_columns, text=text, missing=True)
    forest = skoob.ForestRegressor(1, oob_score=False, random_state=seed).fit(X, y)
    routes = forest._ensemble.parts[0].routes(Table(X, forest._ensemble.schema))
    routes = routes._replace(values=np.ascontiguousarray(routes.values))
    rows = rng.permutation(n_rows).astype(np.uint32)
    feature_of = rng.integers(-1, n_columns, n_columns)
    donors = rng.integers(n_rows, size=(n_columns, n_rows), dtype=np.uint32)
    span, own = np.array([0, n_rows]), routes.values[rows]
    changes = permuting.route_with_donors(routes, rows, span, feature_of, donors)
    for feature in range(n_columns):
        mixed = np.where(feature_of == feature, own[donors[feature]], own)
        found, its = changes.before.leaves["node"].copy(), changes.features == feature
        found[changes.after.rows[its]] = changes.after.leaves["node"][its]
        assert (found == find_leaves(routes._replace(values=mixed))[0]).all()


@pytest.mark.twin
@given(seed=st.integers(0, 2**16), size=st.integers(1, 30), n_groups=st.integers(2, 30))
def test_a_donor_is_the_nearest_judged_row_of_another_group(seed, size, n_groups):
    rng = np.random.default_rng(seed)
    X, y = make_table(rng, 30, 2)
    groups = rng.permutation(30) % n_groups
    data = read_training_set(X, y, None, groups, classify=False)
    line, rows = rng.permuted(np.tile(np.arange(30, dtype="u4"), (2, 1)), axis=1)
    rows = rows[:size]
    ring, found = matched_donors(rows, data, Matches(line[None], np.array([-1, 0])))
    assert list(rows[ring]) == list(np.roll(rows, -1))
    judged = [row for row in line[:: 1 if rows[0] < rows[-1] else -1] if row in rows]
    for row, donor in zip(rows, rows[found], strict=True):
        at = judged.index(row)
        nearest = [*judged[:at][::-1], *judged[at:]]
        others = [other for other in nearest if groups[other] != groups[row]]
        assert donor == (others[0] if others else judged[-1])


def shuffled_predictions(model, X, y, weights, repeat):
    """Yield each member's rows, and its outputs: as they are, then for each feature."""
    data = read_training_set(X, y, weights, None, classify=hasattr(model, "classes_"))
    shuffle = Shuffle(model.column_features_, model.random_state, repeat)
    if model.conditional:
        plan = read_ensemble(model.estimator_).bags
        matches = match_rows(
            data, plan, model.column_features_, model.random_state, None, 0
        )
    for members, draw_bags in read_ensemble(model.estimator_).batches(
        data.n_rows, None
    ):
        bags = draw_bags()
        all_rows, starts = shuffled_rows(bags, data, shuffle)
        for member, rows in enumerate(np.split(all_rows.astype(int), starts[1:-1])):
            judged = (bags.counts[member] == 0) & (data.row_weights > 0)
            assert sorted(rows) == list(np.flatnonzero(judged))
            tables = [X.iloc[rows].copy() for _ in range(len(model.feature_names_) + 1)]
            donors = [np.roll(np.arange(len(rows)), -1)] * len(tables)
            if model.conditional:
                donors = matched_donors(rows, data, matches)
            for name, feature in zip(X, model.column_features_, strict=True):
                tables[feature + 1][name] = X[name].to_numpy()[rows[donors[feature]]]
            schema = read_ensemble(model.estimator_).schema
            tree = members.estimators(schema)[member]
            predict = tree._outputs if schema else partial(members.predict, member)
            yield rows, np.array([predict(table) for table in tables])


def brier(y, shares, sample_weight):
    errors = ((shares - np.eye(shares.shape[1])[y]) ** 2).sum(axis=1)
    return np.average(errors, weights=sample_weight) / (
        2 if shares.shape[1] == 2 else 1
    )


SCORES = {
    "accuracy": lambda y, p, w: metrics.accuracy_score(y, p.argmax(1), sample_weight=w),
    "balanced_accuracy": lambda y, p, w: metrics.balanced_accuracy_score(
        y, p.argmax(1), sample_weight=w
    ),
    "f1_macro": lambda y, p, w: metrics.f1_score(
        y, p.argmax(1), sample_weight=w, average="macro"
    ),
    "neg_brier_score": lambda y, p, w: -brier(y, p, w),
    "neg_log_loss": lambda y, p, w: -metrics.log_loss(y, p, sample_weight=w),
    "roc_auc": lambda y, p, w: metrics.roc_auc_score(y, p[:, 1], sample_weight=w),
    "neg_mean_squared_error": lambda y, p, w: (
        -np.average((y - p[:, 0]) ** 2, weights=w)
    ),
    "neg_mean_absolute_error": lambda y, p, w: -np.average(abs(y - p[:, 0]), weights=w),
    "r2": lambda y, p, w: metrics.r2_score(y, p[:, 0], sample_weight=w),
}
TWO_CLASSES_ONLY = {"roc_auc"}
CLASSIFIERS = [
    skoob.ForestClassifier(),
    skoob.ForestClassifier(min_samples_leaf=4),
    ensemble.RandomForestClassifier(max_depth=4),
    ensemble.BaggingClassifier(max_features=0.5),
    ensemble.BaggingClassifier(LogisticRegression(), bootstrap_features=True),
]
REGRESSORS = [skoob.ForestRegressor(), ensemble.ExtraTreesRegressor(bootstrap=True)]
CASES = [(estimator, "balanced_accuracy") for estimator in CLASSIFIERS]
CASES += [(CLASSIFIERS[1], scoring) for scoring in list(SCORES)[:6]]
CASES += [(REGRESSORS[at % 2], scoring) for at, scoring in enumerate(list(SCORES)[6:])]


def drops_of(scoring, y, weights, rows, outputs):
    scores = np.array([SCORES[scoring](y[rows], p, weights[rows]) for p in outputs])
    return scores[0] - scores[1:]


def fit_case(estimator, scoring, seed, weighted=True, grouped=True, **arguments):
    rng, own = np.random.default_rng(seed), type(estimator).__module__ == "skoob"
    X, y = make_table(rng, 150, 4, text=own, missing=own)
    if estimator not in REGRESSORS:
        y = classes_of(y, 2 if scoring in TWO_CLASSES_ONLY else 2 + seed % 2)
    weights = rng.integers(4, size=len(y)) if weighted else np.ones(len(y))
    model = skoob.OOBPermutationImportance(estimator, 3, scoring=scoring, **arguments)
    model.set_params(feature_groups=[["x1", "x3"]] if grouped else None)
    return model.set_params(random_state=seed).fit(X, y, weights), X, y, weights


def check_member_drops(case, seed, weighted, grouped, n_repeats, conditional=False):
    options = {"n_repeats": n_repeats, "conditional": conditional}
    model, X, y, weights = fit_case(*case, seed, weighted, grouped, **options)
    repeats = [shuffled_predictions(model, X, y, weights, r) for r in range(n_repeats)]
    drops = np.mean(
        [[drops_of(case[1], y, weights, *one) for one in repeat] for repeat in repeats],
        axis=0,
    )
    spread = drops.std(axis=0, ddof=1)
    assert model.importances_mean_ == pytest.approx(drops.mean(axis=0))
    assert model.importances_std_ == pytest.approx(spread)
    assert model.importances_stderr_ == pytest.approx(spread / np.sqrt(3))


@pytest.mark.twin
@given(
    case=st.sampled_from(CASES),
    seed=st.integers(0, 2**16),
    weighted=st.booleans(),
    grouped=st.booleans(),
    n_repeats=st.integers(1, 2),
)
def test_importance_is_the_members_mean_drop(case, seed, weighted, grouped, n_repeats):
    check_member_drops(case, seed, weighted, grouped, n_repeats)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("conditional", [False, True])
def test_each_metric_and_kind_of_member_agrees_with_the_twin(case, conditional):
    check_member_drops(case, 1, True, True, 1, conditional)


@pytest.mark.parametrize("case", CASES[::2], ids=str)
@pytest.mark.parametrize("conditional", [False, True])
def test_the_ensembles_importance_is_the_drop_of_its_pooled_votes(
    case, conditional, monkeypatch
):
    monkeypatch.setattr(_passes, "_MOST_POOLED_CELLS", 700)  # Several passes.
    model, X, y, weights = fit_case(
        *case, 0, aggregate="ensemble", n_repeats=2, conditional=conditional
    )
    drops = []
    for repeat in range(2):
        sums, counts = np.zeros((4, len(y), 1 + hasattr(model, "classes_"))), 0 * y
        for rows, outputs in shuffled_predictions(model, X, y, weights, repeat):
            sums[:, rows] += outputs
            counts[rows] += 1
        rows = np.flatnonzero(counts)
        means = sums[:, rows] / counts[rows, None]
        means = means.round(12)  # Classes that tie in exact arithmetic tie here.
        drops.append(drops_of(case[1], y, weights, rows, means))
    assert model.importances_mean_ == pytest.approx(np.mean(drops, axis=0))
    assert model.importances_std_ == pytest.approx(np.std(drops, axis=0, ddof=1))


@pytest.mark.parametrize("estimator", [CLASSIFIERS[0], CLASSIFIERS[-1]], ids=str)
def test_classes_rows_and_pvalues_come_from_the_same_drops(estimator):
    model, X, y, weights = fit_case(estimator, "accuracy", 1, per_row=True)
    by_class, by_row, shares = (
        [],
        np.full((3, len(y), 3), np.nan),
        np.zeros((len(y), 3)),
    )
    for member, (rows, outputs) in enumerate(
        shuffled_predictions(model, X, y, weights, 0)
    ):
        right = (outputs.argmax(axis=2) == y[rows]).astype(float)
        by_row[member, rows] = drops = (right[0] - right[1:]).T
        shares[rows] += drops * weights[rows, None] / weights[rows].sum()
        within = [weights[rows] * (y[rows] == label) for label in range(3)]
        by_class.append([np.average(drops, axis=0, weights=w) for w in within])
    assert model.class_importances_ == pytest.approx(np.mean(by_class, axis=0).T)
    expected = np.ma.masked_invalid(by_row).mean(axis=0).filled(np.nan)
    assert model.row_importances_ == pytest.approx(expected, nan_ok=True)
    test = stats.ttest_1samp(shares[weights > 0], 0)
    assert model.pvalues_ == pytest.approx(stats.t.sf(test.statistic / 2**0.5, test.df))
    least = (
        model.importances_mean_ / test.statistic * 2**0.5 * stats.t.isf(0.05, test.df)
    )
    assert model.importances_margin_ == pytest.approx(least)
