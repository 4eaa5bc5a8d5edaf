"""pyDVL's Data-OOB over scikit-learn's ensembles."""

from functools import partial

import numpy as np
from pydvl.valuation import DataOOBValuation, Dataset

from ..timing import measure_over_fitted
from .common import valuation_maker


def _values(model, data):
    result = DataOOBValuation(model).fit(Dataset(data.X, data.y)).result
    found = np.full(len(data.y), np.nan)  # pyDVL omits rows never out of bag
    found[result.indices] = result.values
    return found


def values(case):
    def fit(data, members):
        model = valuation_maker(case, data)(members).fit(data.X, data.y)
        _values(model, data)
        return model

    data = case.data(coded=True)
    figures, model = measure_over_fitted(
        lambda *arguments: partial(fit, *arguments), data, case.members
    )
    return figures | {"score": data.score(model.predict)}


def frozen_values(case):
    def prepare(data, members):
        model = valuation_maker(case, data)(members).fit(data.X, data.y)
        return lambda: _values(model, data)

    figures, found = measure_over_fitted(prepare, case.data(coded=True), case.members)
    return figures | {"values": found.tolist()}
