"""scikit-learn."""

from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV

from ..timing import measure_fit, measure_forest, measure_over_fitted
from .common import GRID, first_result, forest_maker


def forest(case):
    data = case.data(coded=True)
    make = forest_maker(case, data, oob_score=True)
    return measure_forest(make, data, case.members)[0]


def search(case):
    data = case.data(coded=True)
    make = forest_maker(case, data)
    return measure_fit(lambda n: GridSearchCV(make(n), GRID), data, case.members)[0]


def _over_forest(case, use):
    def prepare(data, members):
        model = forest_maker(case, data)(members).fit(data.X, data.y)
        return lambda: use(model, data.X, data.y)

    return measure_over_fitted(prepare, case.data(coded=True), case.members)[0]


def predict_training_rows(case):
    return _over_forest(case, lambda model, X, y: model.predict_proba(X))


def frozen_importance(case):
    # A third of the rows is about what each tree has out of bag.
    def use(model, X, y):
        return permutation_importance(model, X[::3], y[::3], random_state=0)

    return _over_forest(case, use)


def start(case):
    arguments = "sklearn.ensemble", "RandomForestClassifier"
    first_result(*arguments)  # fills the disk cache
    return first_result(*arguments)
