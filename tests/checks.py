"""The arguments for scikit-learn's estimator checks."""

from sklearn.utils.estimator_checks import parametrize_with_checks

_REASON = "a repeated row is drawn more often than a row of greater weight"


def bagged_checks(estimators):
    """Parametrize a test with every check; only random bags excuse two of them."""
    return parametrize_with_checks(
        estimators,
        expected_failed_checks=lambda _: {
            "check_sample_weight_equivalence_on_dense_data": _REASON,
            "check_sample_weight_equivalence_on_sparse_data": _REASON,
        },
    )
