"""Threads, processes and a Dask cluster give the same results as one core."""

import functools
import multiprocessing
import os
import threading
import time
import warnings

import joblib
import numpy as np
import pytest
from sklearn import config_context, get_config
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

import skoob
from skoob._utils.parallel import count_workers, run_in_order
from tests.models import assert_same_results, make, results

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:.*never out of bag"
)

# Large enough for the members to be cut into several tasks.
X, y = make_classification(3000, 8, weights=[0.8], flip_y=0.05, random_state=0)

MODELS = {
    "curve": ("OOBTrackingForest", {}),
    "early stop": ("OOBTrackingForest", {"n_estimators": 400, "early_stopping": True}),
    "importance": ("OOBPermutationImportance", {}),
    "values": ("DataOOBScorer", {}),
    "under-bagging": ("UnderBaggingClassifier", {}),
    "search": ("OOBSearchCV", {}),
    "python members": ("OOBPermutationImportance", {"estimator": GaussianNB()}),
    "forest members": (
        "UnderBaggingClassifier",
        {"estimator": skoob.ForestClassifier(3, oob_score=False)},
    ),
}


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as local,
        distributed.Client(local) as client,
    ):
        # It frees an idle worker's copies by the clock, so arrivals would vary.
        client.amm.stop()
        yield client


@pytest.fixture(params=["threading", "loky", "multiprocessing", "dask"])
def backend(request):
    if request.param == "dask":
        request.getfixturevalue("cluster")
    with joblib.parallel_config(backend=request.param):
        yield request.param


def fit(case, n_jobs):
    name, arguments = MODELS[case]
    return results(make(name, n_jobs=n_jobs, **arguments).fit(X, y), X[:50])


@functools.cache
def fit_on_one_core(case):
    with joblib.parallel_config(backend="sequential"):
        return fit(case, n_jobs=1)


@pytest.mark.parametrize("case", MODELS)
def test_each_back_end_gives_the_results_of_one_core(backend, case):
    assert_same_results(fit(case, n_jobs=2), fit_on_one_core(case))


class Traveller(list):
    """Rows that leave a line in a file whenever a process unpickles them."""

    def __reduce__(self):
        return arrive, (list(self), self.log)


def arrive(rows, log):
    with open(log, "a") as file:
        print(os.getpid(), file=file)
    rows = Traveller(rows)
    rows.log = log
    return rows


class Witness(GaussianNB):
    """A slow member that notes where it was fitted."""

    def fit(self, X, y):
        time.sleep(0.03)
        self.process_ = os.getpid()
        return super().fit(X, y)


class Failing(GaussianNB):
    def fit(self, X, y):
        raise ArithmeticError("this member fails")


@pytest.mark.parametrize("member", [Witness(), None], ids=["python", "compiled"])
def test_the_table_reaches_each_worker_of_a_cluster_once(cluster, tmp_path, member):
    rows = Traveller(X.tolist())
    rows.log = tmp_path / "arrivals"
    with joblib.parallel_config(backend="dask"):
        model = skoob.BaggedClassifier(member, 60, random_state=0).fit(rows, y)
    arrivals, workers = rows.log.read_text().split(), cluster.run(os.getpid).values()
    assert 0 < len(arrivals) == len(set(arrivals))
    assert set(map(int, arrivals)) <= set(workers)
    if member is not None:
        assert {fitted.process_ for fitted in model.estimators_} == set(workers)


def test_python_members_are_fitted_in_other_processes_by_default():
    model = skoob.BaggedClassifier(Witness(), 4, oob_score=False, n_jobs=2).fit(X, y)
    assert os.getpid() not in {member.process_ for member in model.estimators_}


def test_a_members_error_reaches_the_caller_and_the_workers_go_on(backend):
    model = make("BaggedClassifier", estimator=Failing(), n_jobs=2)
    with pytest.raises(ArithmeticError, match="this member fails"):
        model.fit(X, y)
    assert model.set_params(estimator=GaussianNB()).fit(X, y).oob_score_ > 0.8


def slow_square(number):
    time.sleep(0.01)
    return number * number


def squares(**arguments):
    tasks = [(number,) for number in range(2000)]
    return run_in_order(slow_square, tasks, 2, compiled=False, **arguments)


def test_a_stop_ends_the_results_without_a_warning(backend):
    seen = []
    for square in squares(stop=lambda: len(seen) == 3):
        seen.append(square)
    assert seen == [0, 1, 4]


def test_results_can_be_abandoned_without_a_warning(backend):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pending = squares()
        assert next(pending) == 0
        pending.close()
    assert not [warning for warning in caught if warning.category is UserWarning]


def test_scikit_learns_settings_reach_the_workers(backend):
    with config_context(working_memory=123):
        settings = list(run_in_order(get_config, [(), ()], 2, compiled=False))
    assert [setting["working_memory"] for setting in settings] == [123, 123]


def test_threads_leave_the_callers_warning_filters_alone():
    seen = run_in_order(lambda: warnings.filters, [()] * 4, 2, compiled=True)
    assert all(filters is warnings.filters for filters in list(seen))


def work_in_a_pool(case):
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.filterwarnings("ignore", ".*never out of bag")
        both = threading.Barrier(2, timeout=20)
        list(run_in_order(both.wait, [(), ()], 2, compiled=case == "curve"))
        return fit(case, n_jobs=2)


def test_inside_a_multiprocessing_pool_a_fit_takes_threads():
    cases = ["curve", "python members"]
    with multiprocessing.Pool(1) as pool:
        for case, found in zip(cases, pool.map(work_in_a_pool, cases), strict=True):
            assert_same_results(found, fit_on_one_core(case))


def test_n_jobs_may_come_from_joblib_s_configuration():
    assert count_workers(None) == 1
    with joblib.parallel_config(n_jobs=3):
        assert [count_workers(None), count_workers(2)] == [3, 2]


def count_threads(estimator, X, y):
    """Score a candidate by the threads that its `n_jobs` would start here."""

    def identify():
        time.sleep(0.01)
        return threading.get_ident()

    threads = run_in_order(identify, [()] * 32, estimator.n_jobs, compiled=True)
    return max(len(set(threads)), count_workers(estimator.n_jobs))


@pytest.mark.parametrize("outer", ["loky", "threading"])
def test_inside_a_parallel_search_a_fit_keeps_to_its_share_of_the_cores(outer):
    search = GridSearchCV(
        make("ForestClassifier", n_jobs=64),
        {"max_depth": [2, 4]},
        scoring=count_threads,
        cv=2,
        n_jobs=2,
        refit=False,
    )
    with joblib.parallel_config(backend=outer):
        threads = search.fit(X, y).cv_results_["mean_test_score"]
    assert threads.max() <= max(1, joblib.cpu_count() // 2)


@pytest.mark.parametrize("member", [None, GaussianNB()], ids=["compiled", "python"])
def test_a_parallel_search_over_parallel_fits_gives_the_same_scores(backend, member):
    def scores(n_jobs):
        model = make("UnderBaggingClassifier", estimator=member, n_jobs=n_jobs)
        search = GridSearchCV(model, {"replacement": [False, True]}, cv=2)
        search.set_params(n_jobs=n_jobs, refit=False, error_score="raise")
        return search.fit(X, y).cv_results_["mean_test_score"]

    with joblib.parallel_config(backend="sequential"):
        expected = scores(1)
    np.testing.assert_array_equal(scores(2), expected)
