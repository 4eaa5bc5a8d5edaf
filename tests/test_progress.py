"""Every long call shows a bar under `verbose`, and is silent otherwise."""

import re

import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB

import skoob
from skoob._utils.parallel import Progress
from tests.models import ESTIMATORS, N_MEMBERS, make

X, y = make_classification(200, 5, flip_y=0.1, random_state=0)


def last_frames(text):
    """Return what each bar shows once it has closed."""
    lines = (line.rpartition("\r")[2] for line in text.split("\n"))
    return [line for line in lines if "%|" in line]


def remove_rows(verbose):
    return skoob.removal_curve(
        GaussianNB(), X, y, X[:, 0], X, y, n_runs=2, verbose=verbose
    )


def fitting(name, **arguments):
    return lambda verbose: make(name, verbose=verbose, **arguments).fit(X, y)


def fit_frozen(verbose):
    frozen = FrozenEstimator(make("ForestClassifier").fit(X, y))
    return skoob.DataOOBScorer(frozen, verbose=verbose).fit(X, y)


CALLS = {
    **{name: fitting(name) for name in ESTIMATORS if not name.startswith("Tree")},
    "two workers": fitting("BaggedClassifier", oob_score=False, n_jobs=2),
    "python members": fitting("OOBPermutationImportance", estimator=GaussianNB()),
    "pooled drops": fitting("OOBPermutationImportance", aggregate="ensemble"),
    "scikit-learn": fitting("OOBTrackingForest", estimator=RandomForestClassifier()),
    "frozen": fit_frozen,
    "removal_curve": remove_rows,
}


@pytest.mark.parametrize("call", CALLS)
def test_a_long_call_fills_its_bars_only_if_verbose(capsys, call):
    CALLS[call](verbose=1)
    out, err = capsys.readouterr()
    assert out == ""
    assert last_frames(err)
    assert all("100%|" in frame for frame in last_frames(err))
    CALLS[call](verbose=0)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("inner", [None, RandomForestClassifier()], ids=repr)
def test_the_bar_ends_on_the_out_of_bag_error(capsys, inner):
    model = make("OOBTrackingForest", estimator=inner, verbose=1).fit(X, y)
    (frame,) = last_frames(capsys.readouterr().err)
    shown = float(re.search(r"OOB error ([\d.]+)", frame)[1])
    assert shown == pytest.approx(model.oob_errors_[-1], rel=1e-3)


def test_importance_shows_its_shuffles_as_well_as_its_fit(capsys):
    make("OOBPermutationImportance", verbose=1).fit(X, y)
    assert len(last_frames(capsys.readouterr().err)) >= 2


def test_a_warm_start_counts_only_the_new_members(capsys):
    model = make("ForestClassifier", warm_start=True).fit(X, y)
    model.set_params(n_estimators=N_MEMBERS + 7, verbose=1).fit(X, y)
    (frame,) = last_frames(capsys.readouterr().err)
    assert " 7/7 " in frame


def test_a_failure_closes_the_bar_where_it_stands(capsys):
    def fail():
        with Progress(1, "Work", 4) as progress:
            progress.advance(1)
            raise ArithmeticError

    with pytest.raises(ArithmeticError):
        fail()
    err = capsys.readouterr().err
    assert err.endswith("\n")
    assert " 1/4 " in last_frames(err)[-1]
