"""imbalanced-learn's balanced ensembles."""

from imblearn.ensemble import BalancedBaggingClassifier, BalancedRandomForestClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from ..timing import measure_fit
from .common import seeded


def _fit(case, ensemble, **options):
    def make(members):
        return ensemble(n_estimators=members, **seeded(case), **options)

    return measure_fit(make, case.data(coded=True), case.members)[0]


def balanced_bagging(case):
    if case.variant == "forests":
        return _fit(case, BalancedBaggingClassifier, estimator=RandomForestClassifier())
    tree = DecisionTreeClassifier(max_features="sqrt")
    return _fit(case, BalancedBaggingClassifier, estimator=tree, oob_score=True)


def balanced_forest(case):
    return _fit(case, BalancedRandomForestClassifier)
