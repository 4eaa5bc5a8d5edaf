"""Dates and measurements that a CSV reader left as text."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from skoob import ForestClassifier

STEPS = np.random.default_rng(0).permutation(90)
DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(STEPS, "D"))
LATE = STEPS > 40


def fit(X):
    return ForestClassifier(40, random_state=0).fit(X, LATE)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("form", ["%Y-%m-%d", " %Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ"])
@pytest.mark.parametrize("blank", [None, ""])
def test_iso_dates_as_text_give_the_model_of_parsed_dates(frame, form, blank):
    parsed = pd.DataFrame({"day": DAYS.where(DAYS.index > 0)})
    text = frame({"day": [blank, *DAYS.dt.strftime(form)[1:]]})
    expected, model = fit(parsed), fit(text)
    assert_array_equal(model.oob_decision_function_, expected.oob_decision_function_)
    assert_array_equal(model.predict_proba(parsed), expected.predict_proba(text))
    assert model.predict(frame({"day": ["2031-05-06"]}))[0]


def test_dates_fitted_as_categories_stay_categories():
    text = pd.DataFrame({"day": np.where(LATE, "2024-01-01", "2024-06-01")})
    model = fit(text.astype("category"))
    assert_array_equal(model.predict(text), LATE)
    assert model._schema.kinds == ["text or categories"]


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%d-%b-%Y", "%Y/%m/%d"]
)
def test_dates_in_another_form_are_refused_by_name(form):
    X = pd.DataFrame({"day": DAYS.dt.strftime(form)})
    with pytest.raises(ValueError, match="'day' holds dates stored as text"):
        fit(X)
    assert fit(X.astype("category")).oob_score_ < 0.8


def test_iso_dates_beside_a_word_are_refused_with_the_word():
    X = pd.DataFrame({"day": ["unknown", *DAYS.astype(str)[1:]]})
    with pytest.raises(ValueError, match=r"dates stored as text.*'unknown'"):
        fit(X)


@pytest.mark.parametrize(
    "form", ["{},5", "{},200", "1.{:03},50", "1 {:03}", "${}.50", "-{} €", "{}%"]
)
def test_formatted_numbers_are_refused_by_name(form):
    with pytest.raises(ValueError, match="'price' holds numbers stored as text"):
        fit(pd.DataFrame({"price": [form.format(step) for step in STEPS]}))


@pytest.mark.parametrize("form", ["{:05}", "A{}", "{}-7", "10.0.0.{}"])
def test_codes_are_categories(form):
    model = fit(pd.DataFrame({"code": [form.format(step) for step in STEPS]}))
    assert model._schema.kinds == ["text or categories"]
