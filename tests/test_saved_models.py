"""Models survive pickle, joblib and skops, and later versions of skoob."""

import io
import json
import pickle
import pkgutil
import subprocess
import sys

import joblib
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB

import skoob
from skoob._utils.storage import FORMAT
from tests.models import ESTIMATORS, N_MEMBERS, assert_same_results, make, results
from tests.saved_models.write import HERE, training_rows

RESUMABLE = [
    "BaggedClassifier",
    "ForestClassifier",
    "ForestRegressor",
    "OOBTrackingForest",
    "UnderBaggingClassifier",
]
FIXTURES = sorted(HERE.glob("format_*/*.pickle"))


def through_pickle(model, path):
    return pickle.loads(pickle.dumps(model))


def through_joblib(model, path):
    joblib.dump(model, path, compress=1)
    return joblib.load(path)


def through_memory_map(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_skops(model, path):
    skops = pytest.importorskip("skops.io")
    skops.dump(model, path)
    return skops.load(path, trusted=skops.get_untrusted_types(file=path))


@pytest.fixture(
    params=[through_pickle, through_joblib, through_memory_map, through_skops]
)
def reload(request, tmp_path):
    return lambda model: request.param(model, tmp_path / "model")


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_reloaded_model_gives_the_same_results(reload, name):
    X, y = training_rows(name)
    model = make(name).fit(X, y)
    assert_same_results(results(reload(model), X), results(model, X))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("name", ["OOBPermutationImportance", "DataOOBScorer"])
def test_a_reloaded_model_keeps_its_names_and_dataframe_library(reload, name, library):
    frames = pytest.importorskip(library)
    X, y = training_rows(name)
    X = frames.DataFrame(dict(zip("uvw", X.T.tolist(), strict=True)))
    if library == "pandas":
        X.index = np.arange(len(X))[::-1]
    model = make(name).fit(X, y)
    assert reload(model).to_frame().equals(model.to_frame())


@pytest.mark.parametrize("name", RESUMABLE)
def test_a_reloaded_model_warm_starts_into_the_model_of_one_fit(reload, name):
    X, y = training_rows(name)
    resumed = reload(make(name, warm_start=True).fit(X, y))
    resumed.set_params(n_estimators=N_MEMBERS + 5).fit(X, y)
    whole = make(name, n_estimators=N_MEMBERS + 5).fit(X, y)
    assert_same_results(results(resumed, X), results(whole, X))


@pytest.mark.parametrize("inner", [RandomForestClassifier(), GaussianNB()], ids=repr)
def test_a_reloaded_tracker_of_another_estimator_warm_starts(reload, inner):
    X, y = make_classification(80, 5, random_state=0)
    resumed = make("OOBTrackingForest", estimator=inner, warm_start=True).fit(X, y)
    resumed = reload(resumed).set_params(n_estimators=N_MEMBERS + 5).fit(X, y)
    whole = make("OOBTrackingForest", estimator=inner, n_estimators=N_MEMBERS + 5)
    assert_same_results(results(resumed, X), results(whole.fit(X, y), X))


class PathRecorder(pickle.Unpickler):
    def __init__(self, saved):
        super().__init__(io.BytesIO(saved))
        self.modules = set()

    def find_class(self, module, name):
        self.modules.add(module)
        return super().find_class(module, name)


WITH_OPTIONS = [
    ("UnderBaggingClassifier", {"calibration": "sigmoid", "threshold": "balanced"}),
    ("UnderBaggingClassifier", {"estimator": GaussianNB()}),
    ("OOBTrackingForest", {"scoring": ["roc_auc", "f1"], "early_stopping": True}),
    ("OOBTrackingForest", {"estimator": RandomForestClassifier()}),
    ("OOBPermutationImportance", {"aggregate": "ensemble", "scoring": "roc_auc"}),
    ("DataOOBScorer", {"estimator": GaussianNB()}),
]


@pytest.mark.parametrize(
    ("name", "arguments"), [(name, {}) for name in ESTIMATORS] + WITH_OPTIONS, ids=str
)
def test_a_saved_model_has_only_public_paths_and_no_copy_of_the_table(name, arguments):
    X, y = make_classification(300, 6, random_state=0)
    model = make(name, **arguments).fit(X, y)
    results(model, X)  # Fills whatever is cached on first use.
    saved = pickle.dumps(model)
    recorder = PathRecorder(saved)
    recorder.load()
    assert {m for m in recorder.modules if m.startswith("skoob")} == {"skoob"}
    for line in (X[150, :4], X[150:154, 2]):  # in either memory order
        assert line.tobytes() not in saved
        assert line.astype(np.float32).tobytes() not in saved


def restore(state):
    model = object.__new__(skoob.ForestClassifier)
    model.__setstate__(state)
    return model


@pytest.fixture
def state():
    """A private copy of the saved form of a fitted forest."""
    model = make("ForestClassifier").fit(*training_rows("ForestClassifier"))
    return pickle.loads(pickle.dumps(model.__getstate__()))


def test_a_newer_format_asks_for_a_newer_skoob(state):
    state["_skoob_format"] = FORMAT + 1
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}.*Upgrade skoob"):
        restore(state)


def trees_of(state):
    return state["_ensemble"]["parts"][0]["trees"]


def put_in_root(field, value):
    return lambda state: trees_of(state)["nodes"][field].put(0, value)


def change(name, how):
    return lambda state: trees_of(state).update({name: how(trees_of(state)[name])})


DAMAGE = {
    "a child beyond the tree": put_in_root("child", 10**6),
    "a node that is its own child": put_in_root("child", 0),
    "a column beyond the table": put_in_root("test", 10**6),
    "a leaf beyond the values": put_in_root("child", -(10**6)),
    "nodes cut short": change("nodes", lambda nodes: nodes[:-2]),
    "values cut short": change("entry_values", lambda values: values[:-1]),
    "values of another type": change("entry_values", np.float32),
    "a class beyond the labels": change("entry_outputs", lambda outputs: outputs + 2),
    "too few level ranks": change("level_ranks", lambda ranks: ranks[:, :1].copy()),
    "more outputs than classes": change("n_outputs", lambda count: count + 1),
    "text for a number": change("n_outputs", str),
    "a bag beyond the rows": lambda s: s["_ensemble"]["bags"]["strata"]["units"].put(
        0, 10**6
    ),
    "a list for an array": lambda s: s["_ensemble"]["bags"]["strata"].update(units=[0]),
    "a missing field": lambda state: trees_of(state).pop("nodes"),
    "an unknown part": lambda state: trees_of(state).update(_skoob_part="shrubs"),
    "no format number": lambda state: state.pop("_skoob_format"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_model_is_refused_on_load(state, damage):
    restore(state)
    DAMAGE[damage](state)
    with pytest.raises(ValueError, match="saved skoob model is damaged"):
        restore(state)


def test_each_estimator_has_a_stored_model_in_the_current_format():
    stored = (HERE / f"format_{FORMAT}").glob("*.pickle")
    assert sorted(path.stem for path in stored) == sorted(ESTIMATORS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", FIXTURES, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_a_stored_model_opens_whole(path):
    X, y = training_rows(path.stem)
    model = pickle.loads(path.read_bytes())
    expected = json.loads(path.with_suffix(".json").read_text())
    assert_same_results(results(model, X), expected, rtol=1e-9)
    # It has whatever today's code would set, and today's code can read all of it.
    fresh = make(path.stem).fit(X, y)
    assert vars(model).keys() == vars(fresh).keys()
    for name in dir(fresh):
        if name.endswith("_") and not name.startswith("_") and hasattr(fresh, name):
            getattr(model, name)
    if path.stem in RESUMABLE:
        model.set_params(warm_start=True, n_estimators=N_MEMBERS + 5).fit(X, y)
        assert len(model.estimators_) == N_MEMBERS + 5


def test_stored_models_open_in_a_process_that_has_imported_nothing():
    # skoob's modules load on demand, and a saved part needs its own to have loaded.
    script = """
import pickle, sys
for path in sys.argv[1:]:
    for name in [name for name in sys.modules if name.startswith("skoob")]:
        del sys.modules[name]
    with open(path, "rb") as file:
        pickle.load(file)
"""
    assert FIXTURES
    subprocess.run([sys.executable, "-c", script, *FIXTURES], check=True)


def test_public_classes_stay_in_the_modules_that_skops_files_name():
    released = {
        "conformal._classifier": "OOBConformalClassifier",
        "conformal._regressor": "OOBConformalRegressor",
        "ensemble._bagged": "BaggedClassifier BaggedRegressor",
        "ensemble._forest": "ForestClassifier ForestRegressor",
        "importance._permutation": "OOBPermutationImportance",
        "model_selection._search": "OOBSearchCV",
        "proximity._proximity": "OOBProximity",
        "tracking._tracker": "OOBTrackingForest",
        "tree._trees": "TreeClassifier TreeRegressor",
        "under_bagging._classifier": "UnderBaggingClassifier",
        "valuation._pruner": "DataOOBPruner",
        "valuation._scorer": "DataOOBScorer",
    }
    for module, names in released.items():
        for name in names.split():
            found = pkgutil.resolve_name(f"skoob.{module}:{name}")
            assert found is getattr(skoob, name)
