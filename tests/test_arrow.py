"""An Arrow table gives the model of the same table in pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyClassifier

import skoob
from tests.models import ESTIMATORS, assert_same_results, make, results

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "level": pd.Categorical(RNG.choice(["a", "b", None], 200)),
        "band": pd.Categorical(
            RNG.choice(["low", "high", "mid"], 200), ["low", "mid", "high"], True
        ),
        "text": RNG.choice(["x", "y", None], 200),
        "count": pd.array(RNG.choice([1, 2, None], 200), dtype="Int64"),
        "flag": RNG.random(200) < 0.5,
        "number": RNG.normal(size=200),
        "when": pd.date_range("2024-03-25", periods=200, freq="h", tz="Europe/Oslo"),
        "wait": pd.to_timedelta(RNG.integers(99, size=200), unit="s"),
    }
)
TABLE = pa.Table.from_pandas(FRAME)
IS_NULL = FRAME["level"].isna().to_numpy()


@pytest.mark.parametrize(
    "table", [TABLE, TABLE.to_batches()[0]], ids=["table", "batch"]
)
def test_a_null_in_a_dictionary_is_missing(table):
    forest = skoob.ForestClassifier(30, max_features=None, random_state=0)
    assert forest.fit(table, IS_NULL).oob_score_ == 1
    assert_array_equal(forest.predict(FRAME), IS_NULL)
    assert_array_equal(forest.predict(table.slice(0, 2)), IS_NULL[:2])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_gives_the_figures_of_pandas(name):
    y = IS_NULL ^ (FRAME["number"] > 0).to_numpy()
    expected, model = make(name).fit(FRAME, y), make(name).fit(TABLE, pa.array(y))
    assert list(model.feature_names_in_) == list(FRAME)
    assert_same_results(results(model, FRAME), results(expected, FRAME))
    if hasattr(model, "predict"):
        assert_array_equal(model.predict(TABLE), expected.predict(FRAME))


def test_a_selector_and_a_users_member_keep_the_container():
    selector = skoob.OOBPermutationImportance(DummyClassifier(), 3, max_features=2)
    kept = selector.fit_transform(TABLE, IS_NULL)
    assert kept.equals(TABLE.select(list(selector.get_feature_names_out())))
    assert selector.inverse_transform(kept).column_names == list(FRAME)


@pytest.mark.parametrize("argument", ["y", "groups"])
def test_a_null_among_labels_or_groups_is_refused(argument):
    given = {"y": IS_NULL, argument: TABLE["level"]}
    with pytest.raises(ValueError, match=f"{argument} contains NaN or a missing"):
        skoob.ForestClassifier(3).fit(FRAME, **given)
