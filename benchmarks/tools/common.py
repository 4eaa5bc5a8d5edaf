"""Settings and models that several tools must share for a comparison to be fair."""

import os
import subprocess
import sys
from functools import partial

from sklearn import ensemble
from sklearn.neighbors import KNeighborsClassifier

from ..timing import measure

GRID = {"max_features": [0.1, 0.2, 0.4], "min_samples_leaf": [1, 3, 10, 30]}


def seeded(case):
    return {"n_jobs": case.threads, "random_state": 0}


def forest_maker(case, data, library=ensemble, prefix="RandomForest", **options):
    """A function from a member count to `library`'s forest for this data."""
    kind = "Regressor" if data.regression else "Classifier"
    options = {"max_features": data.max_features, **seeded(case), **options}
    make = partial(getattr(library, prefix + kind), **options)
    return lambda members: make(n_estimators=members)


def valuation_maker(case, data):
    """The scikit-learn ensembles of pyDVL's Data-OOB tutorial."""
    if case.variant == "knn":
        knn = KNeighborsClassifier(10)
        return partial(ensemble.BaggingClassifier, knn, max_samples=0.4, **seeded(case))
    return forest_maker(case, data, max_samples=0.2)


def first_result(module, forest, **environment):
    """Time a whole new process that fits a forest on iris."""
    code = (
        f"from sklearn.datasets import load_iris; from {module} import {forest}; "
        f"{forest}(oob_score=True).fit(*load_iris(return_X_y=True))"
    )
    figures, process = measure(
        lambda: subprocess.run(
            [sys.executable, "-c", code],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )
    )
    if process.returncode:
        raise RuntimeError(process.stderr.splitlines()[-1])
    said = (process.stdout + process.stderr).strip()
    return {"seconds": figures["seconds"], "note": said and f"printed: {said}"}
