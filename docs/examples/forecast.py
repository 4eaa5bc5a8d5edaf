"""Score a model of daily sales as a forecast, and check that on the next quarter."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skoob import ForestRegressor, OOBConformalRegressor, PeriodScoreDisplay


def make_sales(n_days=820, n_shops=6):
    """Return made-up sales, whose level wanders in each shop."""
    random = np.random.default_rng(0)
    days = pd.date_range("2023-01-01", periods=n_days).repeat(n_shops)
    price = random.uniform(8, 12, len(days)).round(1)
    level = 200 + 2 * random.normal(size=(n_days, n_shops)).cumsum(axis=0).ravel()
    sales = (
        level
        - 12 * price
        + 25 * (days.day_of_week > 4)
        + random.normal(0, 8, len(days))
    )
    shop = np.tile([f"shop {number}" for number in range(n_shops)], n_days)
    X = pd.DataFrame(
        {"day": days, "weekday": days.day_of_week, "shop": shop, "price": price}
    )
    return X, np.asarray(sales)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path, help="a folder for the picture")
    arguments = parser.parse_args()
    X, y = make_sales()
    past = (X.day < "2024-12-31").to_numpy()

    forest = ForestRegressor(
        time="day", horizon="90D", scoring="neg_root_mean_squared_error", random_state=0
    )
    model = OOBConformalRegressor(forest).fit(X[past], y[past])
    print(model.estimator_.summary(), end="\n\n")

    errors = model.predict(X[~past]) - y[~past]
    low, high = model.predict_interval(X[~past]).T
    held = np.mean((low <= y[~past]) & (y[~past] <= high))
    print(f"The next 90 days: an error of {np.sqrt(np.mean(errors**2)):.1f}")
    print(f"90% intervals hold {held:.0%} of their sales")

    display = PeriodScoreDisplay.from_estimator(model.estimator_)
    if arguments.save:
        display.figure_.savefig(arguments.save / "forecast.png", dpi=90)
    else:
        plt.show()


if __name__ == "__main__":
    main()
