"""The arguments for scikit-learn's estimator checks."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from skoob import OOBProximity

_OUT_OF_BAG = "fit_transform asks only the trees that lack a row, and transform all"
_REASON = "a repeated row is drawn more often than a row of greater weight"


def bagged_checks(estimators):
    """Parametrize a test with every check; only the bags excuse a few of them."""
    return parametrize_with_checks(estimators, expected_failed_checks=_excused)


def _excused(estimator):
    excused = {
        "check_sample_weight_equivalence_on_dense_data": _REASON,
        "check_sample_weight_equivalence_on_sparse_data": _REASON,
    }
    if isinstance(estimator, OOBProximity):
        excused["check_transformer_general"] = _OUT_OF_BAG
        excused["check_transformer_data_not_an_array"] = _OUT_OF_BAG
    return excused
