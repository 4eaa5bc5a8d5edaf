"""The search in vector lanes, against the search by histogram."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skoob import ForestClassifier, ForestRegressor
from skoob._engine.growth import growing
from skoob._engine.splits.small_nodes import new_block


def assert_histograms_grow_the_same(forest, X, y, weights=None):
    def grow():
        trees = forest.fit(X, y, weights).estimators_
        return [(tree.apply(X), tree.apply(X + 0.4)) for tree in trees]

    in_lanes = grow()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            growing, "new_block", lambda n: new_block(n)._replace(most_rows=0)
        )
        assert_array_equal(in_lanes, grow())


@pytest.mark.twin
@given(
    n_rows=st.integers(4, 70),
    n_columns=st.sampled_from([1, 3, 5, 8, 9, 20]),
    n_values=st.sampled_from([2, 5, 1000]),
    n_classes=st.sampled_from([0, 2, 3, 7]),
    missing=st.sampled_from([0, 0.3]),
    weighted=st.booleans(),
    arguments=st.fixed_dictionaries(
        {
            "max_features": st.sampled_from([1, "sqrt", 1.0]),
            "min_samples_leaf": st.sampled_from([1, 3]),
            "min_weight_fraction_leaf": st.sampled_from([0, 0.13]),
            "random_state": st.integers(0, 1000),
        }
    ),
)
def test_lanes_and_histograms_grow_the_same_forest(
    n_rows, n_columns, n_values, n_classes, missing, weighted, arguments
):
    rng = np.random.default_rng(arguments["random_state"])
    X = rng.integers(n_values, size=(n_rows, n_columns)).astype(float)
    X[rng.random(X.shape) < missing] = np.nan
    y = rng.permutation(n_rows) % n_classes if n_classes else rng.normal(size=n_rows)
    kind = ForestClassifier if n_classes else ForestRegressor
    forest = kind(2, bootstrap=not weighted, oob_score=False, **arguments)
    weights = rng.lognormal(0, 2, n_rows) if weighted else None
    assert_histograms_grow_the_same(forest, X, y, weights)


@pytest.mark.parametrize("n_classes", [2, 32, 33])
@pytest.mark.parametrize("n_rows", [255, 256, 257, 2000])
def test_they_do_so_at_the_limits_of_the_lanes(n_rows, n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 11)), np.arange(n_rows) % n_classes
    forest = ForestClassifier(2, max_features=1.0, bootstrap=False, oob_score=False)
    assert_histograms_grow_the_same(forest.set_params(random_state=0), X, y)


def test_they_do_so_with_the_highest_code():
    rng = np.random.default_rng(0)
    X, y = rng.permutation(65_534)[:, None] * 1.0, rng.normal(size=65_534)
    forest = ForestRegressor(1, max_bins=65_534, bootstrap=False, oob_score=False)
    assert_histograms_grow_the_same(forest.set_params(random_state=0), X, y)
