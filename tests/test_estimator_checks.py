"""scikit-learn's own checks, on every public estimator."""

import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import skoob

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ESTIMATORS = [
    skoob.TreeClassifier(),
    skoob.TreeRegressor(),
    skoob.ForestClassifier(10),
    skoob.ForestRegressor(10),
    skoob.BaggedClassifier(n_estimators=10),
    skoob.BaggedRegressor(n_estimators=10),
    skoob.UnderBaggingClassifier(n_estimators=10),
    skoob.UnderBaggingClassifier(DecisionTreeClassifier(), n_estimators=5),
    skoob.OOBTrackingForest(n_estimators=10),
    skoob.OOBTrackingForest(skoob.ForestRegressor(10)),
    skoob.OOBTrackingForest(RandomForestClassifier(5)),
    skoob.OOBPermutationImportance(n_estimators=10),
    skoob.OOBPermutationImportance(RandomForestRegressor(5)),
    skoob.DataOOBScorer(n_estimators=10),
    skoob.DataOOBScorer(skoob.ForestRegressor(10)),
    skoob.DataOOBScorer(DecisionTreeClassifier(), n_estimators=5),
]


def forced_by_sampling(estimator):
    if isinstance(estimator, skoob.TreeClassifier | skoob.TreeRegressor):
        return {}
    reason = "a repeated row is drawn more often than a row of greater weight"
    return {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=forced_by_sampling)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
