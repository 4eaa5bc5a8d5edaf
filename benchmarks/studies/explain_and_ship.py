"""Constrained and randomised forests, SHAP values, ONNX and proximities.

Name the parts to run, or none for all. Times are CPU seconds on one thread.
"""

import subprocess
import sys
import tempfile
import time

import numpy as np
from sklearn import ensemble
from sklearn.model_selection import train_test_split

import skoob
from benchmarks import datasets


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return result, time.process_time() - start


def numeric(name, n_rows):
    """A sample of a data set as numbers, and its task."""
    X, y = datasets.load(name)
    rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
    task = "Regressor" if y.nunique() > 30 else "Classifier"
    return datasets.ordinal(X)[rows], y.to_numpy()[rows], task


def growers(n_trees=20, n_seeds=3):
    """Both libraries bootstrap and score out of bag; three columns are constrained.

    Times are for 100 trees. scikit-learn's are scaled up, since it has no fixed cost.
    """
    print("set, kind: skoob's score, scikit-learn's, its sd by seed, times as fast")
    for name in ["california_housing", "fried", "adult", "magic_telescope", "letter"]:
        X, y, task = numeric(name, 25_000)
        X = np.nan_to_num(X, nan=-1)
        X, X_test, y, y_test = train_test_split(X, y, random_state=0)
        ranks = np.unique(y, return_inverse=True)[1]
        slopes = np.corrcoef(X.T, ranks)[-1, :-1]
        signs = np.sign(slopes) * (np.abs(slopes) >= np.sort(np.abs(slopes))[-3])
        constrained = {"monotonic_cst": signs.astype(int)}
        kinds = [("random", {"splitter": "random"}, "ExtraTrees", {"bootstrap": True})]
        if name != "letter":
            kinds.append(("monotonic", constrained, "RandomForest", constrained))
        for kind, own, family, other in kinds:
            ours = getattr(skoob, "Forest" + task)(n_trees, **own).fit(X, y)
            theirs = getattr(ensemble, family + task)(n_trees, oob_score=True, **other)
            runs = np.empty((2, n_seeds, 2))
            for side, seed in np.ndindex(2, n_seeds):
                model = (ours, theirs)[side].set_params(random_state=seed)
                seconds = timed(model.fit, X, y)[1]
                runs[side, seed] = model.score(X_test, y_test), seconds
            scores, seconds = runs[..., 0], runs[1, :, 1].mean() * 100 / n_trees
            own_seconds = timed(ours.set_params(n_estimators=100).fit, X, y)[1]
            print(
                f"{name}, {kind}: {scores[0].mean():.4f} {scores[1].mean():.4f} "
                f"{scores[1].std(ddof=1):.4f} {seconds / own_seconds:.1f}"
            )


def shap_values(n_trees=20, n_rows=1000):
    """The peers cost the same for every row, so they explain fewer, scaled up.

    It needs shapiq 1.7 or later, and so Python 3.12: earlier ones are far slower. It
    explains one class, where skoob and shap explain all.
    """
    import shap
    import shapiq

    print("set: µs per row and tree; times as fast as shap, shapiq; both for one row")
    for name in ["california_housing", "pol", "adult", "spambase", "letter"]:
        X, y, task = numeric(name, 6000)
        X = np.nan_to_num(X, nan=-1).astype(np.float32)
        y = np.unique(y, return_inverse=True)[1] if task == "Classifier" else y
        forest = getattr(skoob, "Forest" + task)(n_trees, oob_score=False)
        forest.set_params(random_state=0).fit(X[n_rows:], y[n_rows:])
        exported, X = forest.to_sklearn(), X[:n_rows]
        explain = shap.TreeExplainer(exported).shap_values
        other = shapiq.TreeExplainer(exported, max_order=1, index="SV").explain_X
        ours, theirs = forest.shap_values(X), explain(X[:30])
        gap = np.abs(ours[:30] - theirs).max() / np.abs(theirs).max()
        own = min(timed(forest.shap_values, X)[1] for _ in range(3))
        one = [
            min(timed(function, X[:1])[1] for _ in range(5))
            for function in (forest.shap_values, explain, other)
        ]
        peers = [timed(function, X[:30])[1] / 30 for function in (explain, other)]
        print(
            f"{name}: {1e6 * own / n_rows / n_trees:.1f}; "
            f"{peers[0] * n_rows / own:.0f}, {peers[1] * n_rows / own:.0f}; "
            f"{one[1] / one[0]:.1f}, {one[2] / one[0]:.1f}; off shap by {gap:.0e}"
        )


def onnx_feed(exported, X):
    """A table as the inputs of an ONNX model."""
    if isinstance(X, np.ndarray):
        return {"X": X}
    feed = {}
    for wanted, (name, cells) in zip(exported.graph.input, X.items(), strict=True):
        cells = cells.astype(object)
        if "text" in wanted.doc_string:
            cells = cells.map(str).where(cells.notna(), "").to_numpy(object)
        elif wanted.doc_string == "ignored":
            cells = np.full(len(cells), np.nan)
        else:
            truth = {r"(?i)^\s*true\s*$": 1, r"(?i)^\s*false\s*$": 0}
            cells = cells.replace(truth, regex=True).to_numpy(np.float64)
        feed[str(name)] = cells[:, None]
    return feed


def onnx_session(exported):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def upper_case(X):
    return X.map(lambda cell: cell.upper() if isinstance(cell, str) else cell)


PEAK_OF_A_RUN = """
import pathlib, re, numpy, onnxruntime
def peak():
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) * 1024 / 1e6
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("model.onnx", options)
feed = dict(numpy.load("feed.npz", allow_pickle=True))
pathlib.Path("/proc/self/clear_refs").write_text("5")  # Forget the peak of loading.
before = peak()
session.run(None, feed)
print(peak() - before)
"""


def megabytes_to_run(model, X):
    """What one call adds to the memory of a fresh process, on Linux."""
    exported = model.to_onnx()
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/model.onnx", "wb") as file:
            file.write(exported.SerializeToString())
        np.savez(f"{folder}/feed.npz", **onnx_feed(exported, X))
        command = [sys.executable, "-c", PEAK_OF_A_RUN]
        return float(subprocess.check_output(command, cwd=folder))


def onnx_memory():
    X, y = datasets.load("letter")
    for n_trees in [16, 100, 400]:
        forest = skoob.ForestClassifier(n_trees, random_state=0).fit(X, y)
        print(f"{n_trees} trees, {len(X)} rows: {megabytes_to_run(forest, X):.0f} MB")


def onnx():
    print("set, model: labels that differ, largest relative gap, MB, ms for one row")
    for name in ["adult", "ames", "thyroid_sick"]:
        X, y = datasets.load(name)
        X, X_test, y, _ = train_test_split(X, y, random_state=0)
        models = [(skoob.ForestRegressor(), y)] if name == "ames" else []
        y = y > y.quantile(0.9) if name == "ames" else y
        models += [(skoob.ForestClassifier(), y), (skoob.UnderBaggingClassifier(), y)]
        for model, target in models:
            exported = model.set_params(random_state=0).fit(X, target).to_onnx()
            run, feed = onnx_session(exported).run, onnx_feed(exported, X_test)
            outputs, classifies = run(None, feed), hasattr(model, "classes_")
            wrong = (outputs[0] != model.predict(X_test)).sum() if classifies else "-"
            expected = (model.predict_proba if classifies else model.predict)(X_test)
            gap = np.abs(outputs[-1] - expected) / np.maximum(expected, 1e-300)
            row = {column: cells[:1] for column, cells in feed.items()}
            seconds = min(timed(run, None, row)[1] for _ in range(20))
            print(
                f"{name}, {type(model).__name__}: {wrong} of {len(X_test)}, "
                f"{gap.max():.0e}, {exported.ByteSize() / 1e6:.1f}, {1e3 * seconds:.2f}"
            )


def proximities(n_rows=100_000):
    print("task: seconds for a forest, OOBProximity, kneighbors, matrix; entries a row")
    for task, make in [
        ("Regressor", datasets.make_regression),
        ("Classifier", datasets.make_classification),
    ]:
        X, y = make(n_rows, 20)
        forest = getattr(skoob, "Forest" + task)(random_state=0)
        model = skoob.OOBProximity(forest).fit(X[:500], y[:500])
        model.kneighbors(), model.oob_proximities_  # Loads their kernels.
        plain, own = timed(forest.fit, X, y)[1], timed(model.fit, X, y)[1]
        matrix, seconds = timed(getattr, model, "oob_proximities_")
        nearest = timed(model.kneighbors)[1]
        print(
            f"{task}: {plain:.1f} {own:.1f} {nearest:.1f} {seconds:.1f}; "
            f"{matrix.nnz / n_rows:.0f}"
        )


if __name__ == "__main__":
    parts = ["growers", "shap_values", "onnx", "onnx_memory", "proximities"]
    for part in sys.argv[1:] or parts:
        globals()[part]()
