"""Yggdrasil Decision Forests, set to grow full trees as the others do."""

from dataclasses import replace

import pandas as pd
import ydf

from ..timing import best_time, measure

ydf.verbose(0)


def _columns(X):
    """The dictionary of arrays that YDF reads fastest. It takes strings itself."""
    return {
        f"x{j}": column.to_numpy()
        if pd.api.types.is_numeric_dtype(column)
        else column.fillna("").to_numpy(dtype=bytes)
        for j, (_, column) in enumerate(pd.DataFrame(X).items())
    }


def forest(case, importance=False):
    data = case.data()

    def trainer(data, members):
        table = _columns(data.X) | {"label": data.y}
        learner = ydf.RandomForestLearner(
            label="label",
            task=ydf.Task.REGRESSION if data.regression else ydf.Task.CLASSIFICATION,
            num_trees=members,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=data.max_features,
            winner_take_all=False,
            compute_oob_performances=True,
            compute_oob_variable_importances=importance,
            num_threads=case.threads,
        )
        return lambda: learner.train(table)

    # Nothing is compiled, so a few columns do, and YDF is slow to take in many.
    tiny = data.tiny()
    trainer(replace(tiny, X=pd.DataFrame(tiny.X).iloc[:, :20]), 2)()
    figures, model = measure(trainer(data, case.members))
    test = _columns(data.X_test)
    if data.regression:
        predicted = model.predict(test)
    else:
        predicted = model.predict_class(test).astype(int)
    figures["score"] = data.score(lambda _: predicted)
    if not importance:
        figures["batch_seconds"] = best_time(
            lambda: model.predict(test, num_threads=case.threads)
        )
    return figures


def importance(case):
    return forest(case, importance=True)
