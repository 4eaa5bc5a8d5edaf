"""Boruta, with the shallow forest that its README recommends."""

from boruta import BorutaPy

from ..timing import measure_fit
from .common import forest_maker


def selection(case):
    data = case.data(coded=True)
    forest = forest_maker(case, data, max_depth=5, max_features="sqrt")

    def make(members):
        rounds = 100 if members == case.members else 2  # its default; the warm-up
        return BorutaPy(forest(members), members, max_iter=rounds, random_state=0)

    figures, model = measure_fit(make, data, case.members, predictor=None)
    return figures | {"kept": int(model.support_.sum())}
