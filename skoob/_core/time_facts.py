"""What a score is for in time, and the scores that it is to be read beside."""

import warnings
from dataclasses import replace

import numpy as np

from .._bags import InTime
from .._data import TrainingSet
from .._data.times import find_date_column
from .decision import FoldDecisions
from .ensemble import Ensemble
from .metrics import Metric, Predictions
from .pool import Pool


def describe_time(
    ensemble: Ensemble, data: TrainingSet, metric: Metric, n_jobs: int | None
) -> dict[str, str]:
    """Return lines for `summary()`; none for a table without times."""
    plan = ensemble.judging.bags
    if not isinstance(plan, InTime):
        if (found := find_date_column(data.table)) is None:
            return {}
        column, times = found
        advice = f"for later rows, fit with time={column.name}"
        return {"  is for": f"{column.describe_span(times)}; {advice}"}
    judged, pool = plan.may_judge(data), Pool.empty(data)
    ensemble.add_votes(pool, data, n_jobs)
    within = FoldDecisions(ensemble.decisions.final, [], None).apply(pool.means(), data)
    y = data.y[:, None]
    outputs = y == np.arange(data.n_outputs) if data.target.classifies else y
    simple = Predictions(data.target, outputs, data.weights, in_time=True)
    with warnings.catch_warnings(action="ignore"):
        within_score, *simple_scores = (
            metric.or_nan(metric.covered(each))
            for each in [
                within,
                *(
                    replace(simple, outputs=means)
                    for means in plan.last_means(outputs, data.row_weights)
                ),
            ]
        )
    simplest = "class shares" if data.target.classifies else "mean"
    return {
        "  is for": f"forecasts of {plan.column.describe_span(plan.times[judged])}",
        "Score within the period": f"{within_score:.4g}",
        f"Last period's {simplest}": f"{np.fmax.reduce(simple_scores):.4g}",
    }
