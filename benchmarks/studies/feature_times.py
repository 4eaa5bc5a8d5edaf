"""What each feature costs on the wild tables, as a multiple of a plain forest's fit.

python -m benchmarks.studies.feature_times

Every model has 100 trees. A fit is timed from pandas and from polars, and a prediction
from a list of dicts too, each on all the rows.
"""

import warnings
from operator import methodcaller

import pandas as pd
import polars as pl
from sklearn.base import is_classifier

import skoob

from .. import datasets
from ..timing import best_time


def features(forest):
    """Yield a name, a model, and the method that new rows go to, if any."""
    yield "forest", forest, "predict"
    yield "SHAP values", forest, "shap_values"
    yield "curve", skoob.OOBTrackingForest(forest), None
    yield "importance", skoob.OOBPermutationImportance(forest), None
    yield "conditional", skoob.OOBPermutationImportance(forest, conditional=True), None
    yield "flags", skoob.DataOOBScorer(forest), None
    yield "neighbours", skoob.OOBProximity(forest), "kneighbors"
    if is_classifier(forest):
        yield "sets", skoob.OOBConformalClassifier(forest), "predict_set"
        yield "under-bagging", skoob.UnderBaggingClassifier(n_estimators=100), "predict"
    else:
        yield "intervals", skoob.OOBConformalRegressor(forest), "predict_interval"


def seconds(call, *arguments):
    return best_time(lambda: call(*arguments), repeats=2)


def time_table(forest, X, y):
    tables = {"pandas": X, "polars": pl.from_pandas(X), "dicts": X.to_dict("records")}
    times = {}
    for name, model, method in features(forest):
        for kind in ("polars", "pandas"):
            times[f"{name}: fit, {kind}"] = seconds(model.fit, tables[kind], y)
        for kind, table in tables.items() if method else ():
            times[f"{name}: {method}, {kind}"] = seconds(
                methodcaller(method, table), model
            )
    for method in ("oob_score_interval", "to_onnx"):
        times[f"forest: {method}"] = seconds(getattr(forest, method))
    return pd.Series(times) / times["forest: fit, pandas"]


def main():
    warnings.simplefilter("ignore")
    runs, sizes = {}, {}
    for name, task in datasets.wild_index().task[::4].items():
        X, y = datasets.load_wild(name)
        kind = "Classifier" if task == "classification" else "Regressor"
        forest = getattr(skoob, f"Forest{kind}")(100, random_state=0)
        try:
            forest.fit(X, y)
        except ValueError:  # Numbers or dates stored as text.
            continue
        runs[name], sizes[name] = time_table(forest, X, y.to_numpy()), len(y)
    ratios, large = pd.DataFrame(runs).T, pd.Series(sizes) > 1000
    summary = {
        f"{(~large).sum()} small": ratios[~large].median(),
        f"{large.sum()} of over 1,000 rows": ratios[large].median(),
        "worst": ratios.max(),
        "on": ratios.idxmax(),
    }
    print(pd.DataFrame(summary).round(2).to_string())


if __name__ == "__main__":
    main()
