"""The pictures of data values and removal curves."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from skoob import (
    DataOOBScorer,
    DataValueDisplay,
    ForestRegressor,
    RemovalCurveDisplay,
    TreeClassifier,
)
from tests.saved_models.write import HERE
from tests.test_values import table

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def legend(ax):
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]


def test_values_are_ranked_and_class_names_stay_literal():
    X, y = table()
    scorer = DataOOBScorer(None, 30, random_state=0)
    scorer.fit(X, np.array(["$ spent ($^)", "_other"])[y])
    display = DataValueDisplay.from_estimator(scorer)
    display.figure_.canvas.draw()
    assert_array_equal(display.line_.get_ydata(), np.sort(scorer.values_))
    assert legend(display.ax_[1]) == [r"\$ spent (\$^) (60)", "_other (60)"]


@pytest.mark.parametrize(("kind", "n_histograms"), [(None, 0), ("histogram", 1)])
def test_one_axes_gets_one_picture(kind, n_histograms):
    scorer = DataOOBScorer(ForestRegressor(3), random_state=0).fit(*table())
    ax = plt.subplots()[1]
    display = DataValueDisplay.from_estimator(scorer, ax=ax, kind=kind)
    assert display.ax_ is ax
    assert (len(display.histograms_), len(ax.lines)) == (n_histograms, 1 - n_histograms)


def test_many_rows_and_classes_stay_legible():
    values = np.random.default_rng(0).random(100_000)
    display = DataValueDisplay(values, labels=np.arange(100_000) % 26).plot()
    shown = display.line_.get_ydata()
    assert (len(shown), shown[0], shown[-1]) == (400, values.min(), values.max())
    assert legend(display.ax_[1])[-1].startswith("22 other classes")


def test_only_a_fitted_scorer_can_be_drawn():
    with pytest.raises(NotFittedError):
        DataValueDisplay.from_estimator(DataOOBScorer())
    with pytest.raises(TypeError, match="Pass a fitted DataOOBScorer"):
        DataValueDisplay.from_estimator(ForestRegressor())


def test_removal_lines_are_means_over_the_runs():
    X, y = table()
    display = RemovalCurveDisplay.from_estimator(
        TreeClassifier(), X, y, X[:, 0], X, y, fractions=[0.5, 0], n_runs=2
    )
    assert legend(display.ax_) == ["lowest first", "highest first", "random"]
    assert_array_equal(display.lines_[2].get_xdata(), [0, 50])
    assert_allclose(display.lines_[2].get_ydata(), display.curve.random.mean(0)[::-1])


def test_the_rows_to_check_are_named_with_both_labels():
    X, y = table(300)
    X, labels = pd.DataFrame(X + 5 * y[:, None]), np.array(["$a$", "b" * 40])[y]
    X.index, labels[np.argmax(y)] = X.index + 1000, "$a$"
    scorer = DataOOBScorer(None, 100, random_state=0).fit(X, labels)
    display = DataValueDisplay.from_estimator(scorer, kind="issues")
    display.figure_.canvas.draw()
    (name,) = (text.get_text() for text in display.ax_.get_yticklabels())
    assert name == rf"{1000 + np.argmax(y)}: \$a\$ → bbbbbbbb…bbbbbbbb"
    assert display.bars_[0].get_width() == scorer.issue_proba_.max()


def test_squared_errors_of_a_skewed_target_fill_the_picture():
    X = np.random.default_rng(0).normal(size=(500, 3))
    scorer = DataOOBScorer(ForestRegressor(30), random_state=0)
    display = DataValueDisplay.from_estimator(scorer.fit(X, np.exp(2 * X[:, 0])))
    shares = display.histograms_[0].get_data().values
    assert display.ax_[0].get_yscale() == "symlog"
    assert shares.max() < 0.25
    assert shares.sum() == pytest.approx(1)


def test_a_scorer_saved_by_the_first_release_is_drawn():
    scorer = pickle.loads((HERE / "format_1" / "DataOOBScorer.pickle").read_bytes())
    display = DataValueDisplay.from_estimator(scorer)
    display.figure_.canvas.draw()
    assert len(display.ax_) == 2  # It flagged no row.
    legend, box = display.ax_[1].get_legend(), display.ax_[1].get_window_extent()
    assert not legend.get_window_extent().overlaps(box)
