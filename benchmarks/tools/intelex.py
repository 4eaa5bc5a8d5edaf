"""scikit-learn-intelex."""

from sklearnex import ensemble

from ..timing import Unsupported, measure_forest
from .common import forest_maker


def forest(case):
    data = case.data(coded=True)
    make = forest_maker(case, data, ensemble, oob_score=True)

    def require_native(model):
        # The fallback is silent, and no public attribute tells of it.
        if not hasattr(model, "_onedal_estimator"):
            raise Unsupported("falls back to scikit-learn")

    tiny = data.tiny()
    require_native(make(2).fit(tiny.X, tiny.y))  # spares a long fit where it can
    figures, model = measure_forest(make, data, case.members)
    require_native(model)
    return figures
